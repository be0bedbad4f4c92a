/* Errors: code branches on the kind, people read the text. */
#pragma once

#include <glib.h>

enum error_kind {
    ERROR_INVALID = 1, /* bad input */
    ERROR_NOT_FOUND,
    ERROR_DENIED,
    ERROR_UNAVAILABLE, /* the other side is down, slow or cut off */
    ERROR_STORAGE,
    ERROR_SYSTEM,
};

struct error {
    enum error_kind kind;
    char text[1024];
};

/* Both return -1, so that a failing function can end with them. `err` may be NULL. */
int error_set(struct error *err, enum error_kind kind, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Puts "context: " in front of the text and keeps the kind. */
int error_wrap(struct error *err, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The kind as `--json` prints it in error.code. */
const char *error_kind_name(enum error_kind kind);

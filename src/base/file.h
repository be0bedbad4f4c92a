/* Reads small files. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"
#include "base/span.h"

/* Sets `err` from an errno, without the path, and returns -1. */
int file_fail(int cause, struct error *err);
/* The whole file, which may be a pipe or lie under /proc. NULL, with `err` giving the cause but not
 * the path, if it cannot be read or is larger than `max_bytes`. */
GString *file_read(const char *path, size_t max_bytes, struct error *err);
GString *file_read_stream(FILE *file, size_t max_bytes, struct error *err);
/* The same for text that someone may have saved on any system. The result has no NUL and no byte
 * order mark, its lines end in LF, and UTF-16 has become UTF-8. */
GString *file_read_text(const char *path, size_t max_bytes, struct error *err);
/* Does that to what file_read() gave. */
int file_make_plain(GString *text, struct error *err);
/* Whether it has NUL bytes and no mark of UTF-16. */
bool file_is_binary(const GString *content);
/* For text that must be UTF-8 already: what follows its byte order marks, if it has any. */
struct span file_without_mark(struct span text);
/* Whether it starts with a mark of UTF-16. */
bool file_is_utf16(struct span text);
/* The path of `name` in the folder of the running program. The caller frees it. */
char *file_beside_program(const char *name);

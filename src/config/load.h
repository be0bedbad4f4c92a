/* Finds and reads freshet.yaml. */
#pragma once

#include "base/error.h"
#include "config/config.h"
#include "config/problems.h"

#define CONFIG_MAX_BYTES (1 << 20)

/* The file to use: `given` (from --config, or NULL), else the first of the usual places that
 * exists, else NULL. A file named by `given` or $FRESHET_CONFIG is returned even if it is missing.
 * The caller frees it. */
char *config_locate(const char *given);

/* NULL with `err` set to "FILE:LINE: what is wrong" on any mistake. A NULL path gives the
 * defaults. */
struct config *config_load(const char *path, struct error *err);
/* The same for one who needs less of the saved types than the daemon does. */
struct config *config_load_for(const char *path, enum config_need need, struct error *err);
/* The same from text, with the saved types' or with none. `path` is for messages and relative
 * paths. */
struct config *config_parse_with_types(const char *text, const char *types_text, const char *path,
                                       struct error *err);
struct config *config_parse(const char *text, const char *path, struct error *err);
/* What the same text and types give after these edits, in their order. */
struct config_edit;
struct config *config_load_edited(const struct config *original, const struct config_edit *edits,
                                  size_t count, struct error *err);
/* Leaves out what is wrong, and the saved types, so any member may be unset. NULL only if the text
 * is not YAML. */
struct config *config_parse_leniently(const char *text, const char *path);
/* Adds every error and warning to `problems`. NULL if there was an error. */
struct config *config_check(const char *path, struct problems *problems);
/* The same, and it also tries the files that are named. Despite errors it returns what could be
 * read, with 0 or NULL for the rest: fit only for further checks. NULL if it is not YAML at all. */
struct config *config_inspect(const char *path, struct problems *problems);

void config_free(struct config *config);

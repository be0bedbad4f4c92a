/* freshet.types.json: the pools' instance types, as `freshet types --update` last heard of them. */
#pragma once

#include "config/instance_type.h"

#define TYPES_FILE "freshet.types.json"
#define TYPES_MAX_BYTES (16 << 20)
#define TYPES_COMMAND "`freshet types --update`"

struct saved_types;

/* Beside the configuration. The caller frees it. */
char *saved_types_path(const char *config_path);
/* Sets `*text` to NULL if there is no such file. The caller frees it. */
int saved_types_read_file(const char *config_path, char **text, struct error *err);

struct saved_types *saved_types_new(void);
struct saved_types *saved_types_parse(const char *text, struct error *err);
void saved_types_free(struct saved_types *saved);

/* Adds to `types` those of the pool's (const struct instance_type *) that are saved, and returns
 * whether all are. */
bool saved_types_find(const struct saved_types *saved, const struct pool_config *pool,
                      GPtrArray *types);
/* Keeps a copy of one of the pool's types. */
void saved_types_add(struct saved_types *saved, const struct pool_config *pool,
                     const struct instance_type *type);
/* The file's content. */
json_t *saved_types_to_json(const struct saved_types *saved, int64_t updated_ms);
/* When it was written; 0 if that is not known. */
int64_t saved_types_updated_ms(const struct saved_types *saved);

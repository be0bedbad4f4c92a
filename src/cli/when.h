/* Times as people want them on a screen. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* The object's RFC 3339 time as "10:43 (in 4m)" or "10:31 (12m ago)"; NULL if it has none. The
 * caller frees it. */
char *when_describe(const json_t *object, const char *key);
/* For an option: a day, a time of day on it, RFC 3339, or a duration before now. Without a zone it
 * is UTC. */
int when_parse(const char *option, const char *text, int64_t now_ms, int64_t *time_ms,
               struct error *err);

/* Times as people want them on a screen. */
#pragma once

#include <jansson.h>

/* The object's RFC 3339 time as "10:43 (in 4m)" or "10:31 (12m ago)"; NULL if it has none. The
 * caller frees it. */
char *when_describe(const json_t *object, const char *key);

/* Lays a pool's `extra` over a request. */
#pragma once

#include <jansson.h>

/* RFC 7396: objects merge, null removes a key, and all else, arrays too, replaces. `target` is an
 * object. It gets copies, so changing it later leaves `patch` alone. `patch` may be NULL. */
void json_merge(json_t *target, json_t *patch);
/* The object under `key`, which `parent` owns. An empty one replaces anything else there. */
json_t *json_child(json_t *parent, const char *key);

/* Reads JSON in which anything may be missing or of the wrong type. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

/* "" if there is no such text. */
static inline const char *gce_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline bool gce_text_is(const json_t *object, const char *key, const char *value)
{
    return strcmp(gce_text(object, key), value) == 0;
}

static inline json_t *gce_nested(const json_t *object, const char *outer, const char *inner)
{
    return json_object_get(json_object_get(object, outer), inner);
}

/* Resources refer to each other by URL; this is the name at the end of one. */
static inline const char *gce_last_part(const char *url)
{
    const char *slash = strrchr(url, '/');
    return slash ? slash + 1 : url;
}

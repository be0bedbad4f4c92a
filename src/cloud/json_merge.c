#include "cloud/json_merge.h"

json_t *json_child(json_t *parent, const char *key)
{
    if (!json_is_object(json_object_get(parent, key)))
        json_object_set_new(parent, key, json_object());
    return json_object_get(parent, key);
}

void json_merge(json_t *target, json_t *patch)
{
    const char *key;
    json_t *value;
    json_object_foreach (patch, key, value) {
        if (json_is_null(value))
            json_object_del(target, key);
        else if (json_is_object(value))
            json_merge(json_child(target, key), value);
        else
            json_object_set_new(target, key, json_deep_copy(value));
    }
}

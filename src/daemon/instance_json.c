#include "daemon/instance_json.h"

#include "base/protocol.h"

static void add_differences(json_t *item, const struct engine *engine,
                            const struct instance_row *instance)
{
    g_autoptr(GPtrArray) keys = engine_instance_differences(engine, instance);
    json_t *list = json_array();
    for (guint i = 0; keys && i < keys->len; i++)
        json_array_append_new(list, json_string(keys->pdata[i]));
    json_object_set_new(item, "outdated", keys ? json_boolean(keys->len > 0) : json_null());
    json_object_set_new(item, "differs_in", list);
    json_object_set_new(item, "rolling", json_boolean(instance->rolled));
}

json_t *instance_to_json(const struct engine *engine, const struct instance_row *instance)
{
    json_t *item = json_object();
    json_object_set_new(item, "id", protocol_text(instance->id));
    json_object_set_new(item, "node", protocol_text(instance->node));
    json_object_set_new(item, "nodeset", protocol_text(instance->nodeset));
    json_object_set_new(item, "pool", protocol_text(instance->pool));
    json_object_set_new(item, "cloud", protocol_text(instance->cloud));
    json_object_set_new(item, "type", protocol_text(instance->type));
    json_object_set_new(item, "price", protocol_money(instance->price_micros));
    json_object_set_new(item, "price_kind",
                        instance->price_micros == PRICE_UNSET
                            ? json_null()
                            : json_string(price_kind_name(instance->price_kind)));
    json_object_set_new(item, "zone", protocol_text(instance->zone));
    json_object_set_new(item, "placement_group", protocol_text(instance->placement_group));
    json_object_set_new(item, "state", protocol_text(instance_state_shown(instance)));
    json_object_set_new(item, "kept_until",
                        protocol_time(engine_wall_ms(engine, instance->kept_until_ms)));
    json_object_set_new(item, "address", protocol_text(instance->address));
    json_object_set_new(item, "launched",
                        protocol_time(engine_wall_ms(engine, instance->launched_ms)));
    add_differences(item, engine, instance);
    return item;
}

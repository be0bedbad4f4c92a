#include "cloud/oci/instances.h"

#include "base/each.h"
#include "cloud/oci/descriptor.h"

/* A record includes its user data, of up to 32 kB. */
#define INSTANCES_PER_PAGE "200"

enum cloud_state oci_instance_state(const json_t *json)
{
    static const struct {
        const char *name;
        enum cloud_state state;
    } states[] = {
        {"PROVISIONING", CLOUD_STATE_STARTING}, {"STARTING", CLOUD_STATE_STARTING},
        {"STOPPED", CLOUD_STATE_STOPPED},       {"TERMINATING", CLOUD_STATE_ENDING},
        {"TERMINATED", CLOUD_STATE_ENDED},
    };
    /* STOPPING is left out, since a reboot passes through it too. */
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        if (oci_text_is(json, "lifecycleState", states[i].name))
            return states[i].state;
    }
    return CLOUD_STATE_RUNNING;
}

struct cloud_instance *oci_instance_add(struct cloud_reply *reply, json_t *json)
{
    if (!oci_is_id(protocol_get_text(json, "id")) || !protocol_get_text(json, "lifecycleState"))
        return NULL;
    struct cloud_instance *instance =
        cloud_reply_add(reply, protocol_get_text(json, "id"), oci_instance_state(json));
    const char *created = protocol_get_text(json, "timeCreated");
    instance->name = g_strdup(protocol_get_text(json, "displayName"));
    instance->launched_ms = created ? clock_parse_rfc3339(created) : 0;
    /* The record gives no reason, and preemption is the usual one. */
    if (instance->state >= CLOUD_STATE_ENDING &&
        json_is_object(json_object_get(json, "preemptibleInstanceConfig"))) {
        instance->state_code = g_strdup("Preempted");
        instance->end_cause = CAUSE_NO_CAPACITY;
    }
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(json, "freeformTags"), key, value)
        cloud_tags_set(&instance->tags, key, json_string_value(value));
    return instance;
}

void oci_instance_copy(struct cloud_reply *reply, const struct cloud_instance *instance)
{
    struct cloud_instance *copy = cloud_reply_add(reply, instance->id, instance->state);
    copy->name = g_strdup(instance->name);
    copy->address = g_strdup(instance->address);
    copy->launched_ms = instance->launched_ms;
    copy->state_code = g_strdup(instance->state_code);
    copy->end_cause = instance->end_cause;
    cloud_tags_copy(&copy->tags, &instance->tags);
}

void oci_tags_put(json_t *freeform, const struct cloud_tags *tags)
{
    json_object_update_new(freeform, cloud_tags_json(tags));
}

static bool take_instance(struct oci_call *call, json_t *item)
{
    return oci_instance_add(call->listing, item);
}

void oci_call_list_instances(struct oci_call *call, oci_outcome_fn then)
{
    cloud_reply_free(call->listing);
    call->listing = cloud_reply_new();
    /* Oldest first, so that a launch meanwhile shifts no page. */
    g_autofree char *path =
        oci_query("/instances", "compartmentId", oci_cloud(call->context->cloud)->compartment,
                  "limit", INSTANCES_PER_PAGE, "sortBy", "TIMECREATED", "sortOrder", "ASC", NULL);
    oci_call_pages(call, path, take_instance, then);
}

GHashTable *oci_call_index_listing(const struct oci_call *call)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct cloud_instance, instance, call->listing->instances)
        g_hash_table_insert(index, instance->id, instance);
    return index;
}

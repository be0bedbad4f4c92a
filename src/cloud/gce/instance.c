#include "cloud/gce/instance.h"

#include "cloud/gce/json.h"
#include "cloud/gce/labels.h"

#define MAX_NAME_BYTES 63
#define MAX_NUMBER_DIGITS 20

bool gce_is_name(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return g_ascii_islower(*text) && !text[length] && length <= MAX_NAME_BYTES &&
           text[length - 1] != '-';
}

static bool is_number(const char *text)
{
    size_t length = strspn(text, "0123456789");
    return length > 0 && length <= MAX_NUMBER_DIGITS && !text[length] && *text != '0';
}

char *gce_instance_path(const char *id)
{
    g_auto(GStrv) parts = g_strsplit(id, ".", 2);
    if (g_strv_length(parts) != 2 || !gce_is_name(parts[0]) || !is_number(parts[1]))
        return NULL;
    return g_strdup_printf("zones/%s/instances/%s", parts[0], parts[1]);
}

const char *gce_instance_address(const json_t *resource)
{
    const json_t *card = json_array_get(json_object_get(resource, "networkInterfaces"), 0);
    return gce_text(card, *gce_text(card, "networkIP") ? "networkIP" : "ipv6Address");
}

/* TERMINATED only means stopped, and a deletion looks like a stop until the instance is gone. A
 * status that we do not know counts as starting, so that nothing is ended for it. */
static enum cloud_state state_of(const char *status)
{
    static const char *const halted[] = {"STOPPING",     "STOPPED",   "TERMINATED",
                                         "SUSPENDING",   "SUSPENDED", "DEPROVISIONING",
                                         "PENDING_STOP", NULL};
    static const char *const running[] = {"RUNNING", "REPAIRING", NULL};
    return g_strv_contains(halted, status)    ? CLOUD_STATE_STOPPED
           : g_strv_contains(running, status) ? CLOUD_STATE_RUNNING
                                              : CLOUD_STATE_STARTING;
}

static bool is_spot(const json_t *resource)
{
    const json_t *scheduling = json_object_get(resource, "scheduling");
    return gce_text_is(scheduling, "provisioningModel", "SPOT") ||
           json_is_true(json_object_get(scheduling, "preemptible"));
}

void gce_instance_add(struct cloud_reply *reply, const json_t *resource)
{
    const char *zone = gce_last_part(gce_text(resource, "zone"));
    const char *status = gce_text(resource, "status");
    const char *address = gce_instance_address(resource);
    if (!gce_is_name(zone) || !is_number(gce_text(resource, "id"))) {
        cloud_reply_fail(reply, CAUSE_CLOUD_ERROR, "MalformedReply",
                         "an instance in the reply has no zone or id");
        reply->error.outcome_unknown = true;
        return;
    }
    g_autofree char *id = g_strconcat(zone, ".", gce_text(resource, "id"), NULL);
    struct cloud_instance *instance = cloud_reply_add(reply, id, state_of(status));
    instance->name = g_strdup(json_string_value(json_object_get(resource, "name")));
    instance->address = g_hostname_is_ip_address(address) ? g_strdup(address) : NULL;
    instance->launched_ms = clock_parse_rfc3339(gce_text(resource, "creationTimestamp"));
    instance->impaired = strcmp(status, "REPAIRING") == 0;
    if (instance->state == CLOUD_STATE_STOPPED) {
        /* The record gives no reason, and preemption is the usual one. It never suspends. */
        bool preempted = is_spot(resource) && !g_str_has_prefix(status, "SUSPEND");
        instance->state_code = g_strdup(preempted ? "Preempted" : status);
        instance->end_cause = preempted ? CAUSE_NO_CAPACITY : CAUSE_NONE;
    }
    size_t i;
    json_t *policy;
    json_array_foreach (json_object_get(resource, "resourcePolicies"), i, policy) {
        const char *name = json_is_string(policy) ? gce_last_part(json_string_value(policy)) : NULL;
        if (!instance->placement_group && is_job_group(name))
            instance->placement_group = g_strdup(name);
    }
    gce_labels_get_tags(json_object_get(resource, "labels"), &instance->tags);
}

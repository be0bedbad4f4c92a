/* A listing: the cluster's instances page by page, and then which of them are impaired. */
#include "base/each.h"
#include "cloud/ec2/call.h"
#include "cloud/ec2/form.h"

#define PAGE_SIZE "1000"

/* Filters in one request must all match, so each check needs its own. None takes a tag. */
static const char *const health_filters[] = {"instance-status.status", "system-status.status"};

static void ask_for_all(struct ec2_call *call, const char *action, const char *filter,
                        const char *value, ec2_take_fn take, ec2_outcome_fn then)
{
    GString *form = ec2_form_new(action);
    ec2_form_add(form, "Filter.1.Name", filter);
    ec2_form_add(form, "Filter.1.Value.1", value);
    ec2_form_add(form, "MaxResults", PAGE_SIZE);
    ec2_call_pages(call, action, form, take, then);
}

static void mark_impaired(struct ec2_call *call, struct ec2_response *response)
{
    g_autoptr(GHashTable) impaired = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct cloud_instance, status, response->instances) {
        if (status->impaired)
            g_hash_table_add(impaired, status->id);
    }
    EACH (struct cloud_instance, instance, call->reply->instances)
        instance->impaired |= g_hash_table_contains(impaired, instance->id);
}

/* Health is an extra: without it the listing is still whole. */
static void ask_health(struct ec2_call *call, const struct cloud_error *error)
{
    if (error || call->health_check == G_N_ELEMENTS(health_filters))
        ec2_call_finish(call);
    else
        ask_for_all(call, "DescribeInstanceStatus", health_filters[call->health_check++],
                    "impaired", mark_impaired, ask_health);
}

static bool any_running(const struct cloud_reply *reply)
{
    EACH (const struct cloud_instance, instance, reply->instances) {
        if (instance->state == CLOUD_STATE_RUNNING)
            return true;
    }
    return false;
}

static void on_listed(struct ec2_call *call, const struct cloud_error *error)
{
    if (!error && any_running(call->reply))
        ask_health(call, NULL);
    else
        ec2_call_end(call, error);
}

void ec2_call_list(struct ec2_call *call)
{
    g_autoptr(GString) literal = g_string_new(call->request->tags.cluster);
    g_string_replace(literal, "\\", "\\\\", 0);
    g_string_replace(literal, "*", "\\*", 0);
    g_string_replace(literal, "?", "\\?", 0);
    ask_for_all(call, "DescribeInstances", "tag:" TAG_CLUSTER, literal->str,
                ec2_call_take_instances, on_listed);
}

/* A listing: the cluster's instances page by page, and then which of them are impaired. */
#include "base/each.h"
#include "cloud/ec2/call.h"
#include "cloud/ec2/form.h"

#define PAGE_SIZE "1000"

/* Filters in one request must all match, so each check needs its own. None takes a tag. */
static const char *const health_filters[] = {"instance-status.status", "system-status.status"};

static void ask_page(struct ec2_call *call, const char *action, const char *filter,
                     const char *value, const char *token, ec2_answer_fn answer)
{
    GString *form = ec2_form_new(action);
    ec2_form_add(form, "Filter.1.Name", filter);
    ec2_form_add(form, "Filter.1.Value.1", value);
    ec2_form_add(form, "MaxResults", PAGE_SIZE);
    if (token)
        ec2_form_add(form, "NextToken", token);
    ec2_client_send(call->client, action, form, answer, call);
}

static void mark_impaired(struct cloud_reply *reply, const struct ec2_response *response)
{
    g_autoptr(GHashTable) impaired = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct cloud_instance, status, response->instances) {
        if (status->impaired)
            g_hash_table_add(impaired, status->id);
    }
    EACH (struct cloud_instance, instance, reply->instances)
        instance->impaired |= g_hash_table_contains(impaired, instance->id);
}

static void ask_health(struct ec2_call *call, const char *token);

/* Health is an extra: without it the listing is still whole. */
static void on_health(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    bool answered = outcome->error.cause == CAUSE_NONE;
    mark_impaired(call->reply, response);
    if (answered && ec2_call_turn_page(call, response))
        ask_health(call, response->next_token);
    else if (answered && ++call->health_check < G_N_ELEMENTS(health_filters))
        ask_health(call, NULL);
    else
        ec2_call_finish(call);
}

static void ask_health(struct ec2_call *call, const char *token)
{
    ask_page(call, "DescribeInstanceStatus", health_filters[call->health_check], "impaired", token,
             on_health);
}

static bool any_running(const struct cloud_reply *reply)
{
    EACH (const struct cloud_instance, instance, reply->instances) {
        if (instance->state == CLOUD_STATE_RUNNING)
            return true;
    }
    return false;
}

static void ask_instances(struct ec2_call *call, const char *token);

static void on_instances(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    ec2_call_take_instances(call, response);
    if (!ec2_call_take_error(call, outcome) && ec2_call_turn_page(call, response))
        ask_instances(call, response->next_token);
    else if (call->reply->error.cause == CAUSE_NONE && any_running(call->reply))
        ask_health(call, NULL);
    else
        ec2_call_finish(call);
}

static void ask_instances(struct ec2_call *call, const char *token)
{
    g_autoptr(GString) literal = g_string_new(call->request->tags.cluster);
    g_string_replace(literal, "\\", "\\\\", 0);
    g_string_replace(literal, "*", "\\*", 0);
    g_string_replace(literal, "?", "\\?", 0);
    ask_page(call, "DescribeInstances", "tag:" TAG_CLUSTER, literal->str, token, on_instances);
}

void ec2_call_list(struct ec2_call *call)
{
    ask_instances(call, NULL);
}

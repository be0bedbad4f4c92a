#include "cloud/ec2/call.h"

struct ec2 {
    struct provider provider;
    struct provider_context context;
    struct ec2_client *client;
    struct calls *calls;
};

static void ec2_call_free(void *data)
{
    struct ec2_call *call = data;
    g_queue_clear_full(&call->batches, (GDestroyNotify)g_ptr_array_unref);
    if (call->pages.form)
        g_string_free(call->pages.form, TRUE);
    g_free(call->refusal);
    if (call->state)
        call->free_state(call->state);
    g_free(call);
}

static void (*const operations[CLOUD_OPS])(struct ec2_call *call) = {
    [CLOUD_LAUNCH] = ec2_call_launch,
    [CLOUD_DESCRIBE] = ec2_call_with_ids,
    [CLOUD_LIST] = ec2_call_list,
    [CLOUD_TERMINATE] = ec2_call_with_ids,
    [CLOUD_FIND] = ec2_call_with_ids,
    [CLOUD_TAG] = ec2_call_with_ids,
    [CLOUD_PUBLISH] = ec2_call_publish,
    [CLOUD_CHECK] = ec2_call_check,
    [CLOUD_TYPES] = ec2_call_types,
    [CLOUD_LIST_PRICES] = ec2_call_list_prices,
    [CLOUD_SPOT_PRICES] = ec2_call_spot_prices,
    [CLOUD_QUOTAS] = ec2_call_quotas,
    [CLOUD_RESERVATION] = ec2_call_reservation,
    [CLOUD_CONSOLE] = ec2_call_console,
    [CLOUD_LIST_GROUPS] = ec2_call_list_groups,
    [CLOUD_DELETE_GROUPS] = ec2_call_delete_groups,
};

static void ec2_start(struct provider *provider, const struct cloud_request *request,
                      provider_done_fn done, void *arg)
{
    struct ec2 *ec2 = (struct ec2 *)provider;
    struct ec2_call *call = g_new(struct ec2_call, 1);
    struct call *flight = call_begin(ec2->calls, call, done, arg);
    *call = (struct ec2_call){
        .context = &ec2->context,
        .client = ec2->client,
        .request = request,
        .reply = flight->reply,
        .flight = flight,
    };
    operations[request->op](call);
}

static void ec2_destroy(struct provider *provider)
{
    struct ec2 *ec2 = (struct ec2 *)provider;
    ec2_client_free(ec2->client);
    calls_free(ec2->calls);
    g_free(ec2);
}

struct provider *ec2_provider_create(const struct provider_context *context, struct error *err)
{
    struct ec2_client *client = ec2_client_new(context, err);
    if (!client)
        return NULL;
    struct ec2 *ec2 = g_new(struct ec2, 1);
    *ec2 = (struct ec2){
        .provider = {.call = ec2_start, .destroy = ec2_destroy},
        .context = *context,
        .client = client,
        .calls = calls_new(context->events, ec2_call_free),
    };
    return &ec2->provider;
}

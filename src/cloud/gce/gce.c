#include "cloud/gce/call.h"

struct gce {
    struct provider provider;
    const struct config *config;
    struct gce_client *client;
    struct calls *calls;
};

static const gce_step_fn operations[CLOUD_OPS] = {
    [CLOUD_LAUNCH] = gce_call_launch,
    [CLOUD_DESCRIBE] = gce_call_with_ids,
    [CLOUD_LIST] = gce_call_list,
    [CLOUD_TERMINATE] = gce_call_with_ids,
    [CLOUD_FIND] = gce_call_find,
    [CLOUD_TAG] = gce_call_with_ids,
    [CLOUD_CHECK] = gce_call_check,
    [CLOUD_TYPES] = gce_call_types,
    [CLOUD_QUOTAS] = gce_call_types,
    [CLOUD_RESERVATION] = gce_call_reservation,
    [CLOUD_CONSOLE] = gce_call_console,
    [CLOUD_LIST_GROUPS] = gce_call_list_groups,
    [CLOUD_DELETE_GROUPS] = gce_call_delete_groups,
};

static void gce_start(struct provider *provider, const struct cloud_request *request,
                      provider_done_fn done, void *arg)
{
    struct gce *gce = (struct gce *)provider;
    struct gce_call *call = g_new(struct gce_call, 1);
    struct call *flight = call_begin(gce->calls, call, done, arg);
    *call = (struct gce_call){
        .config = gce->config,
        .client = gce->client,
        .request = request,
        .reply = flight->reply,
        .flight = flight,
    };
    if (operations[request->op])
        operations[request->op](call);
    else
        call_refuse_operation(flight, request);
}

static void gce_destroy(struct provider *provider)
{
    struct gce *gce = (struct gce *)provider;
    gce_client_free(gce->client);
    calls_free(gce->calls);
    g_free(gce);
}

struct provider *gce_provider_create(const struct provider_context *context, struct error *err)
{
    struct gce_client *client = gce_client_new(context, err);
    if (!client)
        return NULL;
    struct gce *gce = g_new(struct gce, 1);
    *gce = (struct gce){
        .provider = {.call = gce_start, .destroy = gce_destroy},
        .config = context->config,
        .client = client,
        .calls = calls_new(context->events, gce_call_free),
    };
    return &gce->provider;
}

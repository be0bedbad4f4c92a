#include "cloud/oci/addresses.h"

/* A launch that needs longer answers "pending", and any other call says what it left undone. */
#define CALL_TIME_MS (30 * SECOND_MS)

struct oci {
    struct provider provider;
    struct provider_context context;
    struct oci_client *client;
    struct calls *calls;
    GHashTable *addresses;
};

static void oci_call_free(void *data)
{
    struct oci_call *call = data;
    if (call->free_state)
        call->free_state(call->state);
    oci_lookup_free(call->lookup);
    cloud_reply_free(call->listing);
    g_free(call->pages.path);
    g_free(call);
}

static const oci_step_fn operations[CLOUD_OPS] = {
    [CLOUD_LAUNCH] = oci_call_launch,   [CLOUD_DESCRIBE] = oci_call_with_ids,
    [CLOUD_LIST] = oci_call_list,       [CLOUD_TERMINATE] = oci_call_with_ids,
    [CLOUD_FIND] = oci_call_list,       [CLOUD_TAG] = oci_call_with_ids,
    [CLOUD_CHECK] = oci_call_check,     [CLOUD_TYPES] = oci_call_types,
    [CLOUD_QUOTAS] = oci_call_types,    [CLOUD_RESERVATION] = oci_call_reservation,
    [CLOUD_CONSOLE] = oci_call_console,
};

static void oci_start(struct provider *provider, const struct cloud_request *request,
                      provider_done_fn done, void *arg)
{
    struct oci *oci = (struct oci *)provider;
    struct oci_call *call = g_new(struct oci_call, 1);
    *call = (struct oci_call){
        .context = &oci->context,
        .client = oci->client,
        .addresses = oci->addresses,
        .request = request,
        .base = call_begin(oci->calls, call, done, arg),
        .deadline_ms = clock_now().mono_ms + CALL_TIME_MS,
    };
    call->reply = call->base->reply;
    if (operations[request->op])
        operations[request->op](call);
    else
        call_refuse_operation(call->base, request);
}

static void oci_destroy(struct provider *provider)
{
    struct oci *oci = (struct oci *)provider;
    oci_client_free(oci->client);
    calls_free(oci->calls);
    g_hash_table_unref(oci->addresses);
    g_free(oci);
}

struct provider *oci_provider_create(const struct provider_context *context, struct error *err)
{
    struct oci_client *client = oci_client_new(context, err);
    if (!client)
        return NULL;
    struct oci *oci = g_new(struct oci, 1);
    *oci = (struct oci){
        .provider = {.call = oci_start, .destroy = oci_destroy},
        .context = *context,
        .client = client,
        .calls = calls_new(context->events, oci_call_free),
        .addresses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return &oci->provider;
}

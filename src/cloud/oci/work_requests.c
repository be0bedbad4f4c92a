/* An accepted launch can still fail, and only its work request says why. Where that cannot be had,
 * the instance's own state has to do. */
#include "cloud/oci/instances.h"
#include "cloud/oci/launch.h"

static struct slot *slot_at(const struct oci_call *call, guint index)
{
    return &((struct oci_launch *)call->state)->progress.slots[index];
}

static void hindered(struct oci_call *call, const struct cloud_error *error)
{
    oci_error_keep(((struct oci_launch *)call->state)->hindrance, error);
    call->items.halted = true;
    oci_call_item_done(call);
}

static void heard(struct oci_call *call, guint index, enum slot_phase phase)
{
    ((struct oci_launch *)call->state)->heard = true;
    slot_at(call, index)->phase = phase;
    /* The launch is pending whatever the later ones do, so they can be asked about then. */
    call->items.halted |= phase == SLOT_ACCEPTED;
    oci_call_item_done(call);
}

static void failed(struct oci_call *call, guint index, const json_t *errors)
{
    static const struct cloud_error unexplained = {
        CAUSE_CLOUD_ERROR, .code = "LaunchFailed",
        .message = "OCI accepted the launch, but the instance did not start"};
    struct cloud_reply *refusal = ((struct oci_launch *)call->state)->progress.refusal;
    for (size_t i = 0; i < json_array_size(errors); i++) {
        char *code = (char *)protocol_get_text(json_array_get(errors, i), "code");
        char *message = (char *)protocol_get_text(json_array_get(errors, i), "message");
        oci_error_keep(refusal, &(struct cloud_error){oci_error_cause(0, code, message),
                                                      .code = code, .message = message});
    }
    if (refusal->error.cause == CAUSE_NONE)
        oci_error_keep(refusal, &unexplained);
    heard(call, index, SLOT_FAILED);
}

static void on_errors(const struct oci_response *response, void *call)
{
    if (response->error && !oci_error_denies(response->error))
        hindered(call, response->error);
    else
        failed(call, response->index, response->json);
}

static void on_instance(const struct oci_response *response, void *call)
{
    if (!protocol_get_text(response->json, "lifecycleState")) {
        hindered(call, response->error ? response->error : oci_malformed());
        return;
    }
    enum cloud_state state = oci_instance_state(response->json);
    slot_at(call, response->index)->state = state;
    if (state >= CLOUD_STATE_ENDING)
        failed(call, response->index, NULL);
    else
        heard(call, response->index, state == CLOUD_STATE_STARTING ? SLOT_ACCEPTED : SLOT_STARTED);
}

static void on_work_request(const struct oci_response *response, void *arg)
{
    struct oci_call *call = arg;
    const json_t *work = response->json;
    struct slot *slot = slot_at(call, response->index);
    if (oci_error_denies(response->error)) {
        oci_call_get(call, "/instances", slot->id, response->index, on_instance);
    } else if (!protocol_get_text(work, "status")) {
        hindered(call, response->error ? response->error : oci_malformed());
    } else if (oci_text_is(work, "status", "FAILED") || oci_text_is(work, "status", "CANCELED")) {
        g_autofree char *path = g_strconcat("/workRequests/", slot->work_request, "/errors", NULL);
        oci_client_send(call->client, &(struct oci_request){"GET", path, .index = response->index},
                        on_errors, call);
    } else if (oci_text_is(work, "status", "SUCCEEDED")) {
        slot->state = MAX(slot->state, CLOUD_STATE_RUNNING);
        heard(call, response->index, SLOT_STARTED);
    } else {
        heard(call, response->index, SLOT_ACCEPTED);
    }
}

static bool ask(struct oci_call *call, guint index)
{
    const struct slot *slot = slot_at(call, index);
    if (slot->phase != SLOT_ACCEPTED)
        return false;
    if (slot->work_request)
        oci_call_get(call, "/workRequests", slot->work_request, index, on_work_request);
    else
        oci_call_get(call, "/instances", slot->id, index, on_instance);
    return true;
}

void oci_launch_follow(struct oci_call *call, oci_step_fn then)
{
    oci_call_items(call, ((struct oci_launch *)call->state)->progress.count, ask, then);
}

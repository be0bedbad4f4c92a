/* A launch is one LaunchInstance request for each instance, under a retry token made of the
 * launch's token and the instance's number. Sending them again therefore starts nothing twice, and
 * the handle only saves requests.
 *
 * Each call follows what was accepted, sends what is left, and answers. The first instance goes
 * alone, and after a refusal only those whose fate is unclear are sent again. */
#include "base/each.h"
#include "cloud/oci/details.h"
#include "cloud/oci/instances.h"
#include "cloud/oci/launch.h"

/* After so many calls with nothing but errors, the launch ends with what it has. */
#define MAX_IDLE_ROUNDS 20

static struct progress *progress_of(const struct oci_call *call)
{
    return &((struct oci_launch *)call->state)->progress;
}

static bool is_refused(const struct progress *progress)
{
    return progress->refusal->error.cause != CAUSE_NONE;
}

static bool is_due(const struct progress *progress, guint index)
{
    enum slot_phase phase = progress->slots[index].phase;
    return phase == SLOT_UNSURE || (phase == SLOT_UNSENT && !is_refused(progress));
}

static bool any_due(const struct progress *progress)
{
    for (guint i = 0; i < progress->count; i++) {
        if (is_due(progress, i))
            return true;
    }
    return false;
}

static void answer_pending(struct oci_call *call)
{
    call->reply->pending = true;
    call->reply->handle = progress_handle(progress_of(call), call->request);
    oci_call_finish(call, NULL);
}

static void answer(struct oci_call *call)
{
    const struct oci_launch *launch = call->state;
    const struct progress *progress = &launch->progress;
    struct cloud_reply *reply = call->reply;
    for (guint i = 0; i < progress->count; i++) {
        const struct slot *slot = &progress->slots[i];
        if (slot->phase == SLOT_ACCEPTED || slot->phase == SLOT_STARTED)
            cloud_reply_add(reply, slot->id, slot->state)->name =
                oci_display_name(call->request, i);
    }
    if (reply->instances->len < progress->count) {
        oci_error_keep(reply,
                       &(is_refused(progress) ? progress->refusal : launch->hindrance)->error);
        reply->error.outcome_unknown =
            reply->instances->len == 0 && progress_count(progress, SLOT_UNSURE) > 0;
    }
    reply->token_spent = progress->begun && reply->error.cause && !reply->error.outcome_unknown;
    oci_call_finish(call, NULL);
}

static bool is_of_launch(const struct cloud_request *request, const struct cloud_instance *instance)
{
    return g_strcmp0(instance->tags.launch, request->tags.launch) == 0 &&
           g_strcmp0(instance->tags.cluster, request->tags.cluster) == 0 &&
           g_strcmp0(instance->tags.owner, request->tags.owner) == 0;
}

/* The listed instance, not yet terminated, that has the name of slot `index`. */
static const struct cloud_instance *find_named(const struct oci_call *call, guint index,
                                               bool of_launch)
{
    g_autofree char *name = oci_display_name(call->request, index);
    EACH (const struct cloud_instance, instance, call->listing->instances) {
        if (instance->name && g_ascii_strcasecmp(instance->name, name) == 0 &&
            instance->state != CLOUD_STATE_ENDED &&
            is_of_launch(call->request, instance) == of_launch)
            return instance;
    }
    return NULL;
}

static void conclude(struct oci_call *call);

/* Before a restart, instances may have been started that this run never got to send. If the
 * listing fails they are left to be terminated as orphans. */
static void sweep(struct oci_call *call, const struct cloud_error *error G_GNUC_UNUSED)
{
    struct progress *progress = progress_of(call);
    for (guint i = 0; i < progress->count; i++) {
        struct slot *slot = &progress->slots[i];
        const struct cloud_instance *found = slot->id ? NULL : find_named(call, i, true);
        if (found)
            *slot = (struct slot){SLOT_ACCEPTED, g_strdup(found->id), .state = found->state};
    }
    progress->swept = true;
    oci_launch_follow(call, conclude);
}

static void conclude(struct oci_call *call)
{
    struct oci_launch *launch = call->state;
    struct progress *progress = &launch->progress;
    bool idle = launch->hindrance->error.cause && !launch->heard;
    progress->idle_rounds = idle ? progress->idle_rounds + 1 : 0;
    bool unfinished = any_due(progress) || progress_count(progress, SLOT_ACCEPTED) > 0;
    guint without_id =
        progress_count(progress, SLOT_UNSENT) + progress_count(progress, SLOT_UNSURE);
    if (progress->begun && unfinished && progress->idle_rounds < MAX_IDLE_ROUNDS)
        answer_pending(call);
    else if (progress->begun && without_id > 0 && !progress->swept)
        oci_call_list_instances(call, sweep);
    else
        answer(call);
}

/* Returns whether the error is for good. */
static bool note_error(struct oci_launch *launch, const struct cloud_error *error)
{
    bool token_used = oci_error_is(error, "InvalidatedRetryToken");
    bool passing = error->cause == CAUSE_THROTTLED || error->cause == CAUSE_CLOUD_ERROR;
    launch->progress.begun |= token_used;
    oci_error_keep(passing && !token_used ? launch->hindrance : launch->progress.refusal, error);
    return token_used || !passing;
}

static void accept_slot(struct oci_launch *launch, const struct oci_response *response)
{
    const char *work_request = g_hash_table_lookup(response->headers, "opc-work-request-id");
    launch->progress.slots[response->index] = (struct slot){
        .phase = SLOT_ACCEPTED,
        .id = g_strdup(protocol_get_text(response->json, "id")),
        .work_request = oci_is_id(work_request) ? g_strdup(work_request) : NULL,
        .state = oci_instance_state(response->json),
    };
    launch->progress.begun = launch->heard = true;
}

static void on_sent(const struct oci_response *response, void *arg)
{
    struct oci_call *call = arg;
    struct oci_launch *launch = call->state;
    struct slot *slot = &launch->progress.slots[response->index];
    const struct cloud_error *error = response->error;
    if (!error && !(oci_is_id(protocol_get_text(response->json, "id")) &&
                    protocol_get_text(response->json, "lifecycleState")))
        error = oci_malformed();
    if (!error)
        accept_slot(launch, response);
    else if (note_error(launch, error))
        slot->phase = SLOT_UNSENT;
    else if (error->outcome_unknown)
        slot->phase = SLOT_UNSURE;
    call->items.halted |= error != NULL;
    oci_call_item_done(call);
}

static bool send_slot(struct oci_call *call, guint index)
{
    const struct oci_launch *launch = call->state;
    if (!is_due(&launch->progress, index))
        return false;
    oci_details_name(launch->details, call->request, index);
    g_autofree char *token = g_strdup_printf("opc-retry-token: %s-%u", call->request->token, index);
    struct oci_request request = {"POST", "/instances", launch->details,
                                  token,  index,        &call->items.halted};
    oci_client_send(call->client, &request, on_sent, call);
    return true;
}

static void follow_rest(struct oci_call *call)
{
    oci_launch_follow(call, conclude);
}

static void send_rest(struct oci_call *call)
{
    const struct progress *progress = progress_of(call);
    if (progress->begun && any_due(progress))
        oci_call_items(call, progress->count, send_slot, follow_rest);
    else
        conclude(call);
}

/* One look, in case it has failed already. Waiting for its end would double the time to boot. */
static void follow_first(struct oci_call *call)
{
    oci_launch_follow(call, send_rest);
}

static void send_due(struct oci_call *call)
{
    if (progress_of(call)->begun)
        send_rest(call);
    else
        oci_call_items(call, 1, send_slot, follow_first);
}

static void stop_short(struct oci_call *call, const struct cloud_error *error)
{
    struct oci_launch *launch = call->state;
    note_error(launch, error);
    oci_error_keep(launch->hindrance, error);
    conclude(call);
}

static void wait_for_namesakes(struct oci_call *call, const struct cloud_error *error)
{
    const struct progress *progress = progress_of(call);
    if (error) {
        stop_short(call, error);
        return;
    }
    for (guint i = 0; i < progress->count; i++) {
        if (is_due(progress, i) && find_named(call, i, false)) {
            call->reply->namesake = oci_display_name(call->request, i);
            answer_pending(call);
            return;
        }
    }
    send_due(call);
}

static void make_details(struct oci_call *call, json_t *configuration)
{
    struct oci_launch *launch = call->state;
    struct error err;
    launch->details = oci_details_new(call->context->config, call->request, configuration, &err);
    if (!launch->details)
        stop_short(call, &(struct cloud_error){CAUSE_BAD_CONFIG, .code = "InvalidPool",
                                               .message = err.text});
    else if (call->request->names)
        oci_call_list_instances(call, wait_for_namesakes);
    else
        send_due(call);
}

static void on_configuration(const struct oci_response *response, void *call)
{
    if (protocol_get_text(response->json, "id"))
        make_details(call, response->json);
    else
        stop_short(call, response->error ? response->error : oci_malformed());
}

static void prepare(struct oci_call *call)
{
    const char *template = call->request->pool->template;
    if (!any_due(progress_of(call)))
        conclude(call);
    else if (template)
        oci_call_get(call, "/instanceConfigurations", template, 0, on_configuration);
    else
        make_details(call, NULL);
}

static void launch_free(void *data)
{
    struct oci_launch *launch = data;
    progress_clear(&launch->progress);
    json_decref(launch->details);
    cloud_reply_free(launch->hindrance);
    g_free(launch);
}

void oci_call_launch(struct oci_call *call)
{
    const struct cloud_request *request = call->request;
    g_assert(request->count > 0 && (!request->names || (int)request->names->len == request->count));
    struct oci_launch *launch = call->state = g_new0(struct oci_launch, 1);
    call->free_state = launch_free;
    launch->hindrance = cloud_reply_new();
    progress_load(&launch->progress, request);
    oci_launch_follow(call, prepare);
}

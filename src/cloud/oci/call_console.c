/* An instance's console. OCI copies it into a "history", which is waited for, read and deleted.
 * Whatever goes wrong, the call ends by deleting its own history, and any of this cluster's that a
 * crash or a refusal has left. */
#include "cloud/console_text.h"
#include "cloud/oci/call.h"
#include "cloud/oci/descriptor.h"

#define HISTORIES "/instanceConsoleHistories"
#define MAX_HISTORY_BYTES (1 << 20)
#define POLL_MS 500
#define MAX_POLLS 40
#define MAX_PIECES 128
#define LEFT_OVER_MS (10 * MINUTE_MS) /* a younger one may be another call's */

struct capture {
    char *name; /* finds the history if OCI's answer, with its id, is lost */
    char *id;
    struct event *timer;
    int polls;
    int pieces;
    GString *end; /* of what has been read */
    size_t offset;
    GPtrArray *to_delete; /* char *: ids */
};

static void capture_free(void *data)
{
    struct capture *capture = data;
    g_free(capture->name);
    g_free(capture->id);
    event_free(capture->timer);
    g_string_free(capture->end, TRUE);
    g_ptr_array_unref(capture->to_delete);
    g_free(capture);
}

static void on_deleted(const struct oci_response *response G_GNUC_UNUSED, void *call)
{
    oci_call_item_done(call);
}

static bool delete_history(struct oci_call *call, guint index)
{
    const struct capture *capture = call->state;
    g_autofree char *path = g_strconcat(HISTORIES "/", capture->to_delete->pdata[index], NULL);
    oci_client_send(call->client, &(struct oci_request){"DELETE", path}, on_deleted, call);
    return true;
}

static void finish(struct oci_call *call)
{
    oci_call_finish(call, NULL);
}

static void delete_histories(struct oci_call *call, const struct cloud_error *error G_GNUC_UNUSED)
{
    const struct capture *capture = call->state;
    call->deadline_ms = 0; /* however late it is */
    oci_call_items(call, capture->to_delete->len, delete_history, finish);
}

static bool note_left_over(struct oci_call *call, json_t *history)
{
    struct capture *capture = call->state;
    const char *id = protocol_get_text(history, "id");
    const char *made = protocol_get_text(history, "timeCreated");
    int64_t made_ms = made ? clock_parse_rfc3339(made) : 0;
    bool is_old = made_ms > 0 && clock_now().wall_ms > made_ms + LEFT_OVER_MS;
    if (oci_is_id(id) && g_strcmp0(id, capture->id) != 0 &&
        oci_text_is(json_object_get(history, "freeformTags"), TAG_CLUSTER,
                    call->context->config->cluster) &&
        (is_old || oci_text_is(history, "displayName", capture->name)))
        g_ptr_array_add(capture->to_delete, g_strdup(id));
    return true;
}

/* A failure from here on spoils no console that has been read. */
static void clean_up(struct oci_call *call, const struct cloud_error *error)
{
    struct capture *capture = call->state;
    oci_error_keep(call->reply, error);
    if (capture->id)
        g_ptr_array_add(capture->to_delete, g_strdup(capture->id));
    g_autofree char *path =
        oci_query(HISTORIES, "compartmentId", oci_cloud(call->request->cloud)->compartment, NULL);
    oci_call_pages(call, path, note_left_over, delete_histories);
}

static void read_piece(struct oci_call *call);

static void on_piece(const struct oci_response *response, void *arg)
{
    struct oci_call *call = arg;
    struct capture *capture = call->state;
    if (response->error) {
        clean_up(call, response->error);
        return;
    }
    GString *end =
        g_string_append_len(capture->end, response->bytes->str, (gssize)response->bytes->len);
    g_string_erase(end, 0, (gssize)(end->len - MIN(end->len, MAX_CONSOLE_BYTES)));
    capture->offset += response->bytes->len;
    const char *remaining = g_hash_table_lookup(response->headers, "opc-bytes-remaining");
    if (!remaining || g_ascii_strtoll(remaining, NULL, 10) <= 0 || response->bytes->len == 0) {
        console_text_set(call->reply, end->str, end->len);
        clean_up(call, NULL);
    } else if (++capture->pieces < MAX_PIECES) {
        read_piece(call);
    } else {
        clean_up(call, oci_malformed());
    }
}

static void read_piece(struct oci_call *call)
{
    const struct capture *capture = call->state;
    g_autofree char *path = g_strdup_printf(HISTORIES "/%s/data?offset=%zu&length=%d", capture->id,
                                            capture->offset, MAX_HISTORY_BYTES);
    oci_client_send(call->client, &(struct oci_request){"GET", path, .wants_bytes = true}, on_piece,
                    call);
}

static void on_history(const struct oci_response *response, void *arg)
{
    static const struct cloud_error failed = {CAUSE_CLOUD_ERROR, .code = "CaptureFailed",
                                              .message = "OCI could not copy the console"};
    static const struct cloud_error slow = {CAUSE_CLOUD_ERROR, .code = "Unfinished",
                                            .message = "OCI has not finished copying the console"};
    struct oci_call *call = arg;
    struct capture *capture = call->state;
    const char *id = protocol_get_text(response->json, "id");
    if (!capture->id && oci_is_id(id))
        capture->id = g_strdup(id);
    struct timeval wait = clock_timeval(POLL_MS);
    if (response->error || !capture->id)
        clean_up(call, response->error ? response->error : oci_malformed());
    else if (oci_text_is(response->json, "lifecycleState", "SUCCEEDED"))
        read_piece(call);
    else if (oci_text_is(response->json, "lifecycleState", "FAILED"))
        clean_up(call, &failed);
    else if (++capture->polls > MAX_POLLS || clock_now().mono_ms > call->deadline_ms)
        clean_up(call, &slow);
    else
        evtimer_add(capture->timer, &wait);
}

static void poll_history(evutil_socket_t socket G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct oci_call *call = arg;
    const struct capture *capture = call->state;
    oci_call_get(call, HISTORIES, capture->id, 0, on_history);
}

void oci_call_console(struct oci_call *call)
{
    g_autofree char *unique = g_uuid_string_random();
    struct capture *capture = call->state = g_new(struct capture, 1);
    call->free_state = capture_free;
    *capture = (struct capture){
        .name = g_strconcat("freshet-", unique, NULL),
        .timer = evtimer_new(call->context->events, poll_history, call),
        .end = g_string_new(NULL),
        .to_delete = g_ptr_array_new_with_free_func(g_free),
    };
    json_auto_t *body =
        json_pack("{ss ss s{ss}}", "instanceId", call->request->ids->pdata[0], "displayName",
                  capture->name, "freeformTags", TAG_CLUSTER, call->context->config->cluster);
    oci_client_send(call->client, &(struct oci_request){"POST", HISTORIES, body}, on_history, call);
}

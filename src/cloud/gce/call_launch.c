/* A launch: look for what its token has made already, send the bulkInsert, answer "pending" until
 * the operation is done, and then list what there is. GCE ignores a repeated requestId only for a
 * while; after that it is the names, the same at every repeat, that prevent doubling. */
#include "base/each.h"
#include "cloud/gce/call.h"
#include "cloud/gce/errors.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"
#include "cloud/gce/labels.h"
#include "cloud/gce/launch.h"

static void clear_error(struct gce_call *call)
{
    struct cloud_error *error = &call->reply->error;
    g_free(error->code);
    g_free(error->message);
    *error = (struct cloud_error){0};
}

static void answer_pending(struct gce_call *call)
{
    clear_error(call);
    call->reply->pending = true;
    call->reply->namesake = g_strdup(call->namesake);
    call->reply->handle = g_strdup(json_string_value(json_object_get(call->operation, "name")));
    call_finish(call->flight);
}

/* Ends the call if a read has failed. The caller must then not think that nothing was made. */
static bool read_failed(struct gce_call *call)
{
    if (!call->reply->error.cause)
        return false;
    if (call->operation && !call->request->handle) {
        answer_pending(call);
        return true;
    }
    call->reply->error.outcome_unknown = call->request->handle || json_array_size(call->made) > 0;
    call_finish(call->flight);
    return true;
}

/* Lists by the names' common start, since a filter with all of them might not fit in a URL. */
static void list_by_name(struct gce_call *call, enum gce_collection where, gce_step_fn then)
{
    const char *first = call->names->pdata[0];
    size_t length = strlen(first);
    EACH (const char, name, call->names) {
        while (strncmp(name, first, length) != 0)
            length--;
    }
    g_autofree char *filter = g_strdup_printf("name eq \"%.*s.*\"", (int)length, first);
    gce_call_read_all(call, where, filter, then);
}

static void sort_out_listing(struct gce_call *call)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (char, name, call->names)
        g_hash_table_add(names, name);
    json_array_clear(call->made);
    call->namesake = NULL;
    size_t i;
    json_t *resource;
    json_array_foreach (call->listing.items, i, resource) {
        const char *name = g_hash_table_lookup(names, gce_text(resource, "name"));
        if (!name)
            continue;
        g_autofree char *token =
            gce_labels_get(json_object_get(resource, "labels"), GCE_TOKEN_LABEL);
        if (!call->request->names || g_strcmp0(token, call->request->token) == 0)
            json_array_append(call->made, resource);
        else
            call->namesake = name;
    }
}

static bool is_short(const struct gce_call *call)
{
    return (int)json_array_size(call->made) < call->request->count;
}

static void explain_shortfall(struct gce_call *call, const json_t *operations)
{
    bool some = json_array_size(call->made) > 0;
    bool has_error = gce_fail_operations(call->reply, operations);
    if (some && (!has_error || gce_error_is_wrapper(&call->reply->error)))
        cloud_reply_fail(call->reply, CAUSE_NO_CAPACITY, "LimitedCapacity",
                         "GCE made fewer instances than asked, and gave no reason");
    else if (!has_error)
        cloud_reply_fail(call->reply, CAUSE_CLOUD_ERROR, "NothingCreated",
                         "GCE finished the launch with no instance to show, and gave no reason");
}

static void answer_finished(struct gce_call *call, const json_t *operations)
{
    if (is_short(call))
        explain_shortfall(call, operations);
    /* An opaque name can only be taken by an instance of ours that is not listed yet. */
    if (json_array_size(call->made) == 0 && gce_error_is_name_in_use(&call->reply->error) &&
        (call->namesake || !call->request->names)) {
        answer_pending(call);
        return;
    }
    size_t i;
    json_t *resource;
    json_array_foreach (call->made, i, resource)
        gce_instance_add(call->reply, resource);
    call->reply->token_spent = true;
    call_finish(call->flight);
}

/* They only add detail, so the answer does not wait for them if they cannot be read. */
static void with_instance_operations(struct gce_call *call)
{
    clear_error(call);
    json_array_insert(call->listing.items, 0, call->operation);
    answer_finished(call, call->listing.items);
}

static bool listing_lags(const struct gce_call *call)
{
    double kept = 0;
    const char *zone;
    json_t *status;
    json_object_foreach (
        gce_nested(call->operation, "instancesBulkInsertOperationMetadata", "perLocationStatus"),
        zone, status)
        kept += json_number_value(json_object_get(status, "createdVmCount")) -
                json_number_value(json_object_get(status, "deletedVmCount"));
    int64_t ended_ms = clock_parse_rfc3339(gce_text(call->operation, "endTime"));
    return is_short(call) && (double)json_array_size(call->made) < kept &&
           clock_now().wall_ms < ended_ms + CLOUD_LAG_MS;
}

static void list_operations(struct gce_call *call, const char *field, const char *value,
                            gce_step_fn then)
{
    g_autofree char *escaped = g_strescape(value, NULL);
    g_autofree char *filter = g_strdup_printf("%s = \"%s\"", field, escaped);
    gce_call_read_all(call, GCE_ZONE_OPERATIONS, filter, then);
}

static void with_outcome(struct gce_call *call)
{
    if (read_failed(call))
        return;
    sort_out_listing(call);
    const char *group = gce_text(call->operation, "operationGroupId");
    json_auto_t *operations = json_pack("[O]", call->operation);
    if (listing_lags(call))
        answer_pending(call);
    else if (is_short(call) && *group)
        list_operations(call, "operationGroupId", group, with_instance_operations);
    else
        answer_finished(call, operations);
}

static void follow(struct gce_call *call, json_t *operation)
{
    if (!gce_is_name(gce_text(operation, "name"))) {
        cloud_reply_fail(call->reply, CAUSE_CLOUD_ERROR, "MalformedReply",
                         "the operation has no name");
        call->reply->error.outcome_unknown = true;
        call_finish(call->flight);
        return;
    }
    call->operation = json_incref(operation);
    if (gce_text_is(operation, "status", "DONE"))
        list_by_name(call, GCE_ZONE_INSTANCES, with_outcome);
    else
        answer_pending(call);
}

static void on_inserted(const struct cloud_error *error, json_t *operation, void *arg)
{
    struct gce_call *call = arg;
    if (!gce_call_take_error(call, error))
        follow(call, operation);
    else if (gce_error_is_name_in_use(error))
        answer_pending(call);
    else
        call_finish(call->flight);
}

static void insert(struct gce_call *call)
{
    if (call->future_reservation && !call->reservation) {
        cloud_reply_fail(call->reply, CAUSE_NO_CAPACITY, "ReservationNotActive",
                         "the future reservation has not begun, or is over");
        call_finish(call->flight);
        return;
    }
    g_autofree char *token = g_uri_escape_string(call->request->token, NULL, FALSE);
    g_autofree char *path = g_strdup_printf("zones/%s/instances/bulkInsert?requestId=%s",
                                            call->request->pool->zone, token);
    gce_body_add_launch(call->body, call->request, call->names);
    gce_client_send(call->client, &(struct gce_request){"POST", path, call->body, GCE_OPERATION},
                    on_inserted, call);
}

static void insert_into_group(struct gce_call *call)
{
    gce_body_add_group(call->body, call->template, call->request->placement_group);
    gce_call_make_group(call, insert);
}

/* Instances alone prove little: until their operation ends, it may add more or roll them back. */
static void with_earlier_operations(struct gce_call *call)
{
    if (read_failed(call))
        return;
    size_t i;
    json_t *operation;
    json_array_foreach (call->listing.items, i, operation) {
        if (gce_text_is(operation, "operationType", "bulkInsert")) {
            follow(call, operation);
            return;
        }
    }
    answer_finished(call, NULL);
}

static void with_existing(struct gce_call *call)
{
    if (read_failed(call))
        return;
    sort_out_listing(call);
    if (json_array_size(call->made) > 0)
        list_operations(call, "clientOperationId", call->request->token, with_earlier_operations);
    else if (call->namesake)
        answer_pending(call);
    else
        gce_call_make_body(call, call->request->placement_group ? insert_into_group : insert);
}

/* GCE would allow a namesake in another zone, but both would claim the same node. */
static void look_for_existing(struct gce_call *call)
{
    list_by_name(call, call->request->names ? GCE_ALL_INSTANCES : GCE_ZONE_INSTANCES,
                 with_existing);
}

static void on_polled(const struct cloud_error *error, json_t *operation, void *arg)
{
    struct gce_call *call = arg;
    if (error && gce_error_is_absence(error, "/operations/"))
        look_for_existing(call);
    else if (gce_call_take_error(call, error))
        read_failed(call);
    else
        follow(call, operation);
}

void gce_call_launch(struct gce_call *call)
{
    const struct cloud_request *request = call->request;
    struct error err;
    call->made = json_array();
    call->names = gce_pool_check(request->pool, &err) == 0 ? gce_launch_names(request, &err) : NULL;
    if (!call->names) {
        gce_call_reject_pool(call, &err);
    } else if (request->handle && gce_is_name(request->handle)) {
        g_autofree char *path =
            g_strdup_printf("zones/%s/operations/%s", request->pool->zone, request->handle);
        gce_client_send(call->client, &(struct gce_request){"GET", path, .kind = GCE_OPERATION},
                        on_polled, call);
    } else {
        look_for_existing(call);
    }
}

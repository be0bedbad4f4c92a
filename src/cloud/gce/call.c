#include "cloud/gce/call.h"

#include "base/text.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"
#include "cloud/gce/launch.h"

static const struct {
    const char *path;
    const char *kind;
    const char *fields;
    const char *member; /* of each zone, where it covers all */
} collections[] = {
    [GCE_ALL_INSTANCES] =
        {"aggregated/instances?returnPartialSuccess=true&", "compute#instanceAggregatedList",
         "unreachables,items/*/warning/code,items/*/instances(" GCE_INSTANCE_FIELDS ")",
         "instances"},
    [GCE_ALL_TYPES] = {"aggregated/machineTypes?returnPartialSuccess=true&",
                       "compute#machineTypeAggregatedList", "items/*/machineTypes", "machineTypes"},
    [GCE_ALL_POLICIES] =
        {"aggregated/resourcePolicies?returnPartialSuccess=true&",
         "compute#resourcePolicyAggregatedList",
         "unreachables,items/*/warning/code,items/*/resourcePolicies(name,region,description)",
         "resourcePolicies"},
    [GCE_ZONE_INSTANCES] = {"instances?", "compute#instanceList", "items(" GCE_INSTANCE_FIELDS ")"},
    [GCE_ZONE_OPERATIONS] = {"operations?", "compute#operationList", "items"},
};

static void listing_clear(struct gce_listing *listing)
{
    g_free(listing->path);
    json_decref(listing->items);
    g_free(listing->unreachable);
}

void gce_call_free(void *data)
{
    struct gce_call *call = data;
    listing_clear(&call->listing);
    json_decref(call->template);
    json_decref(call->body);
    json_decref(call->reservation);
    json_decref(call->future_reservation);
    json_decref(call->machine_type);
    g_clear_pointer(&call->names, g_ptr_array_unref);
    json_decref(call->operation);
    json_decref(call->made);
    g_free(call->errands);
    g_free(call);
}

bool gce_call_take_error(struct gce_call *call, const struct cloud_error *error)
{
    if (!error)
        return false;
    cloud_reply_set_error(call->reply, error);
    return true;
}

void gce_call_reject_pool(struct gce_call *call, const struct error *err)
{
    cloud_reply_fail(call->reply, CAUSE_BAD_CONFIG, "InvalidPool", err->text);
    call_finish(call->flight);
}

static bool extend_with(json_t *items, json_t *more)
{
    return !more || json_array_extend(items, more) == 0;
}

/* Returns false if the page has the wrong shape. */
static bool take_page(struct gce_listing *listing, json_t *page)
{
    json_t *items = json_object_get(page, "items");
    const char *member = collections[listing->collection].member;
    if (!member)
        return extend_with(listing->items, items);
    const char *zone = json_string_value(json_array_get(json_object_get(page, "unreachables"), 0));
    if (zone)
        text_replace(&listing->unreachable, zone);
    bool whole = !items || json_is_object(items);
    json_t *part;
    json_object_foreach (items, zone, part) {
        whole &= json_is_object(part) && extend_with(listing->items, json_object_get(part, member));
        if (gce_text_is(json_object_get(part, "warning"), "code", "UNREACHABLE"))
            text_replace(&listing->unreachable, zone);
    }
    return whole;
}

static void add_parameter(GString *path, const char *name, const char *value)
{
    if (!value)
        return;
    g_string_append_printf(path, "&%s=", name);
    g_string_append_uri_escaped(path, value, NULL, FALSE);
}

static void on_page(const struct cloud_error *error, json_t *page, void *arg)
{
    static const struct cloud_error malformed = {CAUSE_CLOUD_ERROR, .code = "MalformedReply",
                                                 .message = "a page holds no list"};
    struct gce_call *call = arg;
    if (!error && !take_page(&call->listing, page))
        error = &malformed;
    paging_turn(&call->listing.paging, error, gce_text(page, "nextPageToken"));
}

static void after_pages(void *arg, const struct cloud_error *error)
{
    struct gce_call *call = arg;
    gce_call_take_error(call, error);
    call->listing.then(call);
}

static void ask_page(void *arg, const char *token)
{
    struct gce_call *call = arg;
    g_autoptr(GString) path = g_string_new(call->listing.path);
    add_parameter(path, "pageToken", token);
    struct gce_request request = {"GET", path->str,
                                  .kind = collections[call->listing.collection].kind};
    gce_client_send(call->client, &request, on_page, call);
}

void gce_call_read_all(struct gce_call *call, enum gce_collection collection, const char *filter,
                       gce_step_fn then)
{
    GString *path = g_string_new(NULL);
    if (!collections[collection].member)
        g_string_printf(path, "zones/%s/", call->request->pool->zone);
    g_string_append_printf(path, "%smaxResults=500", collections[collection].path);
    g_autofree char *fields =
        g_strconcat("kind,nextPageToken,", collections[collection].fields, NULL);
    add_parameter(path, "fields", fields);
    add_parameter(path, "filter", filter);
    listing_clear(&call->listing);
    call->listing = (struct gce_listing){collection, g_string_free(path, FALSE),
                                         .items = json_array(), .then = then};
    paging_begin(&call->listing.paging, (struct paging){ask_page, after_pages, call});
}

static void on_template(const struct cloud_error *error, json_t *template, void *arg)
{
    struct gce_call *call = arg;
    if (gce_call_take_error(call, error)) {
        call->reply->error.outcome_unknown = false;
        call_finish(call->flight);
        return;
    }
    call->template = json_incref(json_object_get(template, "properties"));
    call->with_template(call);
}

void gce_call_read_template(struct gce_call *call, gce_step_fn then)
{
    g_autofree char *path = gce_template_path(call->request->pool);
    struct gce_request request = {"GET", path, .kind = "compute#instanceTemplate"};
    call->with_template = then;
    if (path)
        gce_client_send(call->client, &request, on_template, call);
    else
        then(call);
}

json_t *gce_call_property(const struct gce_call *call, const char *key)
{
    json_t *extra = gce_nested(call->request->pool->extra, "instanceProperties", key);
    return extra ? extra : json_object_get(call->template, key);
}

const char *gce_call_type_name(const struct gce_call *call)
{
    const struct pool_config *pool = call->request->pool;
    const char *extra = gce_text(json_object_get(pool->extra, "instanceProperties"), "machineType");
    return *extra             ? extra
           : pool->types->len ? pool->types->pdata[0]
                              : gce_text(call->template, "machineType");
}

/* A reservation that is not there, or may not be read, is left for GCE to judge. */
static void make_body(struct gce_call *call)
{
    struct cloud_error *error = &call->reply->error;
    if (error->cause == CAUSE_AUTH || error->cause == CAUSE_BAD_CONFIG)
        cloud_error_copy(error, &(struct cloud_error){0});
    if (error->cause) {
        error->outcome_unknown = false;
        call_finish(call->flight);
        return;
    }
    struct error err;
    call->body = gce_pool_body(call->config, call->request->pool, call->template, call->reservation,
                               call->future_reservation, &err);
    if (call->body)
        call->with_body(call);
    else
        gce_call_reject_pool(call, &err);
}

static void read_reservation_for_body(struct gce_call *call)
{
    gce_call_read_reservation(call, make_body);
}

void gce_call_make_body(struct gce_call *call, gce_step_fn then)
{
    call->with_body = then;
    gce_call_read_template(call, read_reservation_for_body);
}

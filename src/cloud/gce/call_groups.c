/* The placement groups that are made for jobs. On GCE each is a compact placement policy of one
 * region, and our id for it is REGION.NAME. A policy has no labels, so its description holds our
 * tags, as JSON. */
#include "base/json_text.h"
#include "cloud/gce/call.h"
#include "cloud/gce/errors.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"

#define POLICY "compute#resourcePolicy"
#define MAX_WAITS 5
#define MAX_DELETING 8
#define MAX_DESCRIPTION_VALUES 100

/* "regions/REGION/" and the two parts. The caller frees it. */
static char *regional_path(const struct gce_call *call, const char *collection, const char *rest)
{
    const char *zone = call->request->pool->zone;
    return g_strdup_printf("regions/%.*s/%s%s", (int)(strrchr(zone, '-') - zone), zone, collection,
                           rest);
}

/* Whatever has become of the policy, no instance was made. */
static void fail_launch(struct gce_call *call, const struct cloud_error *error)
{
    gce_call_take_error(call, error);
    call->reply->error.outcome_unknown = false;
    call_finish(call->flight);
}

static void try_later(struct gce_call *call)
{
    fail_launch(call,
                &(struct cloud_error){CAUSE_THROTTLED, .code = "resourceNotReady",
                                      .message = "the job's placement policy is not ready yet"});
}

static void on_creating(const struct cloud_error *error, json_t *operation, void *arg)
{
    struct gce_call *call = arg;
    const char *name = gce_text(operation, "name");
    json_auto_t *operations = json_pack("[O*]", operation);
    /* Another launch of the same job may be making it too. That counts as throttling. */
    if (gce_call_take_error(call, error) || gce_fail_operations(call->reply, operations)) {
        fail_launch(call, NULL);
    } else if (gce_text_is(operation, "status", "DONE")) {
        call->with_group(call);
    } else if (call->group_waits++ < MAX_WAITS && gce_is_name(name)) {
        g_autofree char *wait = g_strconcat(name, "/wait", NULL);
        g_autofree char *path = regional_path(call, "operations/", wait);
        gce_client_send(call->client, &(struct gce_request){"POST", path, .kind = GCE_OPERATION},
                        on_creating, call);
    } else {
        try_later(call);
    }
}

static void create(struct gce_call *call)
{
    json_auto_t *tags = cloud_tags_json(&call->request->tags);
    g_autofree char *description = json_dumps(tags, JSON_COMPACT);
    /* With a vmCount it would take exactly that many, and no replacement. */
    json_auto_t *body =
        json_pack("{ss ss s{ss}}", "name", call->request->placement_group, "description",
                  description, "groupPlacementPolicy", "collocation", "COLLOCATED");
    g_autofree char *path = regional_path(call, "resourcePolicies", "");
    gce_client_send(call->client, &(struct gce_request){"POST", path, body, GCE_OPERATION},
                    on_creating, call);
}

static void on_policy(const struct cloud_error *error, json_t *policy, void *arg)
{
    struct gce_call *call = arg;
    if (error && gce_error_is_absence(error, "/resourcePolicies/"))
        create(call);
    else if (error)
        fail_launch(call, error);
    else if (gce_text_is(policy, "status", "READY"))
        call->with_group(call);
    else
        try_later(call);
}

void gce_call_make_group(struct gce_call *call, gce_step_fn then)
{
    g_autofree char *path =
        regional_path(call, "resourcePolicies/", call->request->placement_group);
    call->with_group = then;
    gce_client_send(call->client, &(struct gce_request){"GET", path, .kind = POLICY}, on_policy,
                    call);
}

static void add_group(struct gce_call *call, const json_t *policy)
{
    const char *name = gce_text(policy, "name"), *key;
    const char *region = gce_last_part(gce_text(policy, "region"));
    json_auto_t *tags =
        json_text_parse(span_of(gce_text(policy, "description")), MAX_DESCRIPTION_VALUES, NULL);
    if (!is_job_group(name) || !gce_is_name(region) ||
        !gce_text_is(tags, TAG_CLUSTER, call->request->tags.cluster))
        return;
    g_autofree char *id = g_strconcat(region, ".", name, NULL);
    struct cloud_group *group = cloud_reply_add_group(call->reply, id, name);
    json_t *value;
    json_object_foreach (tags, key, value)
        cloud_tags_set(&group->tags, key, json_string_value(value));
}

static void keep_cluster(struct gce_call *call)
{
    size_t i;
    json_t *policy;
    json_array_foreach (call->listing.items, i, policy)
        add_group(call, policy);
    gce_call_finish_listing(call);
}

void gce_call_list_groups(struct gce_call *call)
{
    g_autofree char *pattern = job_group_name(".*");
    g_autofree char *filter = g_strdup_printf("name eq \"%s\"", pattern);
    gce_call_read_all(call, GCE_ALL_POLICIES, filter, keep_cluster);
}

/* A deletion that fails later leaves the policy in the listings, and is asked for again. */
static void on_deleting(const struct cloud_error *error, json_t *operation G_GNUC_UNUSED, void *arg)
{
    struct gce_call *call = arg;
    if (error && !gce_error_is_absence(error, "/resourcePolicies/") &&
        strcmp(error->code, "resourceInUseByAnotherResource") != 0 &&
        strcmp(error->code, "resourceNotReady") != 0) {
        gce_call_take_error(call, error);
        call->fan.halted |= error->cause == CAUSE_THROTTLED || error->scope == SCOPE_CLOUD;
    }
    fan_out_item_done(&call->fan);
}

static bool delete_group(void *arg, guint index)
{
    struct gce_call *call = arg;
    g_auto(GStrv) parts = g_strsplit(call->request->ids->pdata[index], ".", 2);
    if (g_strv_length(parts) != 2 || !gce_is_name(parts[0]) || !is_job_group(parts[1]))
        return false;
    g_autofree char *path = g_strdup_printf("regions/%s/resourcePolicies/%s", parts[0], parts[1]);
    gce_client_send(call->client, &(struct gce_request){"DELETE", path, .kind = GCE_OPERATION},
                    on_deleting, call);
    return true;
}

static void after_deleting(void *call)
{
    call_finish(((struct gce_call *)call)->flight);
}

void gce_call_delete_groups(struct gce_call *call)
{
    fan_out_begin(&call->fan, (struct fan_out){call->request->ids->len, MAX_DELETING, delete_group,
                                               after_deleting, call});
}

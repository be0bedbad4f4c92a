/* OCI has no dry run, so a check reads what a launch would name. */
#include "base/each.h"
#include "cloud/oci/call.h"
#include "cloud/oci/descriptor.h"
#include "cloud/oci/details.h"
#include "cloud/oci/instances.h"

#define MAX_FREEFORM_TAGS 10
#define OUR_TAGS 5
#define HOST_NAME_LABEL "^[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?\\z"

enum { READ_TEMPLATE, READ_IMAGE, READ_SUBNET, READ_COUNT };

struct check {
    bool shape_offered;
    bool shape_flexible;
};

static const char *resource_id(const struct pool_config *pool, guint index)
{
    const char *ids[READ_COUNT] = {pool->template, pool->image,
                                   pool->subnets->len ? pool->subnets->pdata[0] : NULL};
    return ids[index];
}

static void fail_pool(struct oci_call *call, char *message)
{
    oci_call_finish(
        call, &(struct cloud_error){CAUSE_BAD_CONFIG, .code = "InvalidPool", .message = message});
}

static bool take_shape(struct oci_call *call, json_t *item)
{
    if (oci_text_is(item, "shape", call->request->pool->types->pdata[0]))
        *(struct check *)call->state =
            (struct check){true, json_is_true(json_object_get(item, "isFlexible"))};
    return protocol_get_text(item, "shape");
}

static void judge_shape(struct oci_call *call, const struct cloud_error *error)
{
    const struct check *check = call->state;
    const struct pool_config *pool = call->request->pool;
    bool sized = pool->ocpus || pool->template || json_object_get(pool->extra, "shapeConfig");
    if (error || (check->shape_offered && (sized || !check->shape_flexible))) {
        oci_call_finish(call, error);
        return;
    }
    const char *shape = pool->types->pdata[0];
    g_autofree char *message =
        check->shape_offered
            ? g_strdup_printf("%s is a flexible shape; add ocpus", shape)
            : g_strdup_printf("%s does not offer this account the shape %s%s", pool->zone, shape,
                              pool->image ? " with this image" : "");
    fail_pool(call, message);
}

static void check_shape(struct oci_call *call)
{
    const struct pool_config *pool = call->request->pool;
    if (call->reply->error.cause || pool->types->len == 0) {
        oci_call_finish(call, NULL);
        return;
    }
    call->state = g_new0(struct check, 1);
    call->free_state = g_free;
    g_autofree char *path =
        oci_query("/shapes", "compartmentId", oci_cloud(pool->cloud)->compartment,
                  "availabilityDomain", pool->zone, "imageId", pool->image, NULL);
    oci_call_pages(call, path, take_shape, judge_shape);
}

/* Makes the details of a launch, in which the tags of the pool, `extra` and the template meet. */
static int check_details(const struct oci_call *call, json_t *configuration, struct error *err)
{
    json_auto_t *details =
        oci_details_new(call->context->config, call->request, configuration, err);
    if (!details)
        return -1;
    json_t *tags = json_object_get(details, "freeformTags");
    oci_tags_put(tags, &(struct cloud_tags){"", "", "", "", ""});
    if (json_object_size(tags) <= MAX_FREEFORM_TAGS)
        return 0;
    return error_set(err, ERROR_INVALID,
                     "OCI has room for only %d tags beside Freshet's, the template's included",
                     MAX_FREEFORM_TAGS - OUR_TAGS);
}

static void on_resource(const struct oci_response *response, void *arg)
{
    struct oci_call *call = arg;
    struct error err;
    if (response->error) {
        struct cloud_error error = *response->error;
        g_autofree char *message = g_strdup_printf(
            "%s: %s", resource_id(call->request->pool, response->index), error.message);
        error.message = message;
        oci_error_keep(call->reply, &error);
    } else if (response->index == READ_TEMPLATE && check_details(call, response->json, &err) < 0) {
        oci_error_keep(call->reply, &(struct cloud_error){CAUSE_BAD_CONFIG, .code = "InvalidPool",
                                                          .message = err.text});
    }
    oci_call_item_done(call);
}

static bool read_resource(struct oci_call *call, guint index)
{
    static const char *const collections[READ_COUNT] = {"/instanceConfigurations", "/images",
                                                        "/subnets"};
    const char *id = resource_id(call->request->pool, index);
    if (id)
        oci_call_get(call, collections[index], id, index, on_resource);
    return id;
}

/* What only a launch would otherwise show. */
static int check_names(const struct pool_config *pool, struct error *err)
{
    EACH (const struct tag, tag, pool->tags) {
        if (strpbrk(tag->key, ". "))
            return error_set(err, ERROR_INVALID, "tag %s: OCI takes no dot or space in a key",
                             tag->key);
    }
    EACH (const char, node, pool->nodeset->nodes) {
        if (pool->naming == NAMING_NODE && !g_regex_match_simple(HOST_NAME_LABEL, node, 0, 0))
            return error_set(err, ERROR_INVALID,
                             "with naming: node, %s has to be a host name of up to 63 letters, "
                             "digits and dashes",
                             node);
    }
    return 0;
}

static void on_listed(const struct oci_response *response, void *arg)
{
    struct oci_call *call = arg;
    if (!json_is_array(response->json)) {
        oci_call_finish(call, response->error ? response->error : oci_malformed());
        return;
    }
    if (!call->request->pool) {
        oci_call_finish(call, NULL);
        return;
    }
    struct error err;
    if (check_details(call, NULL, &err) == 0 && check_names(call->request->pool, &err) == 0)
        oci_call_items(call, READ_COUNT, read_resource, check_shape);
    else
        fail_pool(call, err.text);
}

void oci_call_check(struct oci_call *call)
{
    g_autofree char *path =
        oci_query("/instances", "compartmentId", oci_cloud(call->context->cloud)->compartment,
                  "limit", "1", NULL);
    oci_client_send(call->client, &(struct oci_request){"GET", path}, on_listed, call);
}

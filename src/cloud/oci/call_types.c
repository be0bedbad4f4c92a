/* A pool's shape at the size that it asks for, and the limits that the shape counts against. */
#include <string.h>

#include "cloud/oci/call.h"
#include "cloud/oci/descriptor.h"
#include "cloud/oci/details.h"

#define MIB_PER_GB 1024
#define MAX_FIGURE 1000000

struct lookup {
    json_t *wanted; /* from oci_details_of_shape() */
    json_t *shape;  /* OCI's record of it, or NULL */
    bool elsewhere; /* the pool's domain lacks it, so the whole region is asked */
};

static void lookup_free(void *data)
{
    struct lookup *lookup = data;
    json_decref(lookup->wanted);
    json_decref(lookup->shape);
    g_free(lookup);
}

static double figure_at(const json_t *object, const char *key)
{
    return CLAMP(json_number_value(json_object_get(object, key)), 0, MAX_FIGURE);
}

static const char *name_of(const struct lookup *lookup)
{
    return protocol_get_text(lookup->wanted, "shape");
}

/* On x86 an OCPU is a core of two threads. On Ampere it is one core of A1, and two of later ones.
 */
static bool is_ampere(const struct lookup *lookup)
{
    return g_regex_match_simple("\\.Standard\\.A\\d", name_of(lookup), 0, 0);
}

static int vcpus_per_ocpu(const struct lookup *lookup)
{
    return strstr(name_of(lookup), ".Standard.A1.") ? 1 : 2;
}

static const json_t *size_of(const struct lookup *lookup)
{
    bool flexible = json_is_true(json_object_get(lookup->shape, "isFlexible"));
    return flexible ? json_object_get(lookup->wanted, "shapeConfig") : NULL;
}

static double ocpus_of(const struct lookup *lookup)
{
    const json_t *size = size_of(lookup);
    return figure_at(size, "ocpus") > 0   ? figure_at(size, "ocpus")
           : figure_at(size, "vcpus") > 0 ? figure_at(size, "vcpus") / vcpus_per_ocpu(lookup)
                                          : figure_at(lookup->shape, "ocpus");
}

static double memory_gb_of(const struct lookup *lookup)
{
    const json_t *size = size_of(lookup);
    double per_ocpu =
        figure_at(json_object_get(lookup->shape, "memoryOptions"), "defaultPerOcpuInGBs");
    double usual = figure_at(lookup->shape, "memoryInGBs");
    if (!size)
        return usual;
    if (figure_at(size, "memoryInGBs") > 0)
        return figure_at(size, "memoryInGBs");
    double most = figure_at(json_object_get(lookup->shape, "memoryOptions"), "maxInGBs");
    double scaled = ocpus_of(lookup) *
                    (per_ocpu > 0 ? per_ocpu : usual / MAX(1, figure_at(lookup->shape, "ocpus")));
    return MIN(scaled, most > 0 ? most : MAX_FIGURE);
}

static void tell_type(struct oci_call *call)
{
    const struct lookup *lookup = call->state;
    const struct pool_config *pool = call->request->pool;
    struct instance_type *type =
        instance_type_new(pool->types->len ? pool->types->pdata[0] : name_of(lookup));
    type->cpus = (int)(ocpus_of(lookup) * vcpus_per_ocpu(lookup));
    type->threads_per_core = is_ampere(lookup) || type->cpus % 2 ? 1 : 2;
    type->memory_mib = (int64_t)(memory_gb_of(lookup) * MIB_PER_GB);
    type->gpus = (int)figure_at(lookup->shape, "gpus");
    instance_type_set_gpu_type(type, protocol_get_text(lookup->shape, "gpuDescription"));
    type->altered = json_is_true(json_object_get(lookup->shape, "isFlexible")) ||
                    strcmp(type->name, name_of(lookup)) != 0;
    if (!lookup->elsewhere)
        instance_type_add_zone(type, pool->zone);
    cloud_reply_add_type(call->reply, type);
    oci_call_finish(call, NULL);
}

static const char *limit_name(const struct lookup *lookup, guint index)
{
    return json_string_value(json_array_get(json_object_get(lookup->shape, "quotaNames"), index));
}

/* A limit's unit shows only in its name. `each` is 0 if it does not. */
static struct cloud_quota quota_named(const struct lookup *lookup, const char *name)
{
    struct cloud_quota quota = {(char *)name_of(lookup), (char *)name};
    if (g_str_has_suffix(name, "-core-count")) {
        quota.unit = "OCPUs";
        quota.each = (int64_t)(ocpus_of(lookup));
    } else if (g_str_has_suffix(name, "-memory-count")) {
        quota.unit = "GB";
        quota.each = (int64_t)(memory_gb_of(lookup));
    } else if (g_str_has_prefix(name, "gpu")) {
        quota.unit = "GPUs";
        quota.each = (int64_t)figure_at(lookup->shape, "gpus");
    }
    return quota;
}

/* A limit that has no figures, or is not an availability domain's, is left out. */
static void on_availability(const struct oci_response *response, void *arg)
{
    struct oci_call *call = arg;
    struct cloud_quota quota = quota_named(call->state, limit_name(call->state, response->index));
    const json_t *used = json_object_get(response->json, "used");
    const json_t *available = json_object_get(response->json, "available");
    /* Pools whose quotas have the same name share them, and each domain has its own. */
    g_autofree char *name = g_strconcat(quota.name, " in ", call->request->pool->zone, NULL);
    if (json_is_number(used) && json_is_number(available)) {
        quota.name = name;
        quota.used = (int64_t)CLAMP(json_number_value(used), 0, G_MAXINT);
        quota.limit = quota.used + (int64_t)CLAMP(json_number_value(available), 0, G_MAXINT);
        cloud_quotas_add(call->reply->quotas, quota);
    } else if (response->error && response->error->cause != CAUSE_BAD_CONFIG) {
        oci_error_keep(call->reply, response->error);
    }
    oci_call_item_done(call);
}

static bool ask_availability(struct oci_call *call, guint index)
{
    const char *name = limit_name(call->state, index);
    if (!oci_is_id(name) || quota_named(call->state, name).each == 0)
        return false;
    g_autofree char *limit =
        g_strconcat("/services/compute/limits/", name, "/resourceAvailability", NULL);
    g_autofree char *path =
        oci_query(limit, "compartmentId", oci_cloud(call->context->cloud)->compartment,
                  "availabilityDomain", call->request->pool->zone, NULL);
    oci_client_send(call->client,
                    &(struct oci_request){"GET", path, .index = index, .to_limits = true},
                    on_availability, call);
    return true;
}

static void finish(struct oci_call *call)
{
    oci_call_finish(call, NULL);
}

static bool take_shape(struct oci_call *call, json_t *item)
{
    struct lookup *lookup = call->state;
    if (!lookup->shape && oci_text_is(item, "shape", name_of(lookup)))
        lookup->shape = json_incref(item);
    return protocol_get_text(item, "shape");
}

static void list_shapes(struct oci_call *call, const char *zone);

static void on_shapes(struct oci_call *call, const struct cloud_error *error)
{
    struct lookup *lookup = call->state;
    bool wants_quotas = call->request->op == CLOUD_QUOTAS;
    if (error || (!lookup->shape && (wants_quotas || lookup->elsewhere))) {
        oci_call_finish(call, error);
    } else if (!lookup->shape) {
        lookup->elsewhere = call->reply->none_offered = true;
        cloud_reply_add_unoffered(call->reply, name_of(lookup), call->request->pool->zone);
        list_shapes(call, NULL);
    } else if (wants_quotas) {
        oci_call_items(call, json_array_size(json_object_get(lookup->shape, "quotaNames")),
                       ask_availability, finish);
    } else {
        tell_type(call);
    }
}

static void list_shapes(struct oci_call *call, const char *zone)
{
    g_autofree char *path =
        oci_query("/shapes", "compartmentId", oci_cloud(call->context->cloud)->compartment,
                  "availabilityDomain", zone, NULL);
    oci_call_pages(call, path, take_shape, on_shapes);
}

static void with_configuration(struct oci_call *call, json_t *configuration)
{
    static const struct cloud_error no_shape = {
        CAUSE_BAD_CONFIG, .code = "InvalidPool",
        .message = "neither the pool nor its template names a shape"};
    struct lookup *lookup = call->state = g_new0(struct lookup, 1);
    call->free_state = lookup_free;
    lookup->wanted = oci_details_of_shape(call->request->pool, configuration);
    if (oci_is_id(name_of(lookup)))
        list_shapes(call, call->request->pool->zone);
    else
        oci_call_finish(call, &no_shape);
}

static void on_configuration(const struct oci_response *response, void *call)
{
    if (protocol_get_text(response->json, "id"))
        with_configuration(call, response->json);
    else
        oci_call_finish(call, response->error ? response->error : oci_malformed());
}

void oci_call_types(struct oci_call *call)
{
    const char *template = call->request->pool->template;
    if (template)
        oci_call_get(call, "/instanceConfigurations", template, 0, on_configuration);
    else
        with_configuration(call, NULL);
}

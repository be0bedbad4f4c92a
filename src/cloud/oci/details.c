#include "cloud/oci/details.h"

#include <string.h>

#include "base/each.h"
#include "cloud/json_merge.h"
#include "cloud/oci/descriptor.h"
#include "cloud/oci/instances.h"
#include "cloud/user_data.h"

#define MAX_METADATA_BYTES 32000
#define MIB_PER_GB 1024.0

static const char *first(const GPtrArray *words)
{
    return words->len > 0 ? words->pdata[0] : NULL;
}

static void put_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, json_string(text));
}

static void put_machine(json_t *details, const struct pool_config *pool)
{
    put_text(details, "instanceConfigurationId", pool->template);
    put_text(details, "shape", first(pool->types));
    if (pool->image)
        json_object_set_new(details, "sourceDetails",
                            json_pack("{ss ss}", "sourceType", "image", "imageId", pool->image));
    if (pool->ocpus)
        json_object_set_new(json_child(details, "shapeConfig"), "ocpus", json_integer(pool->ocpus));
    if (pool->shape_memory_mib)
        json_object_set_new(json_child(details, "shapeConfig"), "memoryInGBs",
                            json_real((double)pool->shape_memory_mib / MIB_PER_GB));
    if (pool->market == MARKET_SPOT)
        json_object_set_new(details, "preemptibleInstanceConfig",
                            json_pack("{s{ss sb}}", "preemptionAction", "type", "TERMINATE",
                                      "preserveBootVolume", false));
}

static void put_place(json_t *details, const struct pool_config *pool)
{
    put_text(details, "availabilityDomain", pool->zone);
    put_text(details, "capacityReservationId", pool->reservation);
    if (first(pool->subnets))
        put_text(json_child(details, "createVnicDetails"), "subnetId", first(pool->subnets));
    bool is_cluster = pool->placement && g_str_has_prefix(pool->placement, "ocid1.computecluster.");
    put_text(details, is_cluster ? "computeClusterId" : "clusterPlacementGroupId", pool->placement);
}

static int put_user_data(json_t *details, const struct config *config,
                         const struct pool_config *pool, struct error *err)
{
    g_autoptr(GString) data = user_data_read(config, pool, err);
    if (!data)
        return -1;
    g_autofree char *base64 = g_base64_encode((const guchar *)data->str, data->len);
    if (strlen(base64) > MAX_METADATA_BYTES)
        return error_set(err, ERROR_INVALID,
                         "the user data has %zu bytes in base64, and OCI takes %d", strlen(base64),
                         MAX_METADATA_BYTES);
    if (data->len > 0)
        put_text(json_child(details, "metadata"), "user_data", base64);
    return 0;
}

/* `ocpus` and `vcpus` are two ways to say one thing, and OCI takes only one. */
static void drop_other_cpu_count(json_t *shape_config, const json_t *over_it)
{
    if (json_object_get(over_it, "ocpus"))
        json_object_del(shape_config, "vcpus");
    if (json_object_get(over_it, "vcpus"))
        json_object_del(shape_config, "ocpus");
}

static json_t *launch_details_of(const json_t *configuration)
{
    return json_object_get(json_object_get(configuration, "instanceDetails"), "launchDetails");
}

static void put_extra(json_t *details, const struct pool_config *pool)
{
    drop_other_cpu_count(json_object_get(details, "shapeConfig"),
                         json_object_get(pool->extra, "shapeConfig"));
    json_merge(details, pool->extra);
}

/* A field of ours overrides the configuration's, and OCI does not say that objects are merged. So
 * each object that we send repeats what the configuration has in it. */
static void inherit(json_t *details, json_t *configuration)
{
    json_t *theirs = launch_details_of(configuration);
    const char *key;
    json_t *inherited;
    json_object_foreach (theirs, key, inherited) {
        json_t *ours = json_object_get(details, key);
        if (!json_is_object(inherited) || !json_is_object(ours))
            continue;
        json_t *merged = json_object();
        json_merge(merged, inherited);
        if (strcmp(key, "shapeConfig") == 0)
            drop_other_cpu_count(merged, ours);
        json_merge(merged, ours);
        json_object_set_new(details, key, merged);
    }
}

json_t *oci_details_new(const struct config *config, const struct cloud_request *request,
                        json_t *configuration, struct error *err)
{
    const struct pool_config *pool = request->pool;
    json_auto_t *details = json_object();
    if (put_user_data(details, config, pool, err) < 0)
        return NULL;
    put_machine(details, pool);
    put_place(details, pool);
    EACH (const struct tag, tag, pool->tags)
        put_text(json_child(details, "freeformTags"), tag->key, tag->value);
    put_extra(details, pool);
    /* In another compartment, or without our tags, it would never be listed again. */
    put_text(details, "compartmentId", oci_cloud(pool->cloud)->compartment);
    oci_tags_put(json_child(details, "freeformTags"), &request->tags);
    if (request->names)
        json_child(details, "createVnicDetails");
    inherit(details, configuration);
    return json_incref(details);
}

json_t *oci_details_of_shape(const struct pool_config *pool, json_t *configuration)
{
    json_auto_t *details = json_object();
    put_machine(details, pool);
    put_extra(details, pool);
    inherit(details, configuration);
    json_object_update_missing(details, launch_details_of(configuration));
    return json_pack("{sO* sO*}", "shape", json_object_get(details, "shape"), "shapeConfig",
                     json_object_get(details, "shapeConfig"));
}

char *oci_display_name(const struct cloud_request *request, guint index)
{
    return request->names ? g_strdup(request->names->pdata[index])
                          : g_strdup_printf("freshet-%s-%u", request->token, index);
}

void oci_details_name(json_t *details, const struct cloud_request *request, guint index)
{
    g_autofree char *name = oci_display_name(request, index);
    put_text(details, "displayName", name);
    if (request->names)
        put_text(json_child(details, "createVnicDetails"), "hostnameLabel", name);
}

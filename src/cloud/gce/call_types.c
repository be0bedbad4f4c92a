/* A pool's machine type as its template leaves it, the zones that offer it, and its quotas. */
#include "cloud/gce/call.h"
#include "cloud/gce/errors.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"
#include "cloud/gce/launch.h"

#define MAX_COUNT 1000000000

static int count_at(const json_t *object, const char *key)
{
    return (int)CLAMP(json_integer_value(json_object_get(object, key)), 0, MAX_COUNT);
}

static bool is_of_family(const char *type, const char *const *families)
{
    g_autofree char *family = g_strndup(type, strcspn(type, "-"));
    return g_strv_contains(families, family);
}

/* GCE does not say. */
static int usual_threads(const json_t *machine)
{
    static const char *const one_thread[] = {"t2d", "h3", "h4d", "t2a", "c4a", "n4a", "a4x", NULL};
    return count_at(machine, "guestCpus") % 2 || gce_text_is(machine, "architecture", "ARM64") ||
                   is_of_family(gce_text(machine, "name"), one_thread)
               ? 1
               : 2;
}

/* The type's own GPUs, else those that the launch attaches. Sets `*model` to GCE's name for them.
 */
static int count_gpus(const struct gce_call *call, const char **model)
{
    const json_t *own = json_array_get(json_object_get(call->machine_type, "accelerators"), 0);
    const json_t *attached = json_array_get(gce_call_property(call, "guestAccelerators"), 0);
    *model = gce_last_part(own ? gce_text(own, "guestAcceleratorType")
                               : gce_text(attached, "acceleratorType"));
    if (!g_str_has_prefix(*model, "nvidia-")) /* such as a TPU */
        return 0;
    return own ? count_at(own, "guestAcceleratorCount") : count_at(attached, "acceleratorCount");
}

static struct instance_type *type_from(const struct gce_call *call)
{
    const json_t *machine = call->machine_type;
    const json_t *features = gce_call_property(call, "advancedMachineFeatures");
    const GPtrArray *named = call->request->pool->types;
    struct instance_type *type =
        instance_type_new(named->len ? named->pdata[0] : gce_call_type_name(call));
    int vcpus = count_at(machine, "guestCpus");
    int cores = count_at(features, "visibleCoreCount"),
        threads = count_at(features, "threadsPerCore");
    type->threads_per_core =
        threads ? MIN(threads, usual_threads(machine)) : usual_threads(machine);
    type->cpus =
        MIN(vcpus, (cores ? cores : vcpus / usual_threads(machine)) * type->threads_per_core);
    type->memory_mib = count_at(machine, "memoryMb");
    const char *model;
    type->gpus = count_gpus(call, &model);
    instance_type_set_gpu_type(type, model);
    type->altered = type->cpus != vcpus || strcmp(type->name, gce_call_type_name(call)) != 0 ||
                    (type->gpus > 0 && !json_object_get(machine, "accelerators"));
    return type;
}

/* Custom types are in no list, so the pool's own zone has been asked apart. */
static void tell_type(struct gce_call *call)
{
    struct cloud_reply *reply = call->reply;
    const char *own_zone = call->request->pool->zone;
    reply->none_offered = !call->machine_type;
    if (!call->machine_type)
        call->machine_type = json_incref(json_array_get(call->listing.items, 0));
    if (reply->none_offered)
        cloud_reply_add_unoffered(reply, gce_call_type_name(call), own_zone);
    if (call->machine_type && reply->error.cause) {
        g_autofree char *message = g_strconcat(
            "the zones that offer each type could not be read: ", reply->error.message, NULL);
        cloud_reply_fail(reply, CAUSE_OTHER, reply->error.code, message);
    }
    struct instance_type *type = call->machine_type ? type_from(call) : NULL;
    if (type && cloud_reply_add_type(reply, type)) {
        if (!reply->none_offered)
            instance_type_add_zone(type, own_zone);
        for (size_t i = 0; i < json_array_size(call->listing.items); i++)
            instance_type_add_zone(
                type, gce_last_part(gce_text(json_array_get(call->listing.items, i), "zone")));
    }
    call_finish(call->flight);
}

/* The region's quota of that metric. NULL if it has none. */
static const json_t *find_quota(const json_t *region, const char *prefix, const char *metric)
{
    g_autofree char *name = g_strconcat(prefix, metric, NULL);
    size_t index;
    json_t *quota;
    json_array_foreach (json_object_get(region, "quotas"), index, quota) {
        if (gce_text_is(quota, "metric", name))
            return quota;
    }
    return NULL;
}

static int64_t figure_at(const json_t *quota, const char *key)
{
    const json_t *value = json_object_get(quota, key);
    return json_is_number(value) ? (int64_t)CLAMP(json_number_value(value), -1, G_MAXINT)
                                 : QUOTA_UNKNOWN;
}

static bool is_spot(const struct gce_call *call)
{
    const json_t *scheduling = gce_call_property(call, "scheduling");
    return call->request->pool->market == MARKET_SPOT ||
           gce_text_is(scheduling, "provisioningModel", "SPOT") ||
           json_is_true(json_object_get(scheduling, "preemptible"));
}

/* Spot instances draw on the ordinary quota until the project is granted a preemptible one. */
static void add_quota(struct gce_call *call, const json_t *region, const char *metric,
                      const char *spot_metric, char *unit, int each)
{
    const json_t *quota = is_spot(call) ? find_quota(region, "PREEMPTIBLE_", spot_metric) : NULL;
    if (figure_at(quota, "limit") <= 0)
        quota = find_quota(region, "", metric);
    g_autofree char *name = g_strdup_printf("%s in %s", quota ? gce_text(quota, "metric") : metric,
                                            gce_text(region, "name"));
    cloud_quotas_add(call->reply->quotas,
                     (struct cloud_quota){(char *)gce_call_type_name(call), name, unit, each,
                                          figure_at(quota, "limit"), figure_at(quota, "usage")});
}

/* Newer families have quotas that the region does not show. Types that come with GPUs need no quota
 * of CPUs, and those with shared cores take a fraction. */
static void on_region(const struct cloud_error *error, json_t *region, void *arg)
{
    static const char *const plain_cpus[] = {"n1", "e2", "custom", NULL};
    struct gce_call *call = arg;
    const json_t *machine = call->machine_type;
    const char *type = gce_call_type_name(call), *model;
    int gpus = count_gpus(call, &model);
    if (!gce_call_take_error(call, error) && !json_object_get(machine, "accelerators") &&
        !json_is_true(json_object_get(machine, "isSharedCpu"))) {
        g_autofree char *family = g_ascii_strup(type, (gssize)strcspn(type, "-"));
        g_autofree char *metric =
            is_of_family(type, plain_cpus) ? g_strdup("CPUS") : g_strconcat(family, "_CPUS", NULL);
        add_quota(call, region, metric, "CPUS", "vCPUs", count_at(machine, "guestCpus"));
    }
    if (!error && gpus > 0) {
        g_autoptr(GString) metric =
            g_string_ascii_up(g_string_append(g_string_new(model), "_GPUS"));
        g_string_replace(metric, "TESLA-", "", 0);
        g_strdelimit(metric->str, "-", '_');
        add_quota(call, region, metric->str, metric->str, "GPUs", gpus);
    }
    call_finish(call->flight);
}

static void on_machine_type(const struct cloud_error *error, json_t *machine, void *arg)
{
    struct gce_call *call = arg;
    const char *zone = call->request->pool->zone;
    bool wants_quotas = call->request->op == CLOUD_QUOTAS;
    call->machine_type = json_incref(machine);
    if (error && (wants_quotas || !gce_error_is_absence(error, "/machineTypes/"))) {
        gce_call_take_error(call, error);
        call_finish(call->flight);
    } else if (wants_quotas) {
        g_autofree char *path =
            g_strdup_printf("regions/%.*s", (int)(strrchr(zone, '-') - zone), zone);
        gce_client_send(call->client, &(struct gce_request){"GET", path, .kind = "compute#region"},
                        on_region, call);
    } else {
        g_autofree char *filter = g_strdup_printf("name = \"%s\"", gce_call_type_name(call));
        gce_call_read_all(call, GCE_ALL_TYPES, filter, tell_type);
    }
}

static void ask_machine_type(struct gce_call *call)
{
    if (!gce_is_name(gce_call_type_name(call))) {
        gce_call_reject_pool(
            call, &(struct error){ERROR_INVALID, "neither the pool nor its template names a type"});
        return;
    }
    g_autofree char *path = g_strdup_printf("zones/%s/machineTypes/%s", call->request->pool->zone,
                                            gce_call_type_name(call));
    gce_client_send(call->client, &(struct gce_request){"GET", path, .kind = "compute#machineType"},
                    on_machine_type, call);
}

void gce_call_types(struct gce_call *call)
{
    struct error err;
    if (gce_pool_check(call->request->pool, &err) < 0)
        gce_call_reject_pool(call, &err);
    else
        gce_call_read_template(call, ask_machine_type);
}

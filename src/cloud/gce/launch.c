/* A request has three layers: the pool's settings, its `extra` over them, and then what is ours.
 * GCE replaces a template's lists whole, so any list that we change starts as the template's. */
#include "cloud/gce/launch.h"

#include "base/each.h"
#include "cloud/gce/descriptor.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"
#include "cloud/gce/labels.h"
#include "cloud/json_merge.h"
#include "cloud/user_data.h"

#define MAX_METADATA_VALUE_BYTES (256 << 10)
#define NAME_DIGEST_DIGITS 24
#define LABEL_KEY "^[\\p{Ll}\\p{Lo}][\\p{Ll}\\p{Lo}\\p{N}_-]{0,62}\\z"
#define LABEL_VALUE "^[\\p{Ll}\\p{Lo}\\p{N}_-]{0,63}\\z"
#define TEMPLATE_PATH \
    "^(projects/[a-z0-9][-a-z0-9.:]*/)?(global|regions/[-a-z0-9]+)/instanceTemplates/" \
    "[-a-z0-9]+\\z"

char *gce_template_path(const struct pool_config *pool)
{
    if (!pool->template)
        return NULL;
    if (gce_is_name(pool->template))
        return g_strconcat("global/instanceTemplates/", pool->template, NULL);
    const char *in_url = strstr(pool->template, "/projects/");
    const char *path = in_url ? in_url + 1 : pool->template;
    return g_regex_match_simple(TEMPLATE_PATH, path, 0, 0) ? g_strdup(path) : NULL;
}

int gce_pool_check(const struct pool_config *pool, struct error *err)
{
    g_autofree char *template = gce_template_path(pool);
    if (pool->template && !template)
        return error_set(err, ERROR_INVALID,
                         "template %s is neither the name nor the URL of an instance template",
                         pool->template);
    if (!gce_is_name(pool->zone) || !strchr(pool->zone, '-'))
        return error_set(err, ERROR_INVALID, "zone %s is not a name like us-central1-a",
                         pool->zone);
    EACH (const char, type, pool->types) {
        if (!gce_is_name(type))
            return error_set(err, ERROR_INVALID, "type %s is not a name like n2-standard-2", type);
    }
    EACH (const struct tag, tag, pool->tags) {
        if (!g_regex_match_simple(LABEL_KEY, tag->key, 0, 0) ||
            !g_regex_match_simple(LABEL_VALUE, tag->value, 0, 0))
            return error_set(
                err, ERROR_INVALID,
                "tag %s cannot be a label: its key and value may have up to 63 "
                "lower-case letters, digits, - and _, and the key starts with a letter",
                tag->key);
    }
    return 0;
}

GPtrArray *gce_launch_names(const struct cloud_request *request, struct error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, request->token, -1);
    g_assert(!request->names || (int)request->names->len == request->count);
    for (int i = 0; i < request->count; i++) {
        char *name = request->names
                         ? g_strdup(request->names->pdata[i])
                         : g_strdup_printf("freshet-%.*s-%d", NAME_DIGEST_DIGITS, digest, i + 1);
        g_ptr_array_add(names, name);
        if (!gce_is_name(name)) {
            error_set(err, ERROR_INVALID,
                      "no instance can be named %s: GCE takes up to 63 lower-case letters, digits "
                      "and dashes, starting with a letter; rename the node, or remove naming: node",
                      name);
            return NULL;
        }
    }
    return g_steal_pointer(&names);
}

/* Starts properties[key] as a copy of the template's list, and returns that. */
static json_t *inherit_list(json_t *properties, const json_t *template, const char *key)
{
    const json_t *list = json_object_get(template, key);
    json_object_set_new(properties, key, json_is_array(list) ? json_deep_copy(list) : json_array());
    return json_object_get(properties, key);
}

static json_t *boot_disk(json_t *disks)
{
    size_t i;
    json_t *disk;
    json_array_foreach (disks, i, disk) {
        if (json_is_true(json_object_get(disk, "boot")))
            return disk;
    }
    json_array_insert_new(disks, 0, json_pack("{sb sb}", "boot", true, "autoDelete", true));
    return json_array_get(disks, 0);
}

static void put_image(json_t *properties, const json_t *template, const char *image)
{
    json_t *disk = boot_disk(inherit_list(properties, template, "disks"));
    json_t *source = json_child(disk, "initializeParams");
    json_object_del(disk, "source");
    json_object_del(source, "sourceSnapshot");
    json_object_set_new(source, "sourceImage",
                        json_sprintf("%s%s", strchr(image, '/') ? "" : "global/images/", image));
}

static void put_network(json_t *properties, const json_t *template, const struct pool_config *pool)
{
    json_t *cards = inherit_list(properties, template, "networkInterfaces");
    if (json_array_size(cards) == 0)
        json_array_append_new(cards, json_pack("{ss}", "network", "global/networks/default"));
    if (pool->subnets->len == 0)
        return;
    const char *subnet = pool->subnets->pdata[0];
    int region_length = (int)(strrchr(pool->zone, '-') - pool->zone);
    json_t *first = json_array_get(cards, 0);
    json_object_del(first, "network"); /* The subnet implies it. */
    json_object_set_new(first, "subnetwork",
                        strchr(subnet, '/') ? json_string(subnet)
                                            : json_sprintf("regions/%.*s/subnetworks/%s",
                                                           region_length, pool->zone, subnet));
}

/* Starts properties.scheduling as the template's, and returns it. */
static json_t *scheduling_of(json_t *properties, json_t *template)
{
    if (!json_object_get(properties, "scheduling"))
        json_merge(json_child(properties, "scheduling"), json_object_get(template, "scheduling"));
    return json_child(properties, "scheduling");
}

static void put_scheduling(json_t *properties, json_t *template, const struct pool_config *pool)
{
    bool spot = pool->market == MARKET_SPOT;
    if (!spot && (template || pool->nodeset->gpus == 0))
        return;
    json_t *scheduling = scheduling_of(properties, template);
    /* Neither spot instances nor those with GPUs can migrate. */
    json_object_set_new(scheduling, "onHostMaintenance", json_string("TERMINATE"));
    if (!spot)
        return;
    json_object_set_new(scheduling, "provisioningModel", json_string("SPOT"));
    json_object_set_new(scheduling, "automaticRestart", json_false());
    json_object_set_new(scheduling, "preemptible", json_true());
}

static json_t *pool_properties(const struct pool_config *pool, json_t *template)
{
    json_t *properties = json_object();
    json_t *labels = json_child(properties, "labels");
    json_merge(labels, json_object_get(template, "labels"));
    EACH (const struct tag, tag, pool->tags)
        json_object_set_new(labels, tag->key, json_string(tag->value));
    if (pool->types->len > 0)
        json_object_set_new(properties, "machineType", json_string(pool->types->pdata[0]));
    if (pool->image)
        put_image(properties, template, pool->image);
    if (pool->subnets->len > 0 || !template)
        put_network(properties, template, pool);
    put_scheduling(properties, template, pool);
    if (pool->placement)
        json_object_set_new(properties, "resourcePolicies",
                            json_pack("[s]", gce_last_part(pool->placement)));
    return properties;
}

bool gce_reservation_binds(const json_t *reservation, const json_t *future)
{
    return gce_text_is(reservation, "deploymentType", "DENSE") ||
           gce_text_is(future, "deploymentType", "DENSE") ||
           gce_text_is(future, "reservationMode", "CALENDAR");
}

static void put_reservation(json_t *properties, const struct pool_config *pool, json_t *template,
                            json_t *reservation, const json_t *future)
{
    /* A future reservation is used by the name of the one that it has made. */
    const char *name = pool->reservation;
    json_t *value = future && reservation
                        ? json_sprintf("%.*s%s", (int)(gce_last_part(name) - name), name,
                                       gce_text(reservation, "name"))
                        : json_string(name);
    json_object_set_new(properties, "reservationAffinity",
                        json_pack("{ss ss s[o]}", "consumeReservationType", "SPECIFIC_RESERVATION",
                                  "key", "compute.googleapis.com/reservation-name", "values",
                                  value));
    if (gce_reservation_binds(reservation, future)) {
        json_t *scheduling = scheduling_of(properties, template);
        json_object_set_new(scheduling, "provisioningModel", json_string("RESERVATION_BOUND"));
        json_object_set_new(scheduling, "onHostMaintenance", json_string("TERMINATE"));
        json_object_set_new(scheduling, "instanceTerminationAction", json_string("DELETE"));
    }
    json_t *policies = json_array(), *policy;
    const char *key;
    json_object_foreach (json_object_get(reservation, "resourcePolicies"), key, policy) {
        if (json_is_string(policy))
            json_array_append_new(policies, json_string(gce_last_part(json_string_value(policy))));
    }
    if (json_array_size(policies) > 0)
        json_object_set(properties, "resourcePolicies", policies);
    json_decref(policies);
}

static json_t *startup_item(const struct config *config, const struct pool_config *pool,
                            struct error *err)
{
    g_autoptr(GString) text = user_data_read(config, pool, err);
    if (!text)
        return NULL;
    if (text->len > MAX_METADATA_VALUE_BYTES ||
        !g_utf8_validate(text->str, (gssize)text->len, NULL)) {
        error_set(err, ERROR_INVALID, "%s: GCE takes only text in UTF-8, up to 256 KiB",
                  pool->user_data ? pool->user_data : "the boot script");
        return NULL;
    }
    const char *key = g_str_has_prefix(text->str, "#cloud-config") ? "user-data" : "startup-script";
    return json_pack("{ss ss}", "key", key, "value", text->str);
}

/* The template's items, then ours, then those of `extra`; a later one replaces its namesake. */
static void put_metadata(json_t *properties, const json_t *template, json_t *ours)
{
    json_t *extra = gce_nested(properties, "metadata", "items");
    if (!ours && !json_object_get(properties, "metadata"))
        return;
    json_auto_t *all = json_array();
    json_array_extend(all, gce_nested(template, "metadata", "items"));
    json_array_append(all, ours);
    json_array_extend(all, extra);
    json_auto_t *by_key = json_object();
    size_t i;
    const char *key;
    json_t *item, *items = json_array();
    json_array_foreach (all, i, item)
        json_object_set(by_key, gce_text(item, "key"), item);
    json_object_foreach (by_key, key, item)
        json_array_append(items, item);
    json_object_set_new(json_child(properties, "metadata"), "items", items);
}

json_t *gce_pool_body(const struct config *config, const struct pool_config *pool, json_t *template,
                      json_t *reservation, const json_t *future, struct error *err)
{
    bool has_startup = pool->user_data || !pool->template;
    json_auto_t *startup = has_startup ? startup_item(config, pool, err) : NULL;
    if (has_startup && !startup)
        return NULL;
    json_t *properties = pool_properties(pool, template);
    if (pool->reservation)
        put_reservation(properties, pool, template, reservation, future);
    /* An instance that is placed by a policy cannot migrate. */
    if (json_object_get(properties, "resourcePolicies"))
        json_object_set_new(scheduling_of(properties, template), "onHostMaintenance",
                            json_string("TERMINATE"));
    json_t *body = json_pack("{so}", "instanceProperties", properties);
    json_merge(body, pool->extra);
    put_metadata(json_child(body, "instanceProperties"), template, startup);
    g_autofree char *path = gce_template_path(pool);
    if (path)
        json_object_set_new(
            body, "sourceInstanceTemplate",
            g_str_has_prefix(path, "projects/")
                ? json_string(path)
                : json_sprintf("projects/%s/%s", gce_cloud(pool->cloud)->project, path));
    return body;
}

void gce_body_add_launch(json_t *body, const struct cloud_request *request, const GPtrArray *names)
{
    json_t *labels = json_child(json_child(body, "instanceProperties"), "labels");
    gce_labels_put_tags(labels, &request->tags);
    gce_labels_put(labels, GCE_TOKEN_LABEL, request->token);
    json_object_set_new(body, "count", json_sprintf("%d", request->count));
    json_object_set_new(body, "minCount", json_sprintf("%d", MAX(1, request->minimum)));
    json_t *by_name = json_object();
    EACH (const char, name, names)
        json_object_set_new(by_name, name, json_object());
    json_object_set_new(body, "perInstanceProperties", by_name);
    json_object_del(body, "namePattern");
}

void gce_body_add_group(json_t *body, json_t *template, const char *name)
{
    json_t *properties = json_child(body, "instanceProperties");
    json_object_set_new(properties, "resourcePolicies", json_pack("[s]", name));
    json_object_set_new(scheduling_of(properties, template), "onHostMaintenance",
                        json_string("TERMINATE"));
}

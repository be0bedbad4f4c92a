/* A request has three layers: the pool's settings, its `extra` over them, and then our tags. */
#include "cloud/ec2/launch.h"

#include <string.h>

#include "base/each.h"
#include "base/units.h"
#include "cloud/ec2/descriptor.h"
#include "cloud/ec2/form.h"

#define MAX_FLEET_MINIMUM 1000
#define SPOT_ALLOCATION "price-capacity-optimized"

bool ec2_uses_fleet(const struct pool_config *pool)
{
    return ec2_pool(pool)->api == EC2_API_CREATE_FLEET && !pool->reservation;
}

const char *ec2_launch_action(const struct pool_config *pool)
{
    return ec2_uses_fleet(pool) ? "CreateFleet" : "RunInstances";
}

static const char *market_name(enum market market)
{
    return market == MARKET_SPOT             ? "spot"
           : market == MARKET_CAPACITY_BLOCK ? "capacity-block"
                                             : "on-demand";
}

static const char *item_or_null(const GPtrArray *array, guint index)
{
    return index < array->len ? array->pdata[index] : NULL;
}

static const char *subnet_at(const struct cloud_request *request, guint index)
{
    return request->zone ? request->zone : item_or_null(request->pool->subnets, index);
}

static guint subnet_count(const struct cloud_request *request)
{
    return request->zone ? 1 : MAX(request->pool->subnets->len, 1);
}

static const char *group_of(const struct cloud_request *request)
{
    return request->placement_group ? request->placement_group : request->pool->placement;
}

static char *spot_price(const struct pool_config *pool)
{
    bool capped = pool->market == MARKET_SPOT && pool->max_price_micros != PRICE_UNSET;
    return capped ? units_format_money(pool->max_price_micros) : NULL;
}

const char *ec2_template_key(const char *template)
{
    bool is_id = g_regex_match_simple("^lt-[0-9a-f]{8,17}\\z", template, 0, 0);
    return is_id ? "LaunchTemplateId" : "LaunchTemplateName";
}

static json_t *template_json(const char *template, const char *user_data)
{
    if (!template)
        return NULL;
    return json_pack("{ss ss ss*}", ec2_template_key(template), template, "Version", "$Latest",
                     "LaunchTemplateSpecificationUserData", user_data);
}

static json_t *fleet_overrides(const struct cloud_request *request)
{
    const struct pool_config *pool = request->pool;
    bool ranked = ec2_pool(pool)->allocation && strstr(ec2_pool(pool)->allocation, "prioritized");
    g_autofree char *price = spot_price(pool);
    json_t *overrides = json_array();
    for (guint type = 0; type < MAX(pool->types->len, 1); type++) {
        for (guint subnet = 0; subnet < subnet_count(request); subnet++) {
            json_t *priority = ranked ? json_integer(json_array_size(overrides)) : NULL;
            json_array_append_new(overrides,
                                  json_pack("{ss* ss* ss* ss* so* s{ss*}}", "InstanceType",
                                            item_or_null(pool->types, type), "SubnetId",
                                            subnet_at(request, subnet), "ImageId", pool->image,
                                            "MaxPrice", price, "Priority", priority, "Placement",
                                            "GroupName", group_of(request)));
        }
    }
    return overrides;
}

/* EC2 takes a minimum only with a single type or a single zone. Keeping to one zone is better than
 * launching part of a job. */
static json_t *fleet_options(const struct cloud_request *request)
{
    const struct pool_config *pool = request->pool;
    bool spot = pool->market == MARKET_SPOT;
    bool one_type = pool->types->len <= 1;
    bool one_zone =
        request->one_zone || subnet_count(request) == 1 || (!one_type && request->minimum > 1);
    json_t *minimum =
        one_type || one_zone ? json_integer(CLAMP(request->minimum, 1, MAX_FLEET_MINIMUM)) : NULL;
    const char *allocation =
        ec2_pool(pool)->allocation || !spot ? ec2_pool(pool)->allocation : SPOT_ALLOCATION;
    return json_pack("{sb sb so* ss* s{ss*}}", "SingleInstanceType", one_type,
                     "SingleAvailabilityZone", one_zone, "MinTargetCapacity", minimum,
                     "AllocationStrategy", allocation, "CapacityReservationOptions",
                     "UsageStrategy", spot ? NULL : "use-capacity-reservations-first");
}

static json_t *fleet_parameters(const struct cloud_request *request, const char *user_data)
{
    const struct pool_config *pool = request->pool;
    return json_pack("{ss ss s{si ss} so s[{so so}]}", "Type", "instant", "ClientToken",
                     request->token, "TargetCapacitySpecification", "TotalTargetCapacity",
                     request->count, "DefaultTargetCapacityType", market_name(pool->market),
                     pool->market == MARKET_SPOT ? "SpotOptions" : "OnDemandOptions",
                     fleet_options(request), "LaunchTemplateConfigs", "LaunchTemplateSpecification",
                     template_json(pool->template, user_data), "Overrides",
                     fleet_overrides(request));
}

static json_t *market_options(const struct pool_config *pool)
{
    if (pool->market == MARKET_ON_DEMAND)
        return NULL;
    g_autofree char *price = spot_price(pool);
    return json_pack("{ss s{ss*}}", "MarketType", market_name(pool->market), "SpotOptions",
                     "MaxPrice", price);
}

static json_t *reservation_target(const char *reservation)
{
    bool is_group = reservation && g_str_has_prefix(reservation, "arn:");
    return json_pack("{s{ss*}}", "CapacityReservationTarget",
                     is_group ? "CapacityReservationResourceGroupArn" : "CapacityReservationId",
                     reservation);
}

/* EC2 refuses a subnet beside network interfaces: it has to be given in each of them. */
static void put_subnet(json_t *parameters, const struct cloud_request *request)
{
    json_t *subnet = json_pack("{ss*}", "SubnetId", subnet_at(request, 0));
    size_t count = json_array_size(json_object_get(request->pool->extra, "NetworkInterfaces"));
    json_t *interfaces = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(interfaces, subnet);
    json_object_set_new(parameters, "NetworkInterfaces", interfaces);
    if (count == 0)
        json_object_update(parameters, subnet);
    json_decref(subnet);
}

static json_t *run_parameters(const struct cloud_request *request, const char *user_data)
{
    const struct pool_config *pool = request->pool;
    json_t *parameters =
        json_pack("{ss si si so* ss* ss* ss* s{ss*} so* so}", "ClientToken", request->token,
                  "MinCount", MAX(request->minimum, 1), "MaxCount", request->count,
                  "LaunchTemplate", template_json(pool->template, NULL), "ImageId", pool->image,
                  "InstanceType", item_or_null(pool->types, 0), "UserData", user_data, "Placement",
                  "GroupName", group_of(request), "InstanceMarketOptions", market_options(pool),
                  "CapacityReservationSpecification", reservation_target(pool->reservation));
    put_subnet(parameters, request);
    return parameters;
}

/* Whether a flat name decides how many instances start, or how we know them again. */
static bool is_ours(const char *name)
{
    return g_regex_match_simple(
        "^(Action|Version|Type|DryRun|ClientToken|MinCount|MaxCount)$|^TagSpecification|"
        "^TargetCapacitySpecification|\\.(MinTargetCapacity|WeightedCapacity|Single\\w+)$",
        name, G_REGEX_CASELESS, 0);
}

static void add_parameters(GString *form, json_t *parameters, json_t *extra)
{
    json_t *flat = ec2_form_flatten(parameters);
    json_t *flat_extra = extra ? ec2_form_flatten(extra) : NULL;
    const char *name;
    json_t *value;
    json_object_foreach (flat_extra, name, value) {
        if (!is_ours(name))
            json_object_set(flat, name, value);
    }
    json_object_foreach (flat, name, value)
        ec2_form_add(form, name, json_string_value(value));
    json_decref(flat_extra);
    json_decref(flat);
}

void ec2_put_tags(json_t *into, const struct cloud_tags *tags)
{
    json_object_update_new(into, cloud_tags_json(tags));
}

static json_t *tags_of(json_t *by_resource, const char *resource)
{
    if (!json_object_get(by_resource, resource))
        json_object_set_new(by_resource, resource, json_object());
    return json_object_get(by_resource, resource);
}

static int put_extra_tags(json_t *by_resource, json_t *extra, struct error *err)
{
    size_t i, j;
    json_t *specification, *tag;
    json_array_foreach (json_object_get(extra, "TagSpecifications"), i, specification) {
        const char *resource = json_string_value(json_object_get(specification, "ResourceType"));
        json_array_foreach (json_object_get(specification, "Tags"), j, tag) {
            const char *key, *value = "";
            if (!resource || json_unpack(tag, "{ss s?s}", "Key", &key, "Value", &value) < 0)
                return error_set(err, ERROR_INVALID,
                                 "extra.TagSpecifications needs a ResourceType, and Tags whose Key "
                                 "and Value are text");
            json_object_set_new(tags_of(by_resource, resource), key, json_string(value));
        }
    }
    return 0;
}

static int add_tags(GString *form, const struct cloud_request *request, struct error *err)
{
    json_t *by_resource = json_object();
    json_t *tags = tags_of(by_resource, "instance");
    EACH (const struct tag, tag, request->pool->tags)
        json_object_set_new(tags, tag->key, json_string(tag->value));
    int result = put_extra_tags(by_resource, request->pool->extra, err);
    ec2_put_tags(tags, &request->tags);
    int number = 0;
    const char *resource;
    json_object_foreach (by_resource, resource, tags) {
        if (json_object_size(tags) == 0)
            continue;
        g_autofree char *type = g_strdup_printf("TagSpecification.%d.ResourceType", ++number);
        g_autofree char *list = g_strdup_printf("TagSpecification.%d.Tag", number);
        ec2_form_add(form, type, resource);
        ec2_form_add_tags(form, list, tags);
    }
    json_decref(by_resource);
    return result;
}

GString *ec2_launch_form(const struct cloud_request *request, const char *user_data,
                         struct error *err)
{
    const struct pool_config *pool = request->pool;
    bool fleet = ec2_uses_fleet(pool);
    g_autoptr(GString) form = ec2_form_new(ec2_launch_action(pool));
    json_t *parameters =
        fleet ? fleet_parameters(request, user_data) : run_parameters(request, user_data);
    g_assert(parameters);
    add_parameters(form, parameters, pool->extra);
    json_decref(parameters);
    return add_tags(form, request, err) < 0 ? NULL : g_steal_pointer(&form);
}

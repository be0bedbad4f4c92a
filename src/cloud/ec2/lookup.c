#include "cloud/ec2/lookup.h"

#include "base/each.h"
#include "cloud/ec2/form.h"
#include "cloud/ec2/launch.h"

#define MAX_TYPES_AT_ONCE 100

static void lookup_free(void *data)
{
    struct ec2_lookup *lookup = data;
    ec2_record_free(lookup->template);
    g_ptr_array_unref(lookup->types);
    g_ptr_array_unref(lookup->subnets);
    g_hash_table_unref(lookup->zones);
    g_ptr_array_unref(lookup->records);
    g_free(lookup);
}

void ec2_lookup_take(struct ec2_call *call, struct ec2_response *response)
{
    struct ec2_lookup *lookup = call->state;
    EACH (struct ec2_record, record, response->records)
        g_ptr_array_add(lookup->records, record);
    g_free(g_ptr_array_steal(response->records, NULL));
}

static void on_template(struct ec2_call *call, const struct cloud_error *error)
{
    /* A fleet may still launch, choosing types by the template's InstanceRequirements. */
    static const struct cloud_error no_type = {
        CAUSE_BAD_CONFIG, .code = CODE_UNSUPPORTED,
        .message = "neither the pool nor its template names a type"};
    struct ec2_lookup *lookup = call->state;
    if (lookup->records->len > 0) {
        ec2_record_free(lookup->template);
        lookup->template = g_ptr_array_steal_index(lookup->records, 0);
        g_ptr_array_set_size(lookup->records, 0);
    }
    char **facts = lookup->template->facts;
    if (lookup->types->len == 0 && facts[FACT_TYPE])
        g_ptr_array_add(lookup->types, facts[FACT_TYPE]);
    if (lookup->subnets->len == 0 && facts[FACT_SUBNET])
        g_ptr_array_add(lookup->subnets, facts[FACT_SUBNET]);
    if (lookup->types->len == 0 && call->request->op != CLOUD_RESERVATION)
        ec2_call_end(call, error ? error : &no_type);
    else
        lookup->then(call, error);
}

void ec2_lookup_begin(struct ec2_call *call, bool wants_template, ec2_outcome_fn then)
{
    const struct pool_config *pool = call->request->pool;
    struct ec2_lookup *lookup = call->state = g_new(struct ec2_lookup, 1);
    call->free_state = lookup_free;
    *lookup = (struct ec2_lookup){
        .template = g_new0(struct ec2_record, 1),
        .types = g_ptr_array_new(),
        .subnets = g_ptr_array_new(),
        .zones = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .records = g_ptr_array_new_with_free_func((GDestroyNotify)ec2_record_free),
        .then = then,
    };
    g_ptr_array_extend(lookup->types, pool->types, NULL, NULL);
    g_ptr_array_extend(lookup->subnets, pool->subnets, NULL, NULL);
    const char *extra_type = json_string_value(json_object_get(pool->extra, "InstanceType"));
    if (pool->types->len == 0 && extra_type)
        g_ptr_array_add(lookup->types, (char *)extra_type);
    if (!pool->template || (!wants_template && lookup->types->len > 0)) {
        on_template(call, NULL);
        return;
    }
    GString *form = ec2_form_new("DescribeLaunchTemplateVersions");
    ec2_form_add(form, ec2_template_key(pool->template), pool->template);
    ec2_form_add(form, "LaunchTemplateVersion.1", "$Latest");
    ec2_call_pages(call, "DescribeLaunchTemplateVersions", form, ec2_lookup_take, on_template);
}

static void take_zones(struct ec2_call *call, struct ec2_response *response)
{
    struct ec2_lookup *lookup = call->state;
    EACH (const struct ec2_record, subnet, response->records) {
        if (subnet->facts[FACT_SUBNET] && subnet->facts[FACT_ZONE])
            g_hash_table_insert(lookup->zones, g_strdup(subnet->facts[FACT_SUBNET]),
                                g_strdup(subnet->facts[FACT_ZONE]));
    }
}

void ec2_lookup_zones(struct ec2_call *call, ec2_outcome_fn then)
{
    const struct ec2_lookup *lookup = call->state;
    if (lookup->subnets->len == 0) {
        then(call, NULL);
        return;
    }
    GString *form = ec2_form_new("DescribeSubnets");
    ec2_form_add_list(form, "SubnetId", lookup->subnets);
    ec2_call_pages(call, "DescribeSubnets", form, take_zones, then);
}

static void describe_more_types(struct ec2_call *call, const struct cloud_error *error)
{
    struct ec2_lookup *lookup = call->state;
    guint count = MIN(lookup->types->len - lookup->next, MAX_TYPES_AT_ONCE);
    if (error || count == 0) {
        lookup->next = 0;
        lookup->then(call, error);
        return;
    }
    GString *form = ec2_form_new("DescribeInstanceTypes");
    ec2_form_add_list(form, "InstanceType",
                      &(GPtrArray){lookup->types->pdata + lookup->next, count});
    lookup->next += count;
    ec2_call_pages(call, "DescribeInstanceTypes", form, ec2_lookup_take, describe_more_types);
}

void ec2_lookup_types(struct ec2_call *call, ec2_outcome_fn then)
{
    ((struct ec2_lookup *)call->state)->then = then;
    describe_more_types(call, NULL);
}

const struct ec2_record *ec2_lookup_record(const struct ec2_lookup *lookup, const char *type)
{
    EACH (const struct ec2_record, record, lookup->records) {
        if (g_strcmp0(record->facts[FACT_TYPE], type) == 0)
            return record;
    }
    return NULL;
}

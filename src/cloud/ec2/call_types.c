/* A pool's types with the CPUs that its template leaves them, and the zones that offer them. */
#include "base/each.h"
#include "cloud/ec2/form.h"
#include "cloud/ec2/lookup.h"

#define MAX_FILTER_VALUES 200

static void note_unknown(struct ec2_call *call, const char *what, const struct cloud_error *error)
{
    g_autofree char *message = g_strdup_printf("%s could not be read: %s", what, error->message);
    cloud_reply_fail(call->reply, CAUSE_OTHER, error->code, message);
}

static void find_unoffered(struct ec2_call *call, const struct cloud_error *error)
{
    const struct ec2_lookup *lookup = call->state;
    struct cloud_reply *reply = call->reply;
    if (error)
        note_unknown(call, "the subnets' zones", error);
    EACH (const struct instance_type, type, reply->types) {
        EACH (const char, subnet, lookup->subnets) {
            const char *zone = g_hash_table_lookup(lookup->zones, subnet);
            if (!zone || g_ptr_array_find_with_equal_func(type->zones, zone, g_str_equal, NULL))
                continue;
            g_autofree char *place = g_strdup_printf("%s (%s)", zone, subnet);
            cloud_reply_add_unoffered(reply, type->name, place);
        }
    }
    reply->none_offered = reply->unoffered->len > 0 &&
                          reply->unoffered->len == reply->types->len * lookup->subnets->len;
    ec2_call_finish(call);
}

static void take_offerings(struct ec2_call *call, struct ec2_response *response)
{
    EACH (const struct ec2_record, offering, response->records) {
        EACH (struct instance_type, type, call->reply->types) {
            if (g_strcmp0(offering->facts[FACT_TYPE], type->name) == 0)
                instance_type_add_zone(type, offering->facts[FACT_ZONE]);
        }
    }
}

static void on_offerings(struct ec2_call *call, const struct cloud_error *error)
{
    if (!error) {
        ec2_lookup_zones(call, find_unoffered);
        return;
    }
    note_unknown(call, "the zones that offer each type", error);
    ec2_call_finish(call);
}

static void ask_offerings(struct ec2_call *call)
{
    const struct ec2_lookup *lookup = call->state;
    GString *form = ec2_form_new("DescribeInstanceTypeOfferings");
    ec2_form_add(form, "LocationType", "availability-zone");
    if (lookup->types->len <= MAX_FILTER_VALUES) {
        ec2_form_add(form, "Filter.1.Name", "instance-type");
        ec2_form_add_list(form, "Filter.1.Value", lookup->types);
    }
    ec2_form_add(form, "MaxResults", "1000");
    ec2_call_pages(call, "DescribeInstanceTypeOfferings", form, take_offerings, on_offerings);
}

/* That of `extra`, else the template's, else 0. */
static int cpu_option(const struct ec2_call *call, const char *key, enum ec2_fact fact)
{
    const json_t *given =
        json_object_get(json_object_get(call->request->pool->extra, "CpuOptions"), key);
    return json_is_integer(given)
               ? (int)CLAMP(json_integer_value(given), 0, G_MAXINT)
               : ec2_record_count(((struct ec2_lookup *)call->state)->template, fact);
}

static struct instance_type *type_from(const struct ec2_call *call, const struct ec2_record *record)
{
    struct instance_type *type = instance_type_new(record->facts[FACT_TYPE]);
    int vcpus = ec2_record_count(record, FACT_VCPUS);
    int usual_threads = ec2_record_count(record, FACT_THREADS);
    int cores = cpu_option(call, "CoreCount", FACT_CORES);
    int threads = cpu_option(call, "ThreadsPerCore", FACT_THREADS);
    type->threads_per_core = threads ? threads : usual_threads;
    type->cpus = (int)MIN(vcpus, (int64_t)(cores ? cores : vcpus / MAX(usual_threads, 1)) *
                                     MAX(type->threads_per_core, 1));
    type->altered = type->cpus != vcpus || type->threads_per_core != usual_threads;
    type->memory_mib = ec2_record_count(record, FACT_MEMORY);
    /* A part of a GPU has a count of 0, and shows as one device. */
    type->gpus = ec2_record_count(record, FACT_GPUS);
    if (type->gpus == 0)
        type->gpus = ec2_record_count(record, FACT_LOGICAL_GPUS);
    instance_type_set_gpu_type(type, record->facts[FACT_GPU_NAME]);
    return type;
}

static void on_types(struct ec2_call *call, const struct cloud_error *error)
{
    const struct ec2_lookup *lookup = call->state;
    bool sound = !error;
    EACH (const char, name, lookup->types) {
        const struct ec2_record *record = ec2_lookup_record(lookup, name);
        sound = sound && (!record || cloud_reply_add_type(call->reply, type_from(call, record)));
    }
    if (sound)
        ask_offerings(call);
    else
        ec2_call_end(call, error);
}

/* A template that cannot be had for a lasting reason is taken to leave the CPUs alone. */
static void with_template(struct ec2_call *call, const struct cloud_error *error)
{
    if (error && error->cause != CAUSE_AUTH && error->cause != CAUSE_BAD_CONFIG) {
        ec2_call_end(call, error);
        return;
    }
    if (error)
        note_unknown(call, "the template's CPU options", error);
    ec2_lookup_types(call, on_types);
}

void ec2_call_types(struct ec2_call *call)
{
    ec2_lookup_begin(call, true, with_template);
}

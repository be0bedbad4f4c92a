#include "config/clouds.h"

#include <string.h>

#include "base/clock.h"
#include "base/each.h"

#define DEFAULT_MAX_BATCH 500
#define DEFAULT_SCRIPT_TIMEOUT_MS MINUTE_MS
#define MAX_CLOUDS 1000
#define MAX_POOLS 100 /* of one nodeset */
#define MAX_DEFAULT_NAME_BYTES 120

#define EC2 (1U << PROVIDER_EC2)
#define LOCAL (1U << PROVIDER_LOCAL)
#define GCE (1U << PROVIDER_GCE)
#define OCI (1U << PROVIDER_OCI)
#define SCRIPT (1U << PROVIDER_SCRIPT)
#define REMOTE (EC2 | GCE | OCI)
#define CLOUD(member) offsetof(struct cloud_config, member)
#define POOL(member) offsetof(struct pool_config, member)

static const char *const providers[] = {"ec2", "local", "gce", "oci", "script", NULL};
static const char *const namings[] = {"opaque", "node", NULL};
static const char *const markets[] = {"on-demand", "spot", "capacity-block", NULL};
static const char *const ec2_apis[] = {"create-fleet", "run-instances", NULL};

static const struct field cloud_fields[] = {
    {"provider", read_choice, CLOUD(provider), .required = true, .choices = providers},
    {"max_batch", read_count, CLOUD(max_batch), .positive = true},
    {"region", read_name, CLOUD(region), .required = true, .providers = EC2 | OCI},
    {"project", read_text, CLOUD(project), .required = true, .providers = GCE},
    {"compartment", read_text, CLOUD(compartment), .required = true, .providers = OCI},
    {"program", read_path, CLOUD(program), .required = true, .providers = SCRIPT},
    {"timeout", read_duration, CLOUD(timeout_ms), .positive = true, .providers = SCRIPT},
    {"credentials", read_path, CLOUD(credentials), .providers = REMOTE | SCRIPT},
    {"profile", read_text, CLOUD(profile), .providers = EC2 | OCI | SCRIPT},
    {"endpoint", read_url, CLOUD(endpoint), .providers = REMOTE | SCRIPT},
    {"metadata_endpoint", read_url, CLOUD(metadata_endpoint), .providers = REMOTE},
    {"dynamodb_table", read_text, CLOUD(dynamodb_table), .providers = EC2},
    {"hosted_zone", read_text, CLOUD(hosted_zone), .providers = EC2},
    {"dns_domain", read_text, CLOUD(dns_domain), .providers = EC2},
    {NULL},
};

static const struct field pool_fields[] = {
    {"cloud", read_later, .required = true},
    {"name", read_name, POOL(name)},
    {"type", read_words, POOL(types)},
    {"subnet", read_words, POOL(subnets)},
    {"market", read_choice, POOL(market), .choices = markets},
    {"price", read_money, POOL(price_micros)},
    {"after", read_duration, POOL(after_ms)},
    {"tags", read_tags, POOL(tags)},
    {"template", read_text, POOL(template), .providers = REMOTE | SCRIPT},
    {"image", read_text, POOL(image), .providers = REMOTE | SCRIPT},
    {"zone", read_text, POOL(zone), .providers = GCE | OCI | SCRIPT},
    {"reservation", read_text, POOL(reservation), .providers = REMOTE | SCRIPT},
    {"placement", read_text, POOL(placement), .providers = REMOTE | SCRIPT},
    {"allocation", read_name, POOL(allocation), .providers = EC2},
    {"api", read_choice, POOL(api), .providers = EC2, .choices = ec2_apis},
    {"max_price", read_money, POOL(max_price_micros), .positive = true, .providers = EC2 | SCRIPT},
    {"user_data", read_path, POOL(user_data), .providers = REMOTE | SCRIPT},
    {"extra", read_json, POOL(extra), .providers = REMOTE | SCRIPT},
    {"ocpus", read_count, POOL(ocpus), .positive = true, .providers = OCI},
    {"shape_memory", read_size, POOL(shape_memory_mib), .positive = true, .providers = OCI},
    {"naming", read_choice, POOL(naming), .providers = GCE | OCI | SCRIPT, .choices = namings},
    {"capacity", read_count, POOL(capacity), .providers = LOCAL},
    {NULL},
};

void cloud_config_free(void *data)
{
    struct cloud_config *cloud = data;
    g_free(cloud->name);
    g_free(cloud->region);
    g_free(cloud->project);
    g_free(cloud->compartment);
    g_free(cloud->program);
    g_free(cloud->dynamodb_table);
    g_free(cloud->hosted_zone);
    g_free(cloud->dns_domain);
    g_free(cloud->credentials);
    g_free(cloud->profile);
    g_free(cloud->endpoint);
    g_free(cloud->metadata_endpoint);
    g_free(cloud);
}

static void tag_free(void *data)
{
    struct tag *tag = data;
    g_free(tag->key);
    g_free(tag->value);
    g_free(tag);
}

void pool_config_free(void *data)
{
    struct pool_config *pool = data;
    g_free(pool->name);
    g_free(pool->template);
    g_free(pool->image);
    g_ptr_array_unref(pool->types);
    g_ptr_array_unref(pool->subnets);
    g_free(pool->zone);
    g_free(pool->reservation);
    g_free(pool->placement);
    g_free(pool->allocation);
    g_ptr_array_unref(pool->tags);
    g_free(pool->user_data);
    json_decref(pool->extra);
    g_free(pool);
}

/* ANY_PROVIDER if it is missing or wrong, so that one mistake is reported once. */
static int find_provider(const struct tree *section)
{
    const struct tree *value = tree_find(section, "provider");
    for (int i = 0; value && providers[i]; i++)
        if (g_strcmp0(value->text, providers[i]) == 0)
            return i;
    return ANY_PROVIDER;
}

void clouds_read(struct reader *reader, const struct tree *section)
{
    if (!fields_is_section(reader, section))
        return;
    if (section->children->len > MAX_CLOUDS) {
        problems_error(reader->problems, section->line, "more than %d clouds", MAX_CLOUDS);
        return;
    }
    EACH (const struct tree, entry, section->children) {
        struct cloud_config *cloud = g_new0(struct cloud_config, 1);
        cloud->name = g_strdup(entry->key);
        cloud->line = entry->line;
        cloud->provider = (enum provider_kind)find_provider(entry);
        cloud->timeout_ms = DEFAULT_SCRIPT_TIMEOUT_MS;
        cloud->max_batch = DEFAULT_MAX_BATCH;
        g_ptr_array_add(reader->config->clouds, cloud);
        fields_check_name(reader, entry->line, "cloud", entry->key);
        fields_read(reader, cloud_fields, entry, (int)cloud->provider, cloud);
        if (!tree_find(entry, "hosted_zone") != !tree_find(entry, "dns_domain"))
            problems_error(
                reader->problems, entry->line,
                "hosted_zone and dns_domain go together; add the other, or remove this one");
    }
}

static const struct cloud_config *find_cloud(struct reader *reader, const struct tree *pool)
{
    const struct tree *value = tree_find(pool, "cloud");
    if (!value || !fields_scalar(reader, value))
        return NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (const struct cloud_config, cloud, reader->config->clouds) {
        if (strcmp(cloud->name, value->text) == 0)
            return cloud;
        g_ptr_array_add(names, cloud->name);
    }
    bool is_shown = reader->problems->error_count < PROBLEMS_MAX;
    g_autofree char *cure = is_shown ? problems_suggest(value->text, names) : g_strdup("");
    problems_error(reader->problems, value->line, "unknown cloud \"%.80s\"; %s", value->text, cure);
    return NULL;
}

static void check_pool(struct reader *reader, const struct pool_config *pool)
{
    bool is_fleet = pool->api == EC2_API_CREATE_FLEET;
    const struct {
        unsigned providers;
        bool broken;
        const char *message;
    } rules[] = {
        {EC2, !pool->template && (!pool->image || pool->types->len == 0),
         "an EC2 pool needs a template, or else an image and a type"},
        {EC2, is_fleet && !pool->template && pool->image,
         "create-fleet needs a template; add one, or set api: run-instances"},
        {EC2, !is_fleet && (pool->types->len > 1 || pool->subnets->len > 1),
         "run-instances takes one type and one subnet; use several pools, or create-fleet"},
        {EC2, is_fleet && pool->reservation && (pool->types->len > 1 || pool->subnets->len > 1),
         "a reservation is for one type in one subnet; give it a pool of its own"},
        {EC2, !is_fleet && pool->allocation, "allocation needs api: create-fleet and a template"},
        {REMOTE, pool->market == MARKET_SPOT && pool->reservation,
         "spot instances cannot use a reservation; remove market or reservation"},
        {EC2, pool->market != MARKET_SPOT && pool->max_price_micros != PRICE_UNSET,
         "max_price only limits spot instances; remove it, or set market: spot"},
        {EC2, pool->market == MARKET_CAPACITY_BLOCK && !pool->reservation && !pool->template,
         "a capacity block needs its reservation; add it"},
        {SCRIPT, pool->naming == NAMING_NODE && pool->subnets->len > 1,
         "naming: node takes one subnet in a pool; use several pools"},
        {GCE | OCI, !pool->zone, "this pool needs a zone; add it"},
        {GCE | OCI, pool->types->len > 1 || pool->subnets->len > 1,
         "this cloud takes one type and one subnet in a pool; use several pools"},
        {GCE | OCI, pool->market == MARKET_CAPACITY_BLOCK,
         "capacity blocks are EC2's; remove market, and name a reservation"},
        {GCE, !pool->template && (!pool->image || pool->types->len == 0),
         "a GCE pool needs a template, or else an image and a type"},
        {OCI, !pool->template && (!pool->image || pool->types->len == 0 || pool->subnets->len == 0),
         "an OCI pool needs an image, a type and a subnet, or else a template"},
        {OCI, pool->shape_memory_mib && !pool->ocpus, "shape_memory needs ocpus; add it"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (rules[i].broken && (rules[i].providers & (1U << pool->cloud->provider)))
            problems_error(reader->problems, pool->line, "%s", rules[i].message);
}

static struct pool_config *read_pool(struct reader *reader, const struct tree *entry)
{
    struct pool_config *pool = g_new(struct pool_config, 1);
    *pool = (struct pool_config){
        .line = entry->line,
        .cloud = find_cloud(reader, entry),
        .types = g_ptr_array_new_with_free_func(g_free),
        .subnets = g_ptr_array_new_with_free_func(g_free),
        .api = tree_find(entry, "template") ? EC2_API_CREATE_FLEET : EC2_API_RUN_INSTANCES,
        .price_micros = PRICE_UNSET,
        .max_price_micros = PRICE_UNSET,
        .tags = g_ptr_array_new_with_free_func(tag_free),
        .capacity = -1,
    };
    int provider = pool->cloud ? (int)pool->cloud->provider : ANY_PROVIDER;
    int errors_before = reader->problems->error_count;
    fields_read(reader, pool_fields, entry, provider, pool);
    if (provider != ANY_PROVIDER && reader->problems->error_count == errors_before)
        check_pool(reader, pool);
    const struct budget_config *budget = &reader->config->budget;
    if ((budget->per_hour_micros != PRICE_UNSET || budget->per_month_micros != PRICE_UNSET) &&
        !tree_find(entry, "price"))
        problems_error(
            reader->problems, entry->line,
            "with a budget, every pool needs a price; add its price for one instance-hour");
    return pool;
}

static const struct pool_config *find_pool(const struct nodeset_config *nodeset, const char *name)
{
    EACH (const struct pool_config, pool, nodeset->pools)
        if (g_strcmp0(pool->name, name) == 0)
            return pool;
    return NULL;
}

/* Such as aws-g5.12xlarge-subnet-a-spot, with a number if that is taken. */
static char *default_pool_name(const struct pool_config *pool)
{
    GString *name = g_string_new(pool->cloud->name);
    if (pool->types->len > 0)
        g_string_append_printf(name, "-%s", (char *)pool->types->pdata[0]);
    if (pool->zone || pool->subnets->len > 0)
        g_string_append_printf(name, "-%s",
                               pool->zone ? pool->zone : (char *)pool->subnets->pdata[0]);
    g_strdelimit(name->str, ":", '-');
    g_string_truncate(name, MAX_DEFAULT_NAME_BYTES);
    g_string_append_printf(name, "-%s", markets[pool->market]);
    size_t length = name->len;
    for (int number = 2; find_pool(pool->nodeset, name->str); number++)
        g_string_append_printf(g_string_truncate(name, length), "-%d", number);
    return g_string_free(name, FALSE);
}

void pools_read(struct reader *reader, const struct tree *list, struct nodeset_config *nodeset)
{
    if (list->kind != TREE_LIST || list->children->len == 0 || list->children->len > MAX_POOLS) {
        problems_error(reader->problems, list->line,
                       "pools must be a list of 1 to %d pools, each like `- {cloud: NAME}`",
                       MAX_POOLS);
        return;
    }
    EACH (const struct tree, entry, list->children) {
        struct pool_config *pool = read_pool(reader, entry);
        const struct pool_config *namesake = pool->name ? find_pool(nodeset, pool->name) : NULL;
        if (namesake)
            problems_error(reader->problems, pool->line,
                           "the pool on line %d is also named %s; rename one", namesake->line,
                           pool->name);
        if (nodeset->pools->len == 0 && pool->after_ms > 0)
            problems_warning(reader->problems, pool->line,
                             "after does nothing in a nodeset's first pool; remove it");
        pool->nodeset = nodeset;
        g_ptr_array_add(nodeset->pools, pool);
    }
    EACH (struct pool_config, pool, nodeset->pools)
        if (!pool->name && pool->cloud)
            pool->name = default_pool_name(pool);
}

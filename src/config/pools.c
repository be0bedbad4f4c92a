/* An entry of `pools` is read with its cloud's pool_defaults, once for each of its markets. */
#include "config/pools.h"

#include <string.h>

#include "base/each.h"
#include "config/descriptor.h"

#define MAX_POOLS 100 /* of one nodeset */
#define MAX_DEFAULT_NAME_BYTES 120

const char *const market_names[] = {"on-demand", "spot", "capacity-block", NULL};

/* All but the first two may be in pool_defaults. */
static const struct field pool_fields[] = {
    {"cloud", read_later, .required = true},
    POOL_KEY("name", read_name, name),
    POOL_KEY("type", read_words, types),
    POOL_KEY("subnet", read_words, subnets),
    POOL_KEY("market", read_choice, market, .choices = market_names),
    POOL_KEY("price", read_money, price_micros),
    POOL_KEY("after", read_duration, after_ms),
    POOL_KEY("tags", read_tags, tags),
    {NULL},
};
static const struct field *const default_fields = pool_fields + 2;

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
    g_ptr_array_unref(pool->tags);
    g_free(pool->user_data);
    json_decref(pool->extra);
    g_ptr_array_unref(pool->saved_types);
    if (pool->own)
        fields_free_own(pool->cloud->provider->pool_fields, pool->own);
    g_free(pool);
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

static bool is_any_providers(const char *key)
{
    for (const struct provider_descriptor *const *each = provider_descriptors; *each; each++) {
        if (fields_find((*each)->pool_fields, key))
            return true;
    }
    return false;
}

static struct pool_config *read_keys(struct reader *reader, const struct field *fields,
                                     const struct tree *entry, const struct cloud_config *cloud)
{
    const struct provider_descriptor *provider = cloud ? cloud->provider : NULL;
    struct pool_config *pool = g_new(struct pool_config, 1);
    *pool = (struct pool_config){
        .line = entry->line,
        .cloud = cloud,
        .types = g_ptr_array_new_with_free_func(g_free),
        .subnets = g_ptr_array_new_with_free_func(g_free),
        .price_micros = PRICE_UNSET,
        .max_price_micros = PRICE_UNSET,
        .tags = g_ptr_array_new_with_free_func(tag_free),
        .capacity = -1,
        .price_given = tree_find(entry, "price"),
        .saved_types = g_ptr_array_new(),
        .own = provider ? g_malloc0(provider->pool_size) : NULL,
    };
    struct provider_keys more = {provider ? provider->pool_fields : NULL, pool->own,
                                 is_any_providers};
    fields_read_with(reader, fields, &more, entry, pool);
    return pool;
}

/* The markets that the value names, each as a value of its own. It borrows from `value`. */
static GArray *read_markets(struct reader *reader, const struct tree *value)
{
    GArray *markets = g_array_new(FALSE, FALSE, sizeof(struct tree));
    if (!value)
        return markets;
    if (value->kind != TREE_LIST) {
        g_array_append_vals(markets, value, 1);
        return markets;
    }
    if (value->children->len == 0 || value->children->len >= G_N_ELEMENTS(market_names)) {
        problems_error(reader->problems, value->line,
                       "market must list 1 to %zu markets, such as [spot, on-demand]",
                       G_N_ELEMENTS(market_names) - 1);
        return markets;
    }
    EACH (const struct tree, item, value->children) {
        struct tree market = *item;
        market.key = value->key;
        for (guint i = 0; market.text && i < markets->len; i++) {
            if (g_strcmp0(g_array_index(markets, struct tree, i).text, market.text) == 0)
                problems_error(reader->problems, item->line, "market has %.80s twice; keep one",
                               market.text);
        }
        g_array_append_val(markets, market);
    }
    return markets;
}

/* What one pool is read from. `defaults` may be NULL. */
struct source {
    const struct tree *entry;
    const struct tree *defaults;
    const struct tree *market; /* NULL if neither names one */
    bool among_markets;
};

/* A max_price that is written for several pools is meant for those that can use it. */
static bool is_left_out(const struct source *source, const struct tree *value, bool is_default)
{
    bool is_spot = source->market && g_strcmp0(source->market->text, "spot") == 0;
    return g_strcmp0(value->key, "market") == 0 ||
           (is_default && (tree_find(source->entry, value->key) ||
                           g_str_equal(value->key, "name") || g_str_equal(value->key, "cloud"))) ||
           (g_strcmp0(value->key, "max_price") == 0 && !is_spot &&
            (is_default || source->among_markets));
}

static GPtrArray *gather_keys(const struct source *source)
{
    GPtrArray *keys = g_ptr_array_new();
    EACH (struct tree, value, source->entry->children) {
        if (!is_left_out(source, value, false))
            g_ptr_array_add(keys, value);
    }
    for (guint i = 0; source->defaults && i < source->defaults->children->len; i++) {
        if (!is_left_out(source, source->defaults->children->pdata[i], true))
            g_ptr_array_add(keys, source->defaults->children->pdata[i]);
    }
    if (source->market)
        g_ptr_array_add(keys, (void *)source->market);
    return keys;
}

void pool_defaults_check(struct reader *reader, const struct tree *defaults,
                         const struct cloud_config *cloud)
{
    g_autoptr(GArray) markets = read_markets(reader, tree_find(defaults, "market"));
    for (guint i = 0; i < markets->len; i++)
        read_choice(reader, fields_find(pool_fields, "market"),
                    &g_array_index(markets, struct tree, i), &(int){0});
    g_autoptr(GPtrArray) keys = gather_keys(&(struct source){defaults});
    struct tree rest = *defaults;
    rest.children = keys;
    pool_config_free(read_keys(reader, default_fields, &rest, cloud));
}

static struct pool_config *read_pool(struct reader *reader, const struct source *source,
                                     const struct cloud_config *cloud,
                                     struct nodeset_config *nodeset)
{
    g_autoptr(GPtrArray) keys = gather_keys(source);
    struct tree entry = *source->entry;
    entry.children = keys;
    int reports_before = reader->problems->reports;
    struct pool_config *pool = read_keys(reader, pool_fields, &entry, cloud);
    pool->nodeset = nodeset;
    pool->is_sound = cloud && cloud->provider && reader->problems->reports == reports_before;
    if (pool->is_sound && cloud->provider->finish_pool)
        cloud->provider->finish_pool(reader, &entry, pool);
    if (pool->name && source->among_markets) {
        g_autofree char *shared = pool->name;
        pool->name = g_strconcat(shared, "-", market_names[pool->market], NULL);
    }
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
    g_string_append_printf(name, "-%s", market_names[pool->market]);
    size_t length = name->len;
    for (int number = 2; find_pool(pool->nodeset, name->str); number++)
        g_string_append_printf(g_string_truncate(name, length), "-%d", number);
    return g_string_free(name, FALSE);
}

static void add_pool(struct reader *reader, struct nodeset_config *nodeset,
                     struct pool_config *pool)
{
    const struct pool_config *namesake = pool->name ? find_pool(nodeset, pool->name) : NULL;
    if (namesake)
        problems_error(reader->problems, pool->line,
                       "the pool on line %d is also named %s; rename one", namesake->line,
                       pool->name);
    g_ptr_array_add(nodeset->pools, pool);
}

/* NULL if there are none, as for the next. */
static const struct tree *find_defaults(const struct tree *entry, const struct tree *clouds)
{
    const struct tree *name = tree_find(entry, "cloud");
    const struct tree *cloud = clouds && name && name->text ? tree_find(clouds, name->text) : NULL;
    const struct tree *defaults = cloud ? tree_find(cloud, "pool_defaults") : NULL;
    return defaults && defaults->kind == TREE_MAP ? defaults : NULL;
}

static const struct tree *find_market(const struct tree *entry, const struct tree *defaults)
{
    const struct tree *market = tree_find(entry, "market");
    return market || !defaults ? market : tree_find(defaults, "market");
}

guint pools_in_entry(const struct tree *entry, const struct tree *clouds)
{
    const struct tree *market = find_market(entry, find_defaults(entry, clouds));
    return market && market->kind == TREE_LIST ? market->children->len : 1;
}

static void read_entry(struct reader *reader, const struct tree *entry, const struct tree *clouds,
                       struct nodeset_config *nodeset)
{
    const struct cloud_config *cloud = find_cloud(reader, entry);
    struct source source = {entry, cloud ? find_defaults(entry, clouds) : NULL};
    g_autoptr(GArray) markets = read_markets(reader, find_market(entry, source.defaults));
    source.among_markets = markets->len > 1;
    for (guint i = 0; i < MAX(markets->len, 1); i++) {
        source.market = markets->len ? &g_array_index(markets, struct tree, i) : NULL;
        struct pool_config *pool = read_pool(reader, &source, cloud, nodeset);
        if (nodeset->pools->len == 0 && pool->after_ms > 0 && tree_find(entry, "after") &&
            !source.among_markets)
            problems_warning(reader->problems, pool->line,
                             "after does nothing in a nodeset's first pool; remove it");
        add_pool(reader, nodeset, pool);
    }
}

void pools_read(struct reader *reader, const struct tree *list, const struct tree *clouds,
                struct nodeset_config *nodeset)
{
    if (list->kind != TREE_LIST || list->children->len == 0 || list->children->len > MAX_POOLS) {
        problems_error(reader->problems, list->line,
                       "pools must be a list of 1 to %d pools, each like `- {cloud: NAME}`",
                       MAX_POOLS);
        return;
    }
    EACH (const struct tree, entry, list->children)
        read_entry(reader, entry, clouds, nodeset);
    EACH (struct pool_config, pool, nodeset->pools)
        if (!pool->name && pool->cloud)
            pool->name = default_pool_name(pool);
}

/* Where instances came from, as far as `single_pool` and `spot_for` care. */
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

struct place place_of(const struct instance *instance)
{
    return (struct place){instance->pool, pool_zone_slot(instance->pool, instance->row.zone)};
}

bool place_equal(struct place a, struct place b)
{
    return a.pool == b.pool && a.zone_slot == b.zone_slot;
}

/* Equal for equal places of one nodeset, and never 0. */
static guint place_hash(struct place place)
{
    guint index = 0;
    g_ptr_array_find(place.pool->nodeset->pools, place.pool, &index);
    return (index + 1) << 16 | (guint)place.zone_slot;
}

/* A node that was moved here while it was up has an instance of another nodeset's pool. */
bool node_has_place(const struct node *node)
{
    const struct pool *pool = node->instance ? node->instance->pool : NULL;
    return pool && pool->nodeset == node->nodeset &&
           (pool->zone_slot_count == 1 || place_of(node->instance).zone_slot > 0);
}

struct node_place engine_node_place(const struct engine *engine, const char *name)
{
    const struct node *node = engine ? engine_node(engine, name) : NULL;
    if (!node || !node->nodeset->config->single_pool || !node_has_place(node))
        return (struct node_place){0};
    return (struct node_place){node->nodeset->index + 1, place_hash(place_of(node->instance))};
}

bool pool_is_spot(const struct pool *pool)
{
    return pool->config->market == MARKET_SPOT;
}

bool node_is_on_spot(const struct node *node)
{
    const struct instance *instance = node->instance;
    return instance && (instance->pool ? pool_is_spot(instance->pool) : instance->row.spot);
}

bool nodeset_can_misplace(const struct nodeset *nodeset)
{
    const struct pool *first = nodeset->pools->pdata[0];
    return nodeset->config->spot_for == SPOT_FOR_REQUEUEABLE ||
           (nodeset->config->single_pool &&
            (nodeset->pools->len > 1 || first->zone_slot_count > 1));
}

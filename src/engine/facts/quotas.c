/* What the quotas allow. Only the limit ever keeps a launch back: what is in use changes too fast.
 */
#include <string.h>

#include "base/protocol.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

void quotas_take(struct engine *engine, struct facts *facts, GPtrArray *quotas)
{
    int before = facts->ceiling;
    g_clear_pointer(&facts->quotas, g_ptr_array_unref);
    facts->quotas = quotas ? g_ptr_array_ref(quotas) : NULL;
    facts->binding = NULL;
    facts->ceiling = quotas ? cloud_quotas_ceiling(quotas, &facts->binding) : UNLIMITED;
    if (facts->ceiling != before)
        census_invalidate(engine);
    EACH (struct pool, pool, facts->pools) {
        if (quotas && facts->ceiling > before)
            pool_has_more(engine, pool, CAUSE_QUOTA);
    }
}

bool quotas_bind(const struct facts *facts)
{
    EACH (const struct pool, pool, facts->pools) {
        if (facts->ceiling < (int)pool->nodeset->nodes->len ||
            pool->row.breaker.cause == CAUSE_QUOTA)
            return true;
    }
    return false;
}

/* With several types, it may draw on several quotas. */
static bool is_under_one_quota(const struct pool *pool)
{
    const struct cloud_quota *quota = pool->facts->binding;
    return quota && pool->facts->ceiling == quota->limit / quota->each;
}

bool pools_share_quota(const struct pool *pool, const struct pool *other)
{
    return pool->cloud == other->cloud && is_under_one_quota(pool) && is_under_one_quota(other) &&
           strcmp(pool->facts->binding->name, other->facts->binding->name) == 0;
}

/* Whether another of the nodeset's pools stands for the same quota, and allows as much. */
static bool is_counted_elsewhere(const struct pool *pool, guint position)
{
    EACH (const struct pool, other, pool->nodeset->pools) {
        int more = other->facts->ceiling - pool->facts->ceiling;
        if ((more > 0 || (more == 0 && other_at < position)) && pools_share_quota(pool, other))
            return true;
    }
    return false;
}

int nodeset_ceiling(const struct nodeset *nodeset)
{
    int64_t ceiling = 0;
    EACH (const struct pool, pool, nodeset->pools) {
        if (nodeset->config->single_pool)
            ceiling = MAX(ceiling, pool->facts->ceiling);
        else if (!is_counted_elsewhere(pool, pool_at))
            ceiling += pool->facts->ceiling;
    }
    return (int)MIN(ceiling, UNLIMITED);
}

const struct pool *nodeset_under_one_quota(const struct nodeset *nodeset)
{
    const struct pool *smallest = nodeset->pools->pdata[0];
    EACH (const struct pool, pool, nodeset->pools) {
        if (!pools_share_quota(pool, smallest))
            return NULL;
        if (pool->facts->binding->each < smallest->facts->binding->each)
            smallest = pool;
    }
    return smallest;
}

bool nodes_exceed_shared_quota(const struct engine *engine, const GPtrArray *nodes)
{
    g_autoptr(GPtrArray) pools = g_ptr_array_new();
    int *counts = g_new0(int, engine->nodesets->len);
    EACH (const struct node, node, nodes) {
        const struct pool *pool = node->instance || counts[node->nodeset->index]++
                                      ? NULL
                                      : nodeset_under_one_quota(node->nodeset);
        if (pool)
            g_ptr_array_add(pools, (void *)pool);
    }
    bool exceeds = false;
    EACH (const struct pool, pool, pools) {
        int64_t need = 0;
        EACH (const struct pool, other, pools) {
            if (pools_share_quota(pool, other))
                need += counts[other->nodeset->index] * other->facts->binding->each;
        }
        exceeds |= need > pool->facts->binding->limit;
    }
    g_free(counts);
    return exceeds;
}

/* Where the cloud does not say what is in use, our own instances are the least that is. */
static int64_t use_of(const struct engine *engine, const struct pool *pool)
{
    const struct cloud_quota *quota = pool->facts->binding;
    if (quota->used != QUOTA_UNKNOWN)
        return quota->used;
    int64_t used = 0;
    EACH (const struct instance, instance, engine->instances) {
        const struct cloud_quota *its = instance->pool ? instance->pool->facts->binding : NULL;
        if (its && (instance_live(instance) || instance_is_kept(&instance->row)) &&
            instance->cloud == pool->cloud && strcmp(its->name, quota->name) == 0)
            used += its->each;
    }
    return used;
}

char *quota_shortfall(const struct engine *engine, const struct pool *pool, int count)
{
    const struct cloud_quota *quota = pool->facts->binding;
    if (!quota || count <= 0)
        return NULL;
    g_autofree char *sum = cloud_quota_arithmetic(quota, count);
    if (count > pool->facts->ceiling)
        return g_steal_pointer(&sum);
    int64_t used = use_of(engine, pool);
    if (used == 0 || used + count * quota->each <= quota->limit)
        return NULL;
    return g_strdup_printf("%s, with %" G_GINT64_FORMAT " in use", sum, used);
}

json_t *quota_json(const struct facts *facts)
{
    const struct cloud_quota *quota = facts->binding;
    if (!quota)
        return json_null();
    return json_pack("{s:o, s:o, s:I, s:I, s:i}", "name", protocol_text(quota->name), "unit",
                     protocol_text(quota->unit), "limit", (json_int_t)quota->limit, "per_instance",
                     (json_int_t)quota->each, "instances", facts->ceiling);
}

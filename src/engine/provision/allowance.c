/* How many instances a pool or a nodeset may be asked for now. */
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

static int64_t opening_ms(const struct pool *pool, bool off_spot)
{
    int64_t opens_ms = 0;
    EACH (struct pool, earlier, pool->nodeset->pools) {
        if (earlier == pool || pool->config->after_ms == 0)
            break;
        if (off_spot && pool_is_spot(earlier))
            continue;
        int64_t since_ms = earlier->row.breaker.refusing_since_ms;
        if (!since_ms)
            since_ms = earlier->facts->closed_ms;
        if (!since_ms)
            return NEVER_MS;
        opens_ms = MAX(opens_ms, since_ms + pool->config->after_ms);
    }
    return opens_ms;
}

int64_t pool_opens_ms(const struct pool *pool)
{
    return opening_ms(pool, false);
}

int64_t pool_opens_off_spot_ms(const struct pool *pool)
{
    return opening_ms(pool, true);
}

/* After boot failures, only a registration shows that the pool works again. */
bool pool_probe_is_booting(const struct engine *engine, const struct pool *pool)
{
    const struct breaker *breaker = &pool->row.breaker;
    if (!breaker->probe_sent_ms || breaker->cause != CAUSE_BOOT_FAILURE)
        return false;
    EACH (struct instance, instance, engine->in_transit) {
        if (instance->pool == pool && instance->row.state == INSTANCE_BOOTING &&
            instance->row.launched_ms >= breaker->probe_sent_ms)
            return true;
    }
    return false;
}

bool pool_forbidden(const struct engine *engine, const struct pool *pool)
{
    return engine->paused || pool->facts->closure;
}

bool pool_halted(const struct engine *engine, const struct pool *pool)
{
    return pool_forbidden(engine, pool) || pool_probe_is_booting(engine, pool);
}

static bool pool_closed(const struct engine *engine, const struct pool *pool)
{
    return pool_halted(engine, pool) || pool_opens_ms(pool) > engine->now_ms;
}

int pool_allowance(const struct engine *engine, const struct pool *pool)
{
    return pool_closed(engine, pool) ? 0 : breaker_allowance(&pool->row.breaker);
}

bool pool_admits_any_job(const struct engine *engine, const struct pool *pool)
{
    return breaker_admits_any_job(&pool->row.breaker) && !pool_closed(engine, pool);
}

bool pool_would_give(const struct engine *engine, const struct pool *pool, int count)
{
    return (pool_allowance(engine, pool) >= count || pool_admits_any_job(engine, pool)) &&
           pool->facts->ceiling >= count && pool_affordable(engine, pool) >= count;
}

/* The largest and not the sum, since a job is never split between pools to make it fit. */
int nodeset_allowance(const struct engine *engine, const struct nodeset *nodeset)
{
    int allowance = 0;
    EACH (struct pool, pool, nodeset->pools)
        allowance = MAX(allowance, pool_allowance(engine, pool));
    return allowance;
}

bool nodeset_admits_any_job(const struct engine *engine, const struct nodeset *nodeset)
{
    EACH (struct pool, pool, nodeset->pools) {
        if (pool_admits_any_job(engine, pool))
            return true;
    }
    return false;
}

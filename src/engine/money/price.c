/* What a pool's instances, and a job's nodes, would cost an hour. */
#include "config/shapes.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

/* `type` and `zone` may be NULL, for any. */
static int64_t live_spot_price(const struct pool *pool, const char *type, const char *zone)
{
    const GPtrArray *prices = pool->facts->spot_prices;
    if (!prices)
        return PRICE_UNSET;
    int64_t micros = cloud_prices_find(prices, type, zone);
    return micros == PRICE_UNSET ? cloud_prices_find(prices, type, NULL) : micros;
}

static struct price price_in(const struct pool *pool, const char *type, const char *zone)
{
    if (pool->config->price_given)
        return (struct price){pool->config->price_micros, PRICE_CONFIGURED};
    int64_t micros = live_spot_price(pool, type, zone);
    bool is_spot = micros != PRICE_UNSET;
    if (!is_spot)
        micros = pool_saved_price(pool->config, type, &is_spot);
    if (pool->config->max_price_micros > 0)
        micros = MIN(micros, pool->config->max_price_micros);
    return (struct price){micros, is_spot ? PRICE_SPOT : PRICE_ON_DEMAND};
}

int64_t pool_price(const struct pool *pool)
{
    return price_in(pool, NULL, NULL).micros;
}

enum price_kind pool_price_kind(const struct pool *pool)
{
    return price_in(pool, NULL, NULL).kind;
}

static struct price first_price(const struct engine *engine, const struct instance *instance)
{
    const struct instance_row *row = &instance->row;
    if (!instance->pool) {
        struct cloud_tags tags = {.nodeset = row->nodeset, .pool = row->pool};
        return (struct price){price_by_tags(engine, instance->cloud, &tags), PRICE_CONFIGURED};
    }
    struct price own = price_in(instance->pool, row->type, row->zone);
    return own.micros != PRICE_UNSET ? own : price_in(instance->pool, NULL, NULL);
}

/* Its pool may have been edited since, so only a price for its own type and market replaces its
 * last one. After a restart, that is newer than a saved spot price. */
struct price instance_price(const struct engine *engine, const struct instance *instance)
{
    const struct instance_row *row = &instance->row;
    const struct pool *pool = instance->pool;
    if (row->price_micros == PRICE_UNSET)
        return first_price(engine, instance);
    if (row->price_kind == PRICE_CONFIGURED || !pool || pool->config->price_given ||
        row->spot != (pool->config->market == MARKET_SPOT) ||
        (row->price_kind == PRICE_SPOT && !pool->facts->spot_prices))
        return (struct price){PRICE_UNSET};
    return price_in(pool, row->type, row->zone);
}

void prices_note_change(struct engine *engine)
{
    engine->spending->prices_changed = true;
}

void prices_apply(struct engine *engine)
{
    if (!engine->spending->prices_changed)
        return;
    engine->spending->prices_changed = false;
    EACH (struct instance, instance, engine->instances)
        instance_reprice(engine, instance);
}

int pool_affordable(const struct engine *engine, const struct pool *pool)
{
    return budget_buys(engine->spending->unclaimed_micros, pool_price(pool));
}

int64_t price_by_tags(const struct engine *engine, const struct cloud *cloud,
                      const struct cloud_tags *tags)
{
    const struct pool *own = engine_pool(engine, tags->nodeset, tags->pool);
    if (own)
        return pool_price(own);
    /* Of an unknown pool: the cap is safe if it is taken for the dearest. */
    int64_t price = PRICE_UNSET;
    EACH (struct pool, pool, engine->pools) {
        if (pool->cloud == cloud && budget_is_set(&engine->config->budget))
            price = MAX(price, pool_price(pool));
    }
    return price;
}

/* A pool whose `after` has not begun to run is left out: waiting for money never opens it. */
static int64_t nodeset_lowest_price(const struct nodeset *nodeset, bool off_spot)
{
    int64_t price = NO_CAP;
    EACH (struct pool, pool, nodeset->pools) {
        int64_t opens_ms = off_spot ? pool_opens_off_spot_ms(pool) : pool_opens_ms(pool);
        if (opens_ms != NEVER_MS && !(off_spot && pool_is_spot(pool)))
            price = MIN(price, MAX(0, pool_price(pool)));
    }
    return price;
}

/* The lowest price among the pools that would give that many now, or NO_CAP. */
int64_t price_on_offer(const struct engine *engine, const struct nodeset *nodeset, int count)
{
    int64_t price = NO_CAP;
    EACH (struct pool, pool, nodeset->pools) {
        if (pool_allowance(engine, pool) >= count || pool_admits_any_job(engine, pool))
            price = MIN(price, pool_price(pool));
    }
    return price;
}

int64_t nodeset_offer(const struct engine *engine, const struct nodeset *nodeset, int count)
{
    int64_t price = price_on_offer(engine, nodeset, count);
    return price == NO_CAP ? nodeset_lowest_price(nodeset, false) : MAX(0, price);
}

int64_t nodeset_offer_off_spot(const struct engine *engine, const struct nodeset *nodeset,
                               int count)
{
    int64_t price = NO_CAP;
    EACH (struct pool, pool, nodeset->pools) {
        const struct breaker *breaker = &pool->row.breaker;
        if (!pool_is_spot(pool) && pool_opens_off_spot_ms(pool) <= engine->now_ms &&
            (breaker_allowance(breaker) >= count || breaker_admits_any_job(breaker)))
            price = MIN(price, pool_price(pool));
    }
    return price == NO_CAP ? 0 : MAX(0, price);
}

int64_t offers_sum(const struct engine *engine)
{
    int64_t sum = 0;
    EACH (struct nodeset, nodeset, engine->nodesets) {
        int64_t dearest = 0;
        EACH (struct pool, pool, nodeset->pools)
            dearest = MAX(dearest, pool_price(pool));
        int64_t price = price_on_offer(engine, nodeset, UNLIMITED);
        sum += MIN(price, dearest);
        if (nodeset->config->spot_for == SPOT_FOR_REQUEUEABLE)
            sum += nodeset_offer_off_spot(engine, nodeset, UNLIMITED);
    }
    return sum;
}

void offers_note(struct engine *engine)
{
    engine->spending->offers_micros = offers_sum(engine);
}

static bool is_kept_off_spot(const struct engine *engine, const struct slurm_job *job,
                             const struct nodeset *nodeset)
{
    return nodeset->config->spot_for == SPOT_FOR_REQUEUEABLE && !job_is_rerunnable(engine, job);
}

/* The nodeset's static nodes are paid for whether the job uses them or not, and with `single_pool`
 * they tie one that does to their own pool's price. */
static int64_t cost_beside_statics(const struct engine *engine, const struct nodeset *nodeset,
                                   int need, int64_t lowest)
{
    int64_t fixed = 0, tied = NO_CAP;
    int count = 0;
    EACH (char, name, nodeset->config->static_nodes) {
        const struct instance *instance = engine_node(engine, name)->instance;
        if (!instance || !instance->pool)
            continue;
        count++;
        fixed += MAX(0, instance->row.price_micros);
        tied = MIN(tied, MAX(0, pool_price(instance->pool)));
    }
    if (need <= count)
        return 0;
    int64_t with = (need - count) * (count && nodeset->config->single_pool ? tied : lowest);
    return fixed + (need + count <= (int)nodeset->nodes->len ? MIN(with, need * lowest) : with);
}

int64_t job_lowest_cost(struct engine *engine, const struct slurm_job *job)
{
    int64_t lowest = NO_CAP;
    int64_t spread = 0;
    int spread_nodes = 0;
    g_autoptr(GArray) options = census_options(engine, job);
    EACH_OPTION (option, options) {
        const struct nodeset *nodeset = option->nodeset;
        int64_t price = nodeset_lowest_price(nodeset, is_kept_off_spot(engine, job, nodeset));
        if (price == NO_CAP) /* it has only spot pools */
            price = nodeset_lowest_price(nodeset, false);
        if (option->fits_within)
            lowest = MIN(lowest, cost_beside_statics(engine, nodeset, option->need, price));
        spread += option->need * price;
        spread_nodes += option->need;
    }
    if (lowest != NO_CAP)
        return lowest;
    /* Counted features give each nodeset's share; any other spread is known once it has failed. */
    if (spread_nodes == job->request.nodes)
        return spread;
    int64_t best_offers = 0;
    EACH (struct nodeset, nodeset, engine->nodesets)
        best_offers += nodeset_lowest_price(nodeset, false);
    const struct displaced *displaced = displaced_find(engine, job->id);
    bool known = displaced && !displaced->row.pinned && displaced->row.offers_micros == best_offers;
    return known ? displaced->row.cost_micros : 0;
}

const struct pool *job_cheaper_fallback(struct engine *engine, const struct slurm_job *job)
{
    EACH (struct pool, pool, engine->pools) {
        bool off_spot = is_kept_off_spot(engine, job, pool->nodeset);
        if (!(off_spot && pool_is_spot(pool)) &&
            pool_price(pool) < nodeset_lowest_price(pool->nodeset, off_spot) &&
            census_need(engine, &job->request, pool->nodeset) > 0)
            return pool;
    }
    return NULL;
}

int64_t job_static_burden(struct engine *engine, const struct slurm_job *job)
{
    int64_t cost = 0;
    EACH (struct nodeset, nodeset, engine->nodesets) {
        if (nodeset->config->static_nodes->len == 0 ||
            census_need(engine, &job->request, nodeset) > 0)
            continue;
        EACH (char, name, nodeset->config->static_nodes) {
            const struct instance *instance = engine_node(engine, name)->instance;
            cost += instance ? MAX(0, instance->row.price_micros) : 0;
        }
    }
    return cost;
}

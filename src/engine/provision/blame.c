/* Finds what to blame when nodes cannot be had, and puts it in words. */
#include <string.h>

#include "base/text.h"
#include "base/zoned_time.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

#define MAX_REASON_BYTES 200

static struct blame blame_of(struct pool *pool, const struct cloud_error *error, int64_t since_ms)
{
    return (struct blame){error->cause, error->code, error->message, pool->nodeset, pool, since_ms};
}

struct blame budget_blame(const struct engine *engine, struct nodeset *nodeset)
{
    bool month = spending_month_is_over(engine);
    return (struct blame){CAUSE_BUDGET, .nodeset = nodeset, .monthly = month,
                          .next_try_ms =
                              month ? engine->spending->month.end_ms - engine->skew_ms : 0};
}

struct blame outlast_blame(struct pool *pool)
{
    return (struct blame){CAUSE_NO_CAPACITY, CODE_OUTLASTED, "a job would outlast its reservation",
                          pool->nodeset, pool};
}

static struct blame closure_blame(const struct engine *engine, struct pool *pool)
{
    const struct facts *facts = pool->facts;
    bool coming = facts->reservation.state == RESERVATION_COMING;
    int64_t begins_ms = reservation_begins_ms(engine, facts);
    return (struct blame){coming ? CAUSE_NO_CAPACITY : CAUSE_BAD_CONFIG,
                          coming ? CODE_NOT_BEGUN : CODE_ENDED,
                          facts->closure,
                          pool->nodeset,
                          pool,
                          facts->closed_ms,
                          begins_ms > engine->now_ms ? begins_ms : 0};
}

/* A refusal leads over throttling, which retrying a stockout tends to bring on. */
struct blame pool_blame(const struct engine *engine, struct pool *pool)
{
    const struct breaker *breaker = &pool->row.breaker;
    if (engine->paused)
        return (struct blame){CAUSE_PAUSED, .nodeset = pool->nodeset};
    if (pool->facts->closure)
        return closure_blame(engine, pool);
    if (breaker->state != BREAKER_OK)
        return (struct blame){breaker->cause, pool->row.code,    pool->row.message,   pool->nodeset,
                              pool,           breaker->since_ms, breaker->next_try_ms};
    if (pool->round.refused_ms)
        return blame_of(pool, &pool->round.error, pool->round.refused_ms);
    if (pool_has_transient_error(pool))
        return blame_of(pool, &pool->cloud->transient_error, pool->cloud->transient_error_since_ms);
    if (pool->short_of_money)
        return budget_blame(engine, pool->nodeset);
    return (struct blame){CAUSE_NONE, .nodeset = pool->nodeset, .pool = pool};
}

static struct blame pools_blame(const struct engine *engine, struct nodeset *nodeset, bool off_spot)
{
    struct blame lead = {CAUSE_NONE, .nodeset = nodeset};
    int64_t next_try_ms = NEVER_MS;
    EACH (struct pool, pool, nodeset->pools) {
        if (off_spot && pool_is_spot(pool))
            continue;
        struct blame blame = pool_blame(engine, pool);
        if (blame.cause &&
            (!lead.cause || (lead.cause == CAUSE_THROTTLED && blame.cause != lead.cause)))
            lead = blame;
        int64_t try_ms =
            MAX(blame.next_try_ms, off_spot ? pool_opens_off_spot_ms(pool) : pool_opens_ms(pool));
        if (try_ms > engine->now_ms && !engine->paused)
            next_try_ms = MIN(next_try_ms, try_ms);
    }
    lead.next_try_ms = next_try_ms == NEVER_MS ? 0 : next_try_ms;
    return lead;
}

struct blame nodeset_blame(const struct engine *engine, struct nodeset *nodeset)
{
    return pools_blame(engine, nodeset, false);
}

struct blame off_spot_blame(const struct engine *engine, struct nodeset *nodeset)
{
    EACH (const struct pool, pool, nodeset->pools) {
        if (!pool_is_spot(pool))
            return pools_blame(engine, nodeset, true);
    }
    return (struct blame){CAUSE_BAD_CONFIG, CODE_ONLY_SPOT, "all its pools are spot", nodeset};
}

struct blame demand_blame(const struct engine *engine, const struct demand *demand)
{
    if (demand->verdict == DEMAND_LACKS_MONEY)
        return budget_blame(engine, demand->blamed);
    struct blame blame = demand->pinned ? pool_blame(engine, demand->pinned)
                         : demand_is_off_spot(demand, demand->blamed)
                             ? off_spot_blame(engine, demand->blamed)
                             : nodeset_blame(engine, demand->blamed);
    EACH (struct pool, pool, demand->blamed->pools) {
        if (!blame.cause && pool_lasts_ms(engine, pool) != NEVER_MS)
            blame = outlast_blame(pool);
    }
    return blame;
}

struct blame node_blame(const struct engine *engine, const struct node *node)
{
    if (node_lost(node)) {
        const struct node_row *loss = node->loss;
        struct pool *pool = engine_pool(engine, node->nodeset->config->name, loss->pool);
        return (struct blame){loss->cause, loss->code, loss->message, node->nodeset, pool};
    }
    if (node->hold == HOLD_SLURM)
        return (struct blame){CAUSE_NODES_DOWN, "NodeDown", "Slurm set its node down",
                              node->nodeset};
    bool own_job = node->verdict == NODE_LET_GO ||
                   (node->failed_job && node->failed_job->blamed == node->nodeset);
    struct blame blame =
        own_job ? demand_blame(engine, node->failed_job) : nodeset_blame(engine, node->nodeset);
    if (blame.cause == CAUSE_NONE) {
        blame.cause = CAUSE_CLOUD_ERROR;
        blame.code = "LaunchTimeout";
        blame.message = "no instance came before Slurm's ResumeTimeout";
    }
    return blame;
}

static char *joined(const GPtrArray *items, const char *separator)
{
    GString *text = g_string_new(NULL);
    EACH (char, item, items)
        g_string_append_printf(text, "%s%s", text->len ? separator : "", item);
    return g_string_free(text, FALSE);
}

/* "spot p4d.24xlarge in subnet-a" */
static char *pool_goods(const struct pool_config *pool)
{
    g_autofree char *types = joined(pool->types, " or ");
    g_autofree char *places = pool->zone ? g_strdup(pool->zone) : joined(pool->subnets, " or ");
    return g_strdup_printf("%s%s in %s", pool->market == MARKET_SPOT ? "spot " : "",
                           *types ? types : pool->nodeset->name,
                           *places ? places : pool->cloud->name);
}

const char *blame_quote(const struct blame *blame)
{
    static const char *const own_codes[] = {"LaunchTimeout",
                                            "LimitedCapacity",
                                            "NameInUse",
                                            "NoAddress",
                                            CODE_OVER_QUOTA,
                                            CODE_NOT_BEGUN,
                                            CODE_ENDED,
                                            CODE_OUTLASTED,
                                            CODE_RECLAIMED,
                                            CODE_ONLY_SPOT,
                                            CODE_SPANS_POOLS,
                                            CODE_ON_SPOT,
                                            NULL};
    bool own = blame->cause == CAUSE_NODES_DOWN || blame->cause == CAUSE_BOOT_FAILURE ||
               (blame->code && g_strv_contains(own_codes, blame->code));
    return own ? NULL : blame->message;
}

static char *cause_phrase(const struct blame *blame)
{
    if (blame->cause == CAUSE_PAUSED)
        return g_strdup("an administrator has paused launches");
    if (blame->cause == CAUSE_BUDGET)
        return g_strdup(blame->monthly ? "the budget for this month is spent"
                                       : "the budget for the hour has no room for more");
    if (!blame->pool)
        return g_strdup(blame->message ? blame->message : "its nodes are being brought back");
    const struct pool_config *pool = blame->pool->config;
    const char *cloud = pool->cloud->name;
    g_autofree char *goods = pool_goods(pool);
    switch (blame->cause) {
    case CAUSE_NO_CAPACITY:
        return g_strdup_printf(
            "no %s%s", g_strcmp0(blame->code, CODE_RECLAIMED) == 0 ? "lasting " : "", goods);
    case CAUSE_QUOTA:
        return g_strdup_printf("the quota allows no more %s", goods);
    case CAUSE_THROTTLED:
        return g_strdup_printf("%s is throttling our requests", cloud);
    case CAUSE_AUTH:
        return g_strdup_printf("%s denies us access", cloud);
    case CAUSE_BAD_CONFIG:
        if (g_strcmp0(blame->code, CODE_ENDED) == 0)
            return g_strdup_printf("pool %s gives no more %s", pool->name, goods);
        return g_strdup_printf("%s rejects the settings of pool %s", cloud, pool->name);
    case CAUSE_BOOT_FAILURE:
        return g_strdup_printf("instances of %s fail to boot", goods);
    case CAUSE_CLOUD_ERROR:
        return g_strdup_printf("%s fails to deliver %s", cloud, goods);
    default:
        return g_strdup(blame->message ? blame->message : cause_name(blame->cause));
    }
}

char *blame_phrase(const struct blame *blame)
{
    g_autofree char *phrase = cause_phrase(blame);
    if (blame->message && !blame_quote(blame) && strcmp(phrase, blame->message) != 0)
        return g_strdup_printf("%s (%s)", phrase, blame->message);
    return g_steal_pointer(&phrase);
}

/* Only what scontrol gives back unchanged, and cannot take for one of its own fields. */
char *reason_new(const char *code, const char *text)
{
    g_autofree char *safe_code =
        g_strcanon(g_strdup(code), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-", '_');
    g_autofree char *safe_text =
        g_strdelimit(text_printable(text, MAX_REASON_BYTES), "\"'=[]\\", ' ');
    return g_strchomp(g_strdup_printf("(Code:%s)" MARK "%s", safe_code, safe_text));
}

char *blame_next_try(const struct engine *engine, const struct blame *blame)
{
    if (!blame->next_try_ms || blame->monthly ||
        blame->next_try_ms - engine->now_ms >= 23 * HOUR_MS)
        return g_strdup("");
    g_autofree char *time = zoned_time_seen_from(blame->next_try_ms + engine->skew_ms,
                                                 engine_wall_ms(engine, engine->now_ms));
    return g_strconcat("; next try ", time, NULL);
}

char *blame_reason(const struct engine *engine, const struct blame *blame)
{
    g_autofree char *phrase = blame_phrase(blame);
    g_autofree char *next_try = blame_next_try(engine, blame);
    g_autofree char *text = g_strconcat(phrase, next_try, NULL);
    const char *own_code = blame->cause == CAUSE_PAUSED   ? "Paused"
                           : blame->cause == CAUSE_BUDGET ? "Budget"
                                                          : "Unavailable";
    return reason_new(blame->code ? blame->code : own_code, text);
}

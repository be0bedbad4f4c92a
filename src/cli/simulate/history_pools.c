/* A pool shows its state only when it is asked, and a replay asks at other moments. So a stockout
 * is taken to reach from its refusals halfway to the nearest launches that were granted, but for no
 * more than the breaker's cooldown. */
#include "cli/simulate/history_pools.h"

#include "base/cause.h"
#include "base/clock.h"
#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"
#include "config/nodesets.h"

enum answer_kind { GRANTED, REFUSED, RECLAIMED };

struct answer {
    int64_t time_ms;
    enum answer_kind kind;
};

struct history_pools {
    const struct config *config;
    GHashTable *answers; /* struct pool_config * -> GArray of struct answer */
    int of_removed_pools;
    int of_other_causes;
    int of_unknown_cause;
};

struct history_pools *history_pools_new(const struct config *config)
{
    struct history_pools *pools = g_new(struct history_pools, 1);
    *pools = (struct history_pools){
        config, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref)};
    EACH (const struct nodeset_config, nodeset, config->nodesets)
        EACH (struct pool_config, pool, nodeset->pools)
            g_hash_table_insert(pools->answers, pool,
                                g_array_new(FALSE, FALSE, sizeof(struct answer)));
    return pools;
}

void history_pools_free(struct history_pools *pools)
{
    g_hash_table_unref(pools->answers);
    g_free(pools);
}

static const struct pool_config *find_pool(const struct config *config, const json_t *item)
{
    const struct nodeset_config *nodeset =
        nodesets_find(config, protocol_get_text(item, "nodeset"));
    if (!nodeset)
        return NULL;
    EACH (const struct pool_config, pool, nodeset->pools) {
        if (g_strcmp0(pool->name, protocol_get_text(item, "pool")) == 0)
            return pool;
    }
    return NULL;
}

static void add_answer(struct history_pools *pools, const json_t *item, const char *time_key,
                       enum answer_kind kind)
{
    GArray *answers = g_hash_table_lookup(pools->answers, find_pool(pools->config, item));
    struct answer answer = {protocol_get_integer(item, time_key), kind};
    if (answers && answer.time_ms)
        g_array_append_val(answers, answer);
    pools->of_removed_pools += !answers && kind != GRANTED;
}

void history_pools_add_instance(struct history_pools *pools, const json_t *instance)
{
    add_answer(pools, instance, "launched_ms", GRANTED);
    if (json_is_true(json_object_get(instance, "reclaimed")))
        add_answer(pools, instance, "ended_ms", RECLAIMED);
}

void history_pools_add_refusal(struct history_pools *pools, const json_t *refusal)
{
    json_int_t cause = protocol_get_integer(refusal, "cause");
    pools->of_unknown_cause += cause == CAUSE_NONE;
    if (cause == CAUSE_NONE || cause == CAUSE_NO_CAPACITY)
        add_answer(pools, refusal, "time_ms", REFUSED);
    else
        pools->of_other_causes++;
}

static int compare_answers(const void *left, const void *right)
{
    const struct answer *a = left, *b = right;
    return a->time_ms == b->time_ms  ? (int)a->kind - (int)b->kind
           : a->time_ms > b->time_ms ? 1
                                     : -1;
}

static void add_row(struct stockouts *stockouts, const struct pool_config *pool,
                    struct outage outage)
{
    struct stockout row = {outage};
    row.traits[TRAIT_NODESET] =
        g_string_chunk_insert_const(stockouts->strings, pool->nodeset->name);
    row.traits[TRAIT_POOL] = g_string_chunk_insert_const(stockouts->strings, pool->name);
    /* A pool that --vary moves off spot may keep its name, but not its reclaims. */
    row.traits[TRAIT_MARKET] = market_names[pool->market];
    g_array_append_val(stockouts->rows, row);
}

/* A run of refusals with no launch granted among them. A time is 0 where there is none. */
struct refusals {
    int64_t granted_before_ms;
    int64_t first_ms;
    int64_t last_ms;
};

static void end_refusals(struct refusals *refusals, int64_t granted_after_ms, int64_t margin_ms,
                         const struct pool_config *pool, struct stockouts *stockouts)
{
    if (!refusals->first_ms)
        return;
    int64_t before_ms = MIN((refusals->first_ms - refusals->granted_before_ms) / 2, margin_ms);
    int64_t after_ms = MIN((granted_after_ms - refusals->last_ms) / 2, margin_ms);
    add_row(stockouts, pool,
            (struct outage){OUTAGE_STOCKOUT, (refusals->first_ms - before_ms) / SECOND_MS,
                            (refusals->last_ms + after_ms) / SECOND_MS + 1});
    refusals->first_ms = 0;
}

static void add_outages(GArray *answers, const struct breaker_config *breaker,
                        const struct pool_config *pool, struct stockouts *stockouts)
{
    g_array_sort(answers, compare_answers);
    struct refusals refusals = {0};
    for (guint i = 0; i < answers->len; i++) {
        const struct answer *answer = &g_array_index(answers, struct answer, i);
        int64_t time_s = answer->time_ms / SECOND_MS;
        if (answer->kind == RECLAIMED) {
            add_row(stockouts, pool, (struct outage){OUTAGE_RECLAIM, time_s, time_s, .count = 1});
        } else if (answer->kind == GRANTED) {
            end_refusals(&refusals, answer->time_ms, breaker->cooldown_ms, pool, stockouts);
            refusals.granted_before_ms = answer->time_ms;
        } else {
            /* While jobs wait, the breaker's probes come more often than this. */
            if (answer->time_ms - refusals.last_ms > 2 * breaker->max_cooldown_ms)
                end_refusals(&refusals, NEVER_MS, breaker->cooldown_ms, pool, stockouts);
            refusals.first_ms = refusals.first_ms ?: answer->time_ms;
            refusals.last_ms = answer->time_ms;
        }
    }
    end_refusals(&refusals, NEVER_MS, breaker->cooldown_ms, pool, stockouts);
}

static void note_count(GPtrArray *notes, int count, const char *text)
{
    if (count)
        g_ptr_array_add(notes, g_strdup_printf("%s (%d)", text, count));
}

void history_pools_finish(struct history_pools *pools, struct stockouts *stockouts,
                          GPtrArray *notes)
{
    const struct config *config = pools->config;
    EACH (const struct nodeset_config, nodeset, config->nodesets)
        EACH (const struct pool_config, pool, nodeset->pools)
            add_outages(g_hash_table_lookup(pools->answers, pool), &config->breaker, pool,
                        stockouts);
    int reclaims = 0;
    for (guint i = 0; i < stockouts->rows->len; i++)
        reclaims +=
            g_array_index(stockouts->rows, struct stockout, i).outage.kind == OUTAGE_RECLAIM;
    int others = (int)stockouts->rows->len - reclaims;
    g_ptr_array_add(notes,
                    g_strdup_printf("the records show %d stockout%s and %d reclaim%s; a pool "
                                    "that was not asked is taken to have had capacity",
                                    others, plural(others), reclaims, plural(reclaims)));
    note_count(notes, pools->of_unknown_cause,
               "refusals that an earlier release recorded have no cause, and count as stockouts");
    note_count(notes, pools->of_other_causes,
               "refusals for other causes, such as a quota, are left out");
    note_count(notes, pools->of_removed_pools,
               "refusals and reclaims of pools that the configuration no longer has are left out");
}

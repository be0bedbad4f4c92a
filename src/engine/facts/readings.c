/* Decides when each cloud is asked about each pool, and hands the answers on. */
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

#define MAX_CALLS_PER_CLOUD 4
#define FIRST_ANSWER_WAIT_MS (3 * SECOND_MS)
/* In passes of reconcile.interval. */
#define PASSES_WHILE_IT_MATTERS 4
#define PASSES_FOR_PRICES 20
#define PASSES_FOR_QUOTAS 240
#define PASSES_AFTER_DENIAL 240
/* A reservation becomes active a little after its start. */
#define LATE_START_RECHECK_MS (5 * SECOND_MS)
#define LATE_START_WATCHED_MS (15 * MINUTE_MS)

static const struct {
    enum cloud_op op;
    const char *name;
    const char *consequence;
} subjects[SUBJECTS] = {
    {CLOUD_SPOT_PRICES, "spot prices", "the last known ones are used"},
    {CLOUD_QUOTAS, "quotas", "only launches will tell"},
    {CLOUD_RESERVATION, "reservations", "only launches will tell"},
};

static void facts_free(struct facts *facts)
{
    g_ptr_array_unref(facts->pools);
    g_clear_pointer(&facts->spot_prices, g_ptr_array_unref);
    g_clear_pointer(&facts->quotas, g_ptr_array_unref);
    g_free(facts->reservation.id);
    g_free(facts->closure);
    g_free(facts);
}

static struct facts *facts_new(void)
{
    struct facts *facts = g_new0(struct facts, 1);
    facts->pools = g_ptr_array_new();
    facts->ceiling = UNLIMITED;
    for (enum subject subject = 0; subject < SUBJECTS; subject++)
        facts->readings[subject] = (struct reading){facts, subject};
    return facts;
}

static bool pool_wants(const struct pool_config *pool, enum subject subject)
{
    if (subject == SUBJECT_SPOT_PRICES && (pool->market != MARKET_SPOT || pool->price_given))
        return false;
    return cloud_op_suits(subjects[subject].op, pool);
}

void facts_create(struct engine *engine)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    engine->facts = OWNING_ARRAY(facts_free);
    EACH (struct pool, pool, engine->pools) {
        char *key = g_strconcat(pool->stock, "|", pool->config->template, NULL);
        pool->facts = g_hash_table_lookup(by_key, key);
        if (!pool->facts)
            g_ptr_array_add(engine->facts, pool->facts = facts_new());
        g_hash_table_insert(by_key, key, pool->facts);
        g_ptr_array_add(pool->facts->pools, pool);
        for (enum subject subject = 0; subject < SUBJECTS; subject++)
            pool->facts->readings[subject].wanted |= pool_wants(pool->config, subject);
    }
}

void facts_destroy(struct engine *engine)
{
    g_ptr_array_unref(engine->facts);
}

static struct pool *first_pool(const struct facts *facts)
{
    return facts->pools->pdata[0];
}

static int64_t after_passes(const struct engine *engine, int passes)
{
    return engine->now_ms + passes * engine->config->reconcile.interval_ms;
}

static int64_t next_reading_ms(const struct engine *engine, const struct reading *reading)
{
    const struct facts *facts = reading->facts;
    int64_t soon_ms = after_passes(engine, PASSES_WHILE_IT_MATTERS);
    if (reading->subject == SUBJECT_SPOT_PRICES)
        return after_passes(engine, PASSES_FOR_PRICES);
    if (reading->subject == SUBJECT_QUOTAS)
        return reading->failing || quotas_bind(facts) ? soon_ms
                                                      : after_passes(engine, PASSES_FOR_QUOTAS);
    int64_t begins_ms = reservation_begins_ms(engine, facts);
    if (!begins_ms || engine->now_ms > begins_ms + LATE_START_WATCHED_MS)
        return soon_ms;
    return MIN(soon_ms,
               begins_ms > engine->now_ms ? begins_ms : engine->now_ms + LATE_START_RECHECK_MS);
}

static bool others_are_failing(const struct engine *engine, const struct reading *reading)
{
    EACH (const struct facts, facts, engine->facts) {
        if (first_pool(facts)->cloud == first_pool(reading->facts)->cloud &&
            facts->readings[reading->subject].failing)
            return true;
    }
    return false;
}

/* The permission is optional, so a site that has not given it is asked rarely, and about one pool.
 */
static void put_off_after_denial(struct engine *engine, const struct reading *denied)
{
    EACH (struct facts, facts, engine->facts) {
        struct reading *reading = &facts->readings[denied->subject];
        bool has_been_allowed = reading->answered && !reading->failing;
        if (first_pool(facts)->cloud != first_pool(denied->facts)->cloud || has_been_allowed)
            continue;
        reading->answered = reading->failing = true;
        reading->due_ms = after_passes(engine, PASSES_AFTER_DENIAL);
    }
}

static void take_answer(struct engine *engine, struct facts *facts, enum subject subject,
                        const struct cloud_reply *reply)
{
    if (subject == SUBJECT_QUOTAS) {
        quotas_take(engine, facts, reply ? reply->quotas : NULL);
    } else if (subject == SUBJECT_RESERVATION) {
        reservation_take(engine, facts, reply ? &reply->reservation : NULL);
    } else if (reply && reply->prices && reply->prices->len > 0) {
        g_clear_pointer(&facts->spot_prices, g_ptr_array_unref);
        facts->spot_prices = g_ptr_array_ref(reply->prices);
        prices_note_change(engine);
    }
}

static void on_answer(struct engine *engine, struct cloud *cloud, const struct cloud_reply *reply,
                      void *subject)
{
    struct reading *reading = subject;
    const struct cloud_error *error = &reply->error;
    /* Those who pay by a price that is going stale need to know. */
    bool matters =
        reading->subject == SUBJECT_SPOT_PRICES && budget_is_set(&engine->config->budget);
    if (error->cause && !others_are_failing(engine, reading))
        outbox_tell(engine, "unread",
                    (struct about){.pool = first_pool(reading->facts),
                                   .code = error->code,
                                   .warning = matters},
                    "the %s in %s cannot be read (%s), so %s", subjects[reading->subject].name,
                    cloud->config->name, error->code, subjects[reading->subject].consequence);
    cloud->fact_calls--;
    reading->asking = false;
    reading->answered = true;
    reading->failing = error->cause != CAUSE_NONE;
    take_answer(engine, reading->facts, reading->subject, reading->failing ? NULL : reply);
    reading->due_ms = next_reading_ms(engine, reading);
    if (error->cause == CAUSE_AUTH && !reservation_begins_ms(engine, reading->facts))
        put_off_after_denial(engine, reading);
}

static bool is_needed_now(const struct facts *facts)
{
    EACH (const struct pool, pool, facts->pools) {
        if (pool->nodeset->needy > 0)
            return true;
    }
    return false;
}

static void read_if_due(struct engine *engine, struct facts *facts)
{
    struct pool *pool = first_pool(facts);
    for (struct reading *reading = facts->readings; reading < facts->readings + SUBJECTS;
         reading++) {
        if (!reading->wanted || reading->asking || pool->cloud->fact_calls == MAX_CALLS_PER_CLOUD ||
            !poll_due_or_wake_at(engine, reading->due_ms))
            continue;
        reading->asking = true;
        pool->cloud->fact_calls++;
        struct cloud_call call = {pool->cloud, on_answer, reading};
        outbox_cloud_call(engine, subjects[reading->subject].op, call)->pool = pool->config;
    }
}

void facts_read_if_due(struct engine *engine)
{
    EACH (struct facts, facts, engine->facts) {
        if (is_needed_now(facts))
            read_if_due(engine, facts);
    }
    EACH (struct facts, facts, engine->facts)
        read_if_due(engine, facts);
}

void facts_doubt(struct engine *engine, const struct pool *pool)
{
    for (enum subject subject = 0; subject < SUBJECTS; subject++)
        pool->facts->readings[subject].due_ms = 0;
    engine_need_step(engine);
}

bool facts_awaited(struct engine *engine, const struct pool *pool)
{
    for (enum subject subject = 0; subject < SUBJECTS; subject++) {
        const struct reading *reading = &pool->facts->readings[subject];
        if (reading->wanted && !reading->answered)
            return !due_or_wake_at(engine, engine->started_ms + FIRST_ANSWER_WAIT_MS);
    }
    return false;
}

/* What is known of each pool: exactly within a round of launches, and through its breaker after. */
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/zoned_time.h"
#include "config/descriptor.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

/* How long a round's refusal is believed while jobs that cannot be requeued keep asking. */
#define ROUND_MEMORY_MS (10 * SECOND_MS)
#define BOOT_FAILURES_TO_TRIP 3
#define PROBE_GRACE_MS MINUTE_MS

static void append_field(GString *text, const char *value)
{
    g_string_append_printf(text, "%s|", value ? value : "");
}

static char *stock_of(const struct pool_config *config)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s|%d|%" G_GINT64_FORMAT "|", config->cloud->name, config->market,
                    config->max_price_micros);
    EACH (char, type, config->types)
        append_field(text, type);
    EACH (char, subnet, config->subnets)
        append_field(text, subnet);
    append_field(text, config->zone);
    g_string_append_printf(text, "%d|%" G_GINT64_FORMAT "|", config->ocpus,
                           config->shape_memory_mib);
    append_field(text, config->reservation);
    append_field(text, config->placement_per_job ? "(per job)" : config->placement);
    if (config->types->len == 0 || (config->subnets->len == 0 && !config->zone))
        append_field(text, config->template);
    /* Such a pool has a capacity of its own, or asks for something that we cannot compare. */
    if (config->cloud->provider->on_this_machine || config->extra)
        g_string_append_printf(text, "%s/%s", config->nodeset->name, config->name);
    return g_string_free(text, FALSE);
}

static void round_forget(struct pool *pool)
{
    for (int zone_slot = 0; zone_slot < pool->zone_slot_count; zone_slot++)
        pool->round.left[zone_slot] = UNLIMITED;
    pool->round.refused_ms = 0;
    pool->round.just_refused = false;
}

static struct pool *pool_create(struct engine *engine, struct nodeset *nodeset,
                                const struct pool_config *config)
{
    struct pool *pool = g_new0(struct pool, 1);
    pool->config = config;
    pool->nodeset = nodeset;
    pool->cloud = engine_cloud(engine, config->cloud->name);
    pool->stock = stock_of(config);
    pool->settings = launch_settings(engine, config);
    pool->zone_slot_count = config->subnets->len > 1 ? (int)config->subnets->len + 1 : 1;
    pool->round.left = g_new(int, pool->zone_slot_count);
    round_forget(pool);
    pool->row = (struct pool_row){
        .nodeset = g_strdup(nodeset->config->name),
        .name = g_strdup(config->name),
        .definition =
            g_strdup_printf("%s|%s|%s|%d", pool->stock, config->template ? config->template : "",
                            config->image ? config->image : "", config->capacity),
        .quota_ceiling = -1,
    };
    return pool;
}

static void pool_free(struct pool *pool)
{
    row_fields_clear(ROW_POOL, &pool->row);
    cloud_error_copy(&pool->round.error, &(struct cloud_error){0});
    g_free(pool->round.left);
    g_free(pool->stock);
    g_free(pool->settings);
    g_free(pool);
}

void pools_create(struct engine *engine)
{
    engine->pools = OWNING_ARRAY(pool_free);
    engine->needy = g_ptr_array_new();
    EACH (struct node, node, engine->nodes)
        node->plan_index = -1;
    EACH (struct nodeset, nodeset, engine->nodesets) {
        nodeset->pools = g_ptr_array_new();
        EACH (struct pool_config, config, nodeset->config->pools) {
            struct pool *pool = pool_create(engine, nodeset, config);
            g_ptr_array_add(nodeset->pools, pool);
            g_ptr_array_add(engine->pools, pool);
        }
    }
}

void pools_destroy(struct engine *engine)
{
    EACH (struct nodeset, nodeset, engine->nodesets)
        g_ptr_array_unref(nodeset->pools);
    g_ptr_array_unref(engine->needy);
    g_ptr_array_unref(engine->pools);
}

struct pool *engine_pool(const struct engine *engine, const char *nodeset, const char *name)
{
    EACH (struct pool, pool, engine->pools) {
        if (g_strcmp0(pool->config->name, name) == 0 &&
            g_strcmp0(pool->nodeset->config->name, nodeset) == 0)
            return pool;
    }
    return NULL;
}

void pool_restore(struct engine *engine, const struct pool_row *row)
{
    struct pool *pool = engine_pool(engine, row->nodeset, row->name);
    if (pool && engine->config->breaker.enabled &&
        g_strcmp0(pool->row.definition, row->definition) == 0)
        row_fields_copy(ROW_POOL, &pool->row, row);
    else
        outbox_delete(engine, ROW_POOL, row);
}

void pools_save(struct engine *engine)
{
    EACH (struct pool, pool, engine->pools) {
        if (pool->row.breaker.changed_ms || pool->row.reclaim_ms)
            outbox_save(engine, ROW_POOL, &pool->row);
    }
}

int pool_zone_slot(const struct pool *pool, const char *zone)
{
    guint index = 0;
    if (pool->zone_slot_count > 1 && zone &&
        g_ptr_array_find_with_equal_func(pool->config->subnets, zone, g_str_equal, &index))
        return (int)index + 1;
    return 0;
}

static bool same_types(const struct pool_config *a, const struct pool_config *b)
{
    if (a->types->len != b->types->len)
        return false;
    for (guint i = 0; i < a->types->len; i++) {
        if (strcmp(a->types->pdata[i], b->types->pdata[i]) != 0)
            return false;
    }
    return a->types->len > 0;
}

/* Whether what happened in `pool`, for this cause, holds for `other` as well. */
static bool pools_share(const struct pool *pool, const struct pool *other, enum cause cause,
                        enum cloud_scope scope)
{
    if (pool == other || pool->cloud != other->cloud)
        return pool == other;
    if (scope == SCOPE_CLOUD)
        return true;
    /* Reserved instances were counted against the quota when they were reserved. */
    if (scope == SCOPE_TYPE && pool->config->market == other->config->market &&
        same_types(pool->config, other->config) && !other->config->reservation)
        return true;
    /* Any other quota may be one of disks or addresses, which are the template's. */
    bool same_template = g_strcmp0(pool->config->template, other->config->template) == 0;
    return (cause == CAUSE_NO_CAPACITY || (cause == CAUSE_QUOTA && same_template)) &&
           strcmp(pool->stock, other->stock) == 0;
}

static void tell_state(struct engine *engine, struct pool *pool)
{
    const struct breaker *breaker = &pool->row.breaker;
    bool waits = breaker_waits(breaker);
    g_autoptr(GString) detail = g_string_new(NULL);
    if (waits) {
        struct blame blame = pool_blame(engine, pool);
        g_autofree char *phrase = blame_phrase(&blame);
        g_autofree char *time = zoned_time_seen_from(breaker->next_try_ms + engine->skew_ms,
                                                     engine_wall_ms(engine, engine->now_ms));
        g_string_printf(detail, ": %s; next try %s", phrase, time);
    }
    if (breaker->state == BREAKER_LIMITED || breaker->state == BREAKER_RECOVERING)
        g_string_append_printf(detail, "; up to %d at a time may go", breaker->allowance);
    outbox_tell(engine, "breaker",
                (struct about){.pool = pool, .code = pool->row.code, .warning = waits},
                "pool %s/%s is %s%s", pool->row.nodeset, pool->row.name,
                breaker_state_name(breaker->state), detail->str);
}

static void breaker_changed(struct engine *engine, struct pool *pool, const struct breaker *before)
{
    const struct breaker *after = &pool->row.breaker;
    if (after->state == BREAKER_OK) {
        g_clear_pointer(&pool->row.code, g_free);
        g_clear_pointer(&pool->row.message, g_free);
        pool->row.quota_ceiling = -1;
    }
    if (after->state == BREAKER_PROBING && before->state != BREAKER_PROBING &&
        !pool->round.unsettled)
        round_forget(pool);
    if (after->state != before->state || after->allowance != before->allowance)
        tell_state(engine, pool);
    outbox_save(engine, ROW_POOL, &pool->row);
    engine_need_step(engine);
}

static void trip(struct engine *engine, struct pool *pool, const struct cloud_error *error,
                 int size)
{
    struct breaker before = pool->row.breaker;
    struct breaker_config config = engine->config->breaker;
    /* Reserved capacity is paid for from the minute that it comes, so the wait does not grow. */
    if (pool->config->reservation && error->cause == CAUSE_NO_CAPACITY)
        config.max_cooldown_ms = config.cooldown_ms;
    breaker_refuse(&pool->row.breaker, &config, error->cause, size,
                   g_rand_double_range(engine->random, -1, 1), engine->now_ms);
    if (pool->row.breaker.cause == error->cause) {
        text_replace(&pool->row.code, error->code);
        text_replace(&pool->row.message, error->message);
    }
    breaker_changed(engine, pool, &before);
}

static void succeed(struct engine *engine, struct pool *pool, int count)
{
    struct breaker before = pool->row.breaker;
    breaker_succeed(&pool->row.breaker, count, (int)pool->nodeset->nodes->len, engine->now_ms);
    pool->row.breaker.refusing_since_ms = 0;
    if (before.state != BREAKER_OK)
        breaker_changed(engine, pool, &before);
}

/* The answer to a launch from before the breaker's last turn neither closes nor escalates it. */
static bool is_news(const struct pool *pool, const struct launch *launch)
{
    return launch->row.created_ms >= pool->row.breaker.changed_ms;
}

void pool_launch_sent(struct engine *engine, struct pool *pool)
{
    if (pool->row.breaker.state != BREAKER_PROBING)
        return;
    breaker_launch_sent(&pool->row.breaker, engine->now_ms);
    outbox_save(engine, ROW_POOL, &pool->row);
}

static void round_granted(struct pool *pool, const struct launch *launch, int count)
{
    if (!pool->round.refused_ms || launch->serial < pool->round.serial)
        return;
    pool->round.just_refused = false;
    /* What one zone gave says nothing of the others. */
    int zone_slot = pool_zone_slot(pool, launch->row.zone);
    int *left = &pool->round.left[zone_slot];
    if (*left != UNLIMITED && (zone_slot > 0 || pool->zone_slot_count == 1))
        *left = MAX(0, *left - count);
}

/* Such a pool grants launches all the while, so only its wait reopens it. */
static bool closed_for_reclaims(const struct pool *pool)
{
    return breaker_waits(&pool->row.breaker) && g_strcmp0(pool->row.code, CODE_RECLAIMED) == 0;
}

void pool_granted(struct engine *engine, const struct launch *launch, int count)
{
    EACH (struct pool, pool, engine->pools) {
        enum cause cause = pool->row.breaker.cause;
        bool twin = pools_share(launch->pool, pool, CAUSE_NO_CAPACITY, SCOPE_POOL);
        if (twin) {
            pool->granted_ms = engine->now_ms;
            round_granted(pool, launch, count);
        }
        if (cause != CAUSE_BOOT_FAILURE && !closed_for_reclaims(pool) && is_news(pool, launch) &&
            pools_share(launch->pool, pool, cause, SCOPE_POOL))
            succeed(engine, pool, count);
    }
}

void pool_refused(struct engine *engine, const struct launch *launch, int left,
                  const struct cloud_error *error)
{
    bool of_zone = launch->row.zone && error->cause == CAUSE_NO_CAPACITY;
    EACH (struct pool, pool, engine->pools) {
        if (!pools_share(launch->pool, pool, error->cause, error->scope))
            continue;
        struct round *round = &pool->round;
        int zone_slot = of_zone ? pool_zone_slot(pool, launch->row.zone) : 0;
        if (left < round->left[zone_slot]) {
            round->just_refused |= zone_slot == 0 && round->left[0] == UNLIMITED;
            round->left[zone_slot] = left;
            round->serial = engine->next_call_id;
        }
        round->refused_ms = engine->now_ms;
        pool->granted_ms = 0;
        cloud_error_copy(&round->error, error);
        bool outdated = breaker_admits_any_job(&pool->row.breaker) && !is_news(pool, launch);
        round->unsettled |= zone_slot == 0 && !outdated;
        round->own_refusal |= pool == launch->pool;
    }
}

void pool_unusable(struct engine *engine, struct pool *pool, const struct cloud_error *error)
{
    struct launch latest = {.row.created_ms = engine->now_ms, .pool = pool};
    pool_refused(engine, &latest, 0, error);
}

void pool_over_quota(struct engine *engine, struct pool *pool, int left)
{
    const struct cloud_quota *quota = pool->facts->binding;
    g_autofree char *message = g_strdup_printf("the quota for %s is %" G_GINT64_FORMAT " %s",
                                               quota->name, quota->limit, quota->unit);
    struct launch unsent = {.row.created_ms = engine->now_ms, .pool = pool};
    pool_refused(engine, &unsent, left,
                 &(struct cloud_error){CAUSE_QUOTA, .code = CODE_OVER_QUOTA, .message = message});
}

static int instances_under_quota(const struct engine *engine, const struct pool *pool)
{
    int count = 0;
    EACH (struct instance, instance, engine->instances)
        count += instance->cloud == pool->cloud && instance->row.state != INSTANCE_GONE;
    return count;
}

static bool source_unsettled(const struct engine *engine, const struct pool *pool)
{
    EACH (struct pool, other, engine->pools) {
        if (other != pool && other->round.unsettled && other->round.own_refusal &&
            pools_share(other, pool, other->round.error.cause, other->round.error.scope))
            return true;
    }
    return false;
}

void pool_settle(struct engine *engine, struct pool *pool, bool passed_over)
{
    struct round *round = &pool->round;
    /* A pool that only heard of a refusal waits to hear how that round ends. */
    if (!passed_over && !round->own_refusal && source_unsettled(engine, pool))
        return;
    round->unsettled = round->own_refusal = false;
    engine_need_step(engine);
    /* A refusal halves the allowance, unless the quota itself has said what fits. */
    bool exact = g_strcmp0(round->error.code, CODE_OVER_QUOTA) == 0;
    int size = (exact ? 2 : 1) * MIN(round->left[0], UNLIMITED / 4) + 1;
    if (round->error.cause == CAUSE_QUOTA && pool->facts->quotas && !exact)
        facts_doubt(engine, pool);
    if (round->error.cause == CAUSE_QUOTA)
        pool->row.quota_ceiling = round->left[0] + instances_under_quota(engine, pool);
    if (engine->config->breaker.enabled)
        trip(engine, pool, &round->error, size);
    else if (!pool->row.breaker.refusing_since_ms)
        pool->row.breaker.refusing_since_ms = engine->now_ms;
}

void pool_booted(struct engine *engine, const struct instance *instance)
{
    struct pool *pool = instance->pool;
    if (!pool)
        return;
    pool->last_good_boot_ms = MAX(pool->last_good_boot_ms, instance->row.launched_ms);
    if (pool->row.boot_failures > 0) {
        pool->row.boot_failures = 0;
        outbox_save(engine, ROW_POOL, &pool->row);
    }
    if (pool->row.breaker.cause == CAUSE_BOOT_FAILURE &&
        instance->row.launched_ms >= pool->row.breaker.changed_ms)
        succeed(engine, pool, 1);
}

void pool_boot_failed(struct engine *engine, const struct instance *instance,
                      const struct cloud_error *error)
{
    struct pool *pool = instance->pool;
    /* Stragglers of a launch whose other instances came up say nothing about the image. */
    if (!pool || !engine->config->breaker.enabled ||
        instance->row.launched_ms <= pool->last_good_boot_ms)
        return;
    const struct breaker *breaker = &pool->row.breaker;
    bool told = breaker->cause == error->cause &&
                (error->cause == CAUSE_BOOT_FAILURE || breaker_waits(breaker));
    if (told && instance->row.launched_ms < breaker->changed_ms)
        return;
    if (++pool->row.boot_failures < BOOT_FAILURES_TO_TRIP) {
        outbox_save(engine, ROW_POOL, &pool->row);
        return;
    }
    trip(engine, pool, error, 1);
}

/* The two times are kept apart from the breaker, so that a pool which has reopened is closed again
 * by its next reclaim. */
static void count_reclaim(struct engine *engine, struct pool *pool)
{
    int64_t first_ms = pool->row.earlier_reclaim_ms;
    pool->row.earlier_reclaim_ms = pool->row.reclaim_ms;
    pool->row.reclaim_ms = engine->now_ms;
    outbox_save(engine, ROW_POOL, &pool->row);
    int64_t within_ms = engine->now_ms - first_ms;
    if (!first_ms || within_ms > RECLAIMS_COUNT_FOR_MS || closed_for_reclaims(pool))
        return;
    g_autofree char *within =
        units_format_duration((MAX(within_ms, 0) / SECOND_MS + 1) * SECOND_MS);
    g_autofree char *message = g_strdup_printf("3 instances were taken back within %s", within);
    trip(engine, pool,
         &(struct cloud_error){CAUSE_NO_CAPACITY, .code = CODE_RECLAIMED, .message = message}, 1);
}

void pool_reclaimed(struct engine *engine, const struct instance *instance)
{
    if (!instance->pool || instance->row.reclaim_counted || !engine->config->breaker.enabled)
        return;
    instance_set_reclaim_counted(g_hash_table_lookup(instance->cloud->instances, instance->row.id));
    engine_need_step(engine);
    EACH (struct pool, pool, engine->pools) {
        if (pools_share(instance->pool, pool, CAUSE_NO_CAPACITY, SCOPE_POOL))
            count_reclaim(engine, pool);
    }
}

bool pool_fell_short(const struct pool *pool)
{
    return pool->row.breaker.state != BREAKER_OK || pool->row.breaker.refusing_since_ms;
}

/* Throttling is the account's. Any other error is taken for the pool's own. */
bool pool_has_transient_error(const struct pool *pool)
{
    const struct cloud_error *error = &pool->cloud->transient_error;
    return error->cause == CAUSE_THROTTLED ||
           (error->cause &&
            (error->scope == SCOPE_CLOUD || pool->cloud->transient_error_pool == pool));
}

static void probe(struct engine *engine, struct pool *pool)
{
    struct breaker before = pool->row.breaker;
    breaker_probe(&pool->row.breaker, engine->now_ms);
    if (breaker_waits(&before))
        breaker_changed(engine, pool, &before);
    if (!pool->round.unsettled)
        round_forget(pool);
}

void pool_has_more(struct engine *engine, struct pool *pool, enum cause cause)
{
    if (pool->row.breaker.cause == cause)
        probe(engine, pool);
}

void pools_quota_freed(struct engine *engine, const struct cloud *cloud)
{
    EACH (struct pool, pool, engine->pools) {
        if (pool->cloud == cloud)
            pool_has_more(engine, pool, CAUSE_QUOTA);
    }
}

int engine_retry(struct engine *engine, const char *nodeset, struct moment now, struct error *err)
{
    engine_enter(engine, now);
    if (nodeset && !engine_nodeset(engine, nodeset))
        return error_set(err, ERROR_NOT_FOUND, "there is no nodeset %s", nodeset);
    EACH (struct pool, pool, engine->pools) {
        if (nodeset && strcmp(pool->row.nodeset, nodeset) != 0)
            continue;
        facts_doubt(engine, pool);
        probe(engine, pool);
    }
    static_nodes_retry(engine, nodeset);
    return 0;
}

void engine_retry_held(struct engine *engine, struct moment now)
{
    engine_enter(engine, now);
    EACH (struct pool, pool, engine->pools) {
        if (pool->row.breaker.state == BREAKER_HELD)
            probe(engine, pool);
    }
}

static bool pool_has_launch(const struct engine *engine, const struct pool *pool)
{
    return launches_open(engine, pool, -1) > 0;
}

static void advance_round(struct engine *engine, struct pool *pool)
{
    if (!pool->round.refused_ms || pool->round.unsettled || pool_has_launch(engine, pool))
        return;
    int64_t memory_ms = MIN(ROUND_MEMORY_MS, MAX(engine->config->breaker.cooldown_ms, SECOND_MS));
    bool over = pool->nodeset->needy == 0 && !engine->demand_unclear;
    if (over || due_or_wake_at(engine, pool->round.refused_ms + memory_ms))
        round_forget(pool);
}

void pools_advance(struct engine *engine)
{
    int64_t probe_timeout_ms = engine->settings.resume_timeout_ms + PROBE_GRACE_MS;
    EACH (struct pool, pool, engine->pools) {
        struct breaker *breaker = &pool->row.breaker;
        advance_round(engine, pool);
        /* A probe that was withdrawn has shown nothing, and is offered again. */
        if (breaker->probe_sent_ms && !pool->round.unsettled && pool->nodeset->needy == 0 &&
            !pool_has_launch(engine, pool) && !pool_probe_is_booting(engine, pool))
            breaker->probe_sent_ms = 0;
        struct breaker before = *breaker;
        due_or_wake_at(engine, breaker_advance(breaker, &engine->config->breaker, probe_timeout_ms,
                                               engine->now_ms));
        if (breaker->state != before.state || breaker->level != before.level)
            breaker_changed(engine, pool, &before);
    }
}

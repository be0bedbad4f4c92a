#include "sim/faults/placement.h"

#include "base/each.h"

/* As docs/failover.md has them. */
#define MOST_MOVES 8
#define MOVE_WITHIN_MS (45 * SECOND_MS)
/* A young instance is asked about every five seconds, and then Slurm is changed and read. */
#define PROOF_TAKES_MS (10 * SECOND_MS)
#define RECLAIMS_COUNT_FOR_MS (30 * MINUTE_MS)

void placement_reclaim_pool(struct run *run)
{
    const struct model_instance *sample =
        timeline_pick_from(run->timeline, run->world->cloud->instances);
    for (int left = pick(run, 1, 4); sample && sample->token && left > 0; left--) {
        EACH (struct model_instance, instance, run->world->cloud->instances) {
            if (instance->token && instance->stock == sample->stock)
                model_cloud_strike(run->world->cloud, instance, MISHAP_PREEMPTED);
        }
        world_run(run->world, pick(run, 5, 90) * SECOND_MS);
    }
}

static void set_pool_capacity(struct run *run, const struct random_pool *pool, int capacity)
{
    for (int type = pool->type; type < pool->type + pool->types; type++) {
        for (int subnet = pool->subnet; subnet < pool->subnet + pool->subnets; subnet++)
            set_capacity(run, type, subnet, capacity);
    }
}

void placement_mix_nodes(struct run *run)
{
    const struct random_nodeset *nodeset = &run->cluster.nodesets[run->cluster.nodeset_count - 1];
    struct model_slurm *slurm = run->world->slurm;
    if (nodeset->pool_count < 2 || slurm->jobs->len > 20)
        return;
    struct job_spec half = {.parts = {{nodeset->name, nodeset->nodes / 2}},
                            .cpus_per_node = chance(run, 30) ? NODE_CPUS - 1 : 0,
                            .run_ms = 90 * SECOND_MS};
    for (int pool = 0; pool < 2; pool++) {
        set_pool_capacity(run, &nodeset->pools[pool], MODEL_AMPLE);
        set_pool_capacity(run, &nodeset->pools[!pool], 0);
        model_jobs_submit(slurm, &half);
        world_run(run->world, 15 * SECOND_MS);
    }
    if (chance(run, 50))
        set_pool_capacity(run, &nodeset->pools[0], MODEL_AMPLE);
    struct job_spec whole = {
        .parts = {{nodeset->name, pick(run, nodeset->nodes / 2 + 1, nodeset->nodes)}},
        .cpus_per_node = chance(run, 50),
        .run_ms = 30 * SECOND_MS,
        .no_requeue = chance(run, 40)};
    whole.interactive = whole.no_requeue && chance(run, 25);
    model_jobs_submit(slurm, &whole);
    world_run(run->world, pick(run, 0, 150) * SECOND_MS);
}

static const struct pool_config *pool_of(const struct world *world, const struct model_node *node)
{
    const struct model_instance *instance = node->instance;
    EACH (const struct nodeset_config, nodeset, world->config->nodesets) {
        EACH (const struct pool_config, pool, nodeset->pools) {
            if (instance && g_strcmp0(nodeset->name, node->nodeset) == 0 &&
                g_strcmp0(pool->name, instance->tags.pool) == 0)
                return pool;
        }
    }
    return NULL;
}

static bool slurm_is_failing(const struct timeline *timeline)
{
    static const enum fault faults[] = {FAULT_READ_FAILS, FAULT_READ_SLOW, FAULT_READ_WITHOUT_JOBS,
                                        FAULT_CHANGE_HALF_APPLIED};
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        if (timeline->faults[faults[i]].percent || timeline->faults[faults[i]].next)
            return true;
    }
    return false;
}

/* Whether the daemon knew the node's instance, and had seen that it is the node's. */
static bool is_in_books(const struct world *world, const struct model_node *node)
{
    const struct model_instance *instance = node->instance;
    const struct instance_row *row =
        model_store_instance(world->store, instance->cloud, instance->id);
    return row && (row->state == INSTANCE_BOOTING || row->state == INSTANCE_RUNNING) &&
           g_strcmp0(row->node, node->name) == 0 && model_node_works(node);
}

/* Whether it was booting when the daemon began, and the cloud has not shown it for all the time
 * that the job could be held. */
static bool is_unproven(const struct world *world, const struct model_job *job,
                        const struct model_instance *instance)
{
    const struct timeline *timeline = world->timeline;
    bool hidden = timeline->now_ms < instance->visible_ms + PROOF_TAKES_MS ||
                  timeline->faults[FAULT_DESCRIBE_FAILS].percent;
    return hidden && instance->launched_ms < world->started_ms &&
           timeline->now_ms - job->allocated_ms >= MOVE_WITHIN_MS &&
           model_store_instance(world->store, instance->cloud, instance->id)->state ==
               INSTANCE_BOOTING;
}

static bool counts_for(const struct world *world, const struct model_job *job,
                       const struct model_node *node)
{
    return is_in_books(world, node) && !is_unproven(world, job, node->instance);
}

static bool could_have_been_moved(const struct world *world, const struct model_job *job)
{
    int64_t now_ms = world->timeline->now_ms;
    bool failed =
        slurm_is_failing(world->timeline) || world->last_failed_read_ms > job->allocated_ms;
    bool out_of_time = now_ms - job->allocated_ms >= MOVE_WITHIN_MS && failed;
    return !job->spec.interactive && !job->prolog.unheard && !world->observe && !out_of_time &&
           job->restarts < MOST_MOVES && now_ms - world->started_ms > MINUTE_MS;
}

void placement_check_start(struct world *world, const struct model_job *job)
{
    if (!could_have_been_moved(world, job))
        return;
    EACH (const struct model_node, node, job->nodes) {
        const struct pool_config *pool = pool_of(world, node);
        if (!pool || !counts_for(world, job, node))
            continue;
        /* Only the database says that its Requeue=1 is ours. */
        bool looks_rerunnable = job->requeue_lent && world->lives_forgotten;
        if (job->spec.no_requeue && !looks_rerunnable && pool->market == MARKET_SPOT &&
            pool->nodeset->spot_for == SPOT_FOR_REQUEUEABLE)
            timeline_violate(world->timeline, "on spot", "job %u begins on %s", job->id,
                             node->name);
        EACH (const struct model_node, other, job->nodes) {
            const struct pool_config *others = pool_of(world, other);
            if (others && others->nodeset == pool->nodeset && pool->nodeset->single_pool &&
                counts_for(world, job, other) &&
                (others != pool ||
                 !g_str_equal(other->instance->stock->subnet, node->instance->stock->subnet)))
                timeline_violate(world->timeline, "spans pools", "job %u begins on %s and %s",
                                 job->id, node->name, other->name);
        }
    }
}

void placement_check_job_change(struct world *world, const struct model_job *job,
                                const struct slurm_change *change)
{
    if (change->kind == CHANGE_JOB_REQUEUE && job->spec.no_requeue && job->state == JOB_RUNNING)
        timeline_violate(world->timeline, "run twice", "job %u is requeued after it began",
                         job->id);
    if (change->kind == CHANGE_JOB_MAY_REQUEUE && (!job->spec.no_requeue || job->spec.interactive))
        timeline_violate(world->timeline, "run twice", "the Requeue of job %u is changed", job->id);
}

/* The stored instances of the pool that are counted as reclaimed, and were launched so lately that
 * all of them must count still. */
static int count_reclaims(const struct world *world, const struct pool_row *pool)
{
    int count = 0;
    EACH (const struct row, row, world->store->rows[ROW_INSTANCE]) {
        const struct instance_row *held = &row->as.instance;
        const struct model_instance *instance = model_cloud_find(world->cloud, held->id);
        count += held->reclaim_counted && g_strcmp0(held->nodeset, pool->nodeset) == 0 &&
                 g_strcmp0(held->pool, pool->name) == 0 &&
                 instance->launched_ms >
                     MAX(world->started_ms, world->timeline->now_ms - RECLAIMS_COUNT_FOR_MS);
    }
    return count;
}

void placement_check_store(struct world *world, const GPtrArray *rows)
{
    int64_t wall_ms = timeline_moment(world->timeline).wall_ms;
    EACH (const struct row, row, rows) {
        const struct pool_row *pool = &row->as.pool;
        if (row->kind != ROW_POOL || row->deleted)
            continue;
        /* The last row of a commit is the one that stays. */
        bool last = true;
        for (guint i = row_at + 1; i < rows->len; i++) {
            const struct row *later = rows->pdata[i];
            last &= later->kind != ROW_POOL || !g_str_equal(later->as.pool.name, pool->name) ||
                    !g_str_equal(later->as.pool.nodeset, pool->nodeset);
        }
        if (last && pool->reclaim_ms == wall_ms && count_reclaims(world, pool) >= 3 &&
            breaker_allowance(&pool->breaker) > 0 && pool->breaker.state != BREAKER_PROBING)
            timeline_violate(world->timeline, "reclaiming pool", "%s/%s stays open", pool->nodeset,
                             pool->name);
    }
}

char *placement_find_lent_job(const struct run *run)
{
    EACH (const struct model_job, job, run->world->slurm->jobs) {
        if (job->requeue_lent && job->state != JOB_ENDED)
            return g_strdup_printf("job %u", job->id);
    }
    return NULL;
}

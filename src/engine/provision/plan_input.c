/* Describes the pools, spares, nodes and jobs that one plan is about. */
#include "engine/boots/boots.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

#define PROVEN_FOR_MS MINUTE_MS
/* The clouds bill a minute for an instance, however soon its boot fails. */
#define BOOT_RETRY_MS MINUTE_MS
#define STALLED_AFTER_MS (15 * SECOND_MS)
/* We hear of a job a moment after Slurm has found that it ends in time. */
#define DEMAND_LAG_MS (5 * SECOND_MS)
#define WORTH_WAITING_MS (30 * SECOND_MS)

/* Slurm has set it down by now, or is about to, though no read can show that. */
static bool timed_out_unseen(const struct engine *engine, const struct node *node)
{
    return node_booting(node) && !node->instance && !slurm_view_is_current(engine) &&
           engine->now_ms >= node_deadline_ms(engine, node);
}

static bool node_ready_to_plan(struct engine *engine, const struct node *node)
{
    return !node->hooked && !node->changed && node->unexplained_reads != 1 &&
           !timed_out_unseen(engine, node) && !node->nodeset->awaits_listing &&
           !node_may_have_instance(engine, node);
}

static struct plan_pool *planned_pool(const struct plan_input *input, const struct pool *pool)
{
    struct plan_nodeset *nodeset = &input->nodesets[pool->nodeset->index];
    guint index = 0;
    g_ptr_array_find(pool->nodeset->pools, pool, &index);
    return &nodeset->pools[index];
}

static void describe_pool(struct engine *engine, struct pool *pool, struct plan_pool *out)
{
    int64_t opens_ms = pool_opens_ms(pool);
    bool early = !due_or_wake_at(engine, opens_ms);
    int64_t last_ms = pool_last_job_ms(engine, pool);
    bool halted = pool_halted(engine, pool);
    const struct failed_boot *failure = pool_failing_boot(engine, pool);
    *out = (struct plan_pool){
        .owner = pool,
        .allowance = halted ? 0 : breaker_allowance(&pool->row.breaker),
        .resting = failure && !due_or_wake_at(engine, failure->row.launched_ms + BOOT_RETRY_MS),
        .admits_any_job = !halted && breaker_admits_any_job(&pool->row.breaker),
        .forbidden = pool_forbidden(engine, pool),
        .undescribed = facts_awaited(engine, pool),
        .ceiling = pool->facts->ceiling,
        .ends_ms = last_ms == NEVER_MS ? NEVER_MS : last_ms - engine->skew_ms + DEMAND_LAG_MS,
        .quota_leaves = UNLIMITED,
        .too_early = early,
        .opens_soon =
            !pool_forbidden(engine, pool) && early && opens_ms - engine->now_ms <= WORTH_WAITING_MS,
        .early_off_spot = !due_or_wake_at(engine, pool_opens_off_spot_ms(pool)),
        .spot = pool_is_spot(pool),
        .proven = pool->granted_ms && engine->now_ms - pool->granted_ms < PROVEN_FOR_MS,
        .just_refused = pool->round.just_refused,
        .fell_short = pool_fell_short(pool),
        .over_quota = pool_fell_short(pool) && (pool->row.breaker.cause == CAUSE_QUOTA ||
                                                pool->round.error.cause == CAUSE_QUOTA),
        .names_nodes = pool->config->naming == NAMING_NODE || pool->config->placement_per_job,
        .max_batch = pool->cloud->config->max_batch,
        .price_micros = pool_price(pool),
        .zone_slots = g_new0(struct plan_zone_slot, pool->zone_slot_count),
        .zone_slot_count = pool->zone_slot_count,
        .shares = g_array_new(FALSE, FALSE, sizeof(struct plan_share)),
        .claims = g_ptr_array_new(),
    };
    for (int zone_slot = 0; zone_slot < pool->zone_slot_count; zone_slot++) {
        out->zone_slots[zone_slot].left = pool->round.left[zone_slot];
        out->zone_slots[zone_slot].in_flight = launches_open(engine, pool, zone_slot);
    }
}

/* An image that goes by its host name starts slurmd without waiting to be given its node. The node
 * may have stopped answering since, because Slurm still has a former address for it. */
static bool assign_if_up(struct engine *engine, struct instance *spare)
{
    struct node *node = engine_node(engine, spare->row.node);
    if (!node || !node->known || node->instance || node_lost(node) || node_asleep(node) ||
        node_booting(node) || node_written_off(node))
        return false;
    instance_assign(spare, node, node->had_job);
    outbox_tell(engine, "paired", (struct about){node->nodeset, spare->pool, .count = 1},
                "%s is the instance of %s, going by its name", spare->row.id, node->name);
    return true;
}

static void describe_supply(struct engine *engine, struct plan_input *input)
{
    struct plan_pool *next = input->pools;
    EACH (struct nodeset, nodeset, engine->nodesets) {
        input->nodesets[nodeset->index] = (struct plan_nodeset){
            .strategy = nodeset->config->strategy,
            .single_pool = nodeset->config->single_pool,
            .ceiling = nodeset_ceiling(nodeset),
            .scarce = nodeset->config->gpus > 0,
            .pools = next,
            .pool_count = (int)nodeset->pools->len,
        };
        EACH (struct pool, pool, nodeset->pools) {
            describe_pool(engine, pool, next);
            next++->purse = &input->purse;
        }
    }
    EACH (struct instance, instance, engine->in_transit) {
        if (instance->row.state != INSTANCE_SPARE || instance->may_serve_a_node ||
            assign_if_up(engine, instance))
            continue;
        if (!instance->pool) {
            instance_discard(engine, instance, "its pool has left the configuration");
            continue;
        }
        g_ptr_array_add(input->spares, instance);
        if (!spare_made_for(instance))
            planned_pool(input, instance->pool)
                ->zone_slots[pool_zone_slot(instance->pool, instance->row.zone)]
                .spares++;
    }
}

static void pin_part(const struct plan_input *input, const struct demand *demand,
                     const struct nodeset *nodeset, struct plan_part *part)
{
    const struct instance *tie = demand_tie(demand, nodeset);
    if (!tie)
        return;
    part->pinned = planned_pool(input, tie->pool);
    part->pinned_zone_slot = place_of(tie).zone_slot;
    part->has_siblings = true;
    EACH (const struct node, node, demand->nodes)
        part->pinned_count +=
            node->nodeset == nodeset && node->instance && node->instance->pool == tie->pool;
}

static struct plan_part *add_part(struct plan_input *input, struct plan_job *job,
                                  const struct nodeset *nodeset)
{
    struct plan_part *part = &input->parts[input->part_count++];
    job->part_count++;
    *part = (struct plan_part){.nodeset = &input->nodesets[nodeset->index],
                               .nodes = &input->links[input->link_count]};
    return part;
}

static void add_link(struct plan_input *input, struct plan_part *part, const struct node *node)
{
    input->links[input->link_count++] = &input->nodes[node->plan_index];
    part->node_count++;
    part->ends_ms = MAX(part->ends_ms, node->jobs_end_ms);
    part->off_spot |= node->has_job_off_spot;
    part->end_unknown |=
        node->jobs_end_unknown || (node->jobs == 0 && node->slurm.base == NODE_BASE_BUSY);
}

static struct plan_job *add_job(struct plan_input *input, void *owner)
{
    struct plan_job *job = &input->jobs[input->job_count++];
    *job = (struct plan_job){.owner = owner, .parts = &input->parts[input->part_count]};
    return job;
}

static bool job_has_part(const struct plan_job *job, const struct plan_nodeset *nodeset)
{
    for (int i = 0; i < job->part_count; i++) {
        if (job->parts[i].nodeset == nodeset)
            return true;
    }
    return false;
}

/* Other launches may have closed the breakers since the pools fell short of this job. */
static void recall_shortfall(const struct displaced *displaced, struct plan_nodeset *nodeset)
{
    enum cause cause = displaced ? displaced->row.cause : CAUSE_NONE;
    for (int i = 0; i < nodeset->pool_count; i++) {
        nodeset->pools[i].fell_short_of_job |= cause == CAUSE_NO_CAPACITY || cause == CAUSE_QUOTA;
        nodeset->pools[i].over_quota |= cause == CAUSE_QUOTA;
    }
}

static void describe_job(struct engine *engine, struct plan_input *input, struct demand *demand)
{
    struct plan_job *job = add_job(input, demand);
    job->unrequeueable = !demand->requeueable && demand->restarts >= 0;
    job->stalled = due_or_wake_at(engine, demand->since_ms + STALLED_AFTER_MS);
    EACH (struct node, first, demand->nodes) {
        if (first->plan_index < 0 || job_has_part(job, &input->nodesets[first->nodeset->index]))
            continue;
        struct plan_part *part = add_part(input, job, first->nodeset);
        EACH (struct node, node, demand->nodes) {
            if (node->nodeset == first->nodeset && node->plan_index >= 0)
                add_link(input, part, node);
        }
        pin_part(input, demand, first->nodeset, part);
        recall_shortfall(displaced_find(engine, demand->id), part->nodeset);
        part->cleared = demand->cleared && g_ptr_array_find(demand->cleared, first->nodeset, NULL);
    }
    if (job->part_count < 2 || !nodes_exceed_shared_quota(engine, demand->nodes))
        return;
    for (int i = 0; i < job->part_count; i++) {
        const struct node *node = job->parts[i].nodes[0]->owner;
        job->parts[i].over_shared_quota = nodeset_under_one_quota(node->nodeset) != NULL;
    }
}

enum readiness { NEEDS_NOTHING, NOT_YET, READY };

/* A job is planned whole, once Slurm has begun to power up one of its nodes. */
static enum readiness demand_readiness(struct engine *engine, const struct demand *demand)
{
    enum readiness readiness = NEEDS_NOTHING;
    bool begun = false;
    if (demand_is_being_moved(engine, demand))
        return NOT_YET;
    EACH (struct node, node, demand->nodes) {
        if (!node_ready_to_plan(engine, node) || node_lost(node) ||
            node->slurm.base != NODE_BASE_BUSY)
            return NOT_YET;
        begun |= node_booting(node) || node->wanted_ms ||
                 (node->instance && node->instance->row.ready_ms >= demand->since_ms);
        if (node_needs_instance(node))
            readiness = READY;
    }
    return readiness == READY && !begun ? NOT_YET : readiness;
}

/* The jobs to plan, in Slurm's order. A node of a job that is not ready must not fail meanwhile. */
static GPtrArray *ready_demands(struct engine *engine, GPtrArray *spared, int *link_count)
{
    GPtrArray *ready = g_ptr_array_new();
    EACH (struct demand, demand, engine->demands_in_order) {
        enum readiness readiness = demand_readiness(engine, demand);
        if (readiness == NOT_YET) {
            EACH (struct node, node, demand->nodes)
                g_ptr_array_add(spared, node);
            continue;
        }
        demand->verdict = DEMAND_STANDS;
        demand->blamed = NULL;
        demand->pinned = NULL;
        if (readiness == READY) {
            g_ptr_array_add(ready, demand);
            *link_count += (int)demand->nodes->len;
        }
    }
    return ready;
}

static void give_own(const struct plan_input *input, const struct node *node,
                     const struct pool *pool, bool exists)
{
    struct plan_node *planned =
        node && node->plan_index >= 0 ? &input->nodes[node->plan_index] : NULL;
    if (planned && node->nodeset == pool->nodeset) {
        planned->own = planned_pool(input, pool);
        planned->own_exists = exists;
    }
}

/* Instances that are made under a node's name can serve only that node. */
static void describe_named_supply(const struct engine *engine, const struct plan_input *input)
{
    EACH (struct instance, spare, input->spares)
        give_own(input, engine_node(engine, spare_made_for(spare)), spare->pool, true);
    EACH (struct launch, launch, engine->launches) {
        if (!launch_made_for(launch) || launch->row.state != LAUNCH_OPEN)
            continue;
        g_autoptr(GPtrArray) nodes = nodes_in(engine, launch_made_for(launch));
        EACH (struct node, node, nodes)
            give_own(input, node, launch->pool, false);
    }
}

/* A static node comes back at once, and is to come from where the job that it made way for can use
 * it. After a failure it takes what it can get. */
static void follow_gathering(const struct engine *engine, const struct plan_input *input,
                             const struct node *node, struct plan_part *part)
{
    const struct nodeset *nodeset = node->nodeset;
    const struct gathering *gathering = nodeset->gathering;
    bool just_failed = node->failed_ms && !node->job_had_left &&
                       engine->now_ms < node->failed_ms + engine->config->breaker.cooldown_ms;
    if (node->slurm.base == NODE_BASE_BUSY || just_failed)
        return;
    part->off_spot |= nodeset->kept_up_off_spot;
    if (!gathering)
        return;
    struct place place = gathering->places[nodeset->index];
    part->off_spot = !gathering->rerunnable && nodeset->config->spot_for == SPOT_FOR_REQUEUEABLE;
    if (!place.pool)
        return;
    part->pinned = planned_pool(input, place.pool);
    part->pinned_zone_slot = place.zone_slot;
    part->has_siblings = true;
}

static void describe_demand(struct engine *engine, struct plan_input *input, GPtrArray *spared)
{
    int needy = (int)engine->needy->len;
    int most = needy;
    g_autoptr(GPtrArray) ready = ready_demands(engine, spared, &most);
    input->nodes = g_new0(struct plan_node, needy + 1);
    input->jobs = g_new(struct plan_job, needy + ready->len);
    input->parts = g_new(struct plan_part, most);
    input->links = g_new(struct plan_node *, most);
    EACH (struct node, node, engine->needy)
        input->nodes[input->node_count++] = (struct plan_node){.owner = node};
    describe_named_supply(engine, input);
    EACH (struct demand, demand, ready)
        describe_job(engine, input, demand);
    EACH (struct node, node, engine->needy) {
        if (node->jobs > 0 || !node_ready_to_plan(engine, node))
            continue;
        struct plan_job *job = add_job(input, NULL);
        job->unrequeueable = node->has_unrequeueable_job;
        struct plan_part *part = add_part(input, job, node->nodeset);
        add_link(input, part, node);
        follow_gathering(engine, input, node, part);
    }
}

static void find_needy(struct engine *engine)
{
    EACH (struct node, node, engine->needy) {
        node->verdict = NODE_STAYS;
        node->failed_job = NULL;
        node->beyond_quota = false;
        node->plan_index = -1;
    }
    g_ptr_array_set_size(engine->needy, 0);
    EACH (struct nodeset, nodeset, engine->nodesets) {
        nodeset->needy = 0;
        nodeset->losing_jobs = nodeset->has_unplanned_node = false;
    }
    EACH (struct node, node, engine->waking) {
        struct nodeset *nodeset = node->nodeset;
        if (!node_needs_instance(node))
            continue;
        node->plan_index = (int)engine->needy->len;
        g_ptr_array_add(engine->needy, node);
        nodeset->needy++;
        /* A job's nodes are spared while it is not ready. One with no job has only this. */
        nodeset->has_unplanned_node |= nodeset->awaits_listing ||
                                       node_may_have_instance(engine, node) ||
                                       (node->jobs == 0 && !node_ready_to_plan(engine, node));
    }
}

void plan_input_fill(struct plan_input *input, struct engine *engine, GPtrArray *spared)
{
    *input = (struct plan_input){
        .nodesets = g_new(struct plan_nodeset, engine->nodesets->len),
        .pools = g_new0(struct plan_pool, engine->pools->len),
        .purse = {engine->spending->room_micros, engine->spending->launching_micros},
        .spares = g_ptr_array_new(),
    };
    describe_supply(engine, input);
    find_needy(engine);
    describe_demand(engine, input, spared);
}

void plan_input_clear(struct plan_input *input, const struct engine *engine)
{
    for (guint i = 0; i < engine->pools->len; i++) {
        g_free(input->pools[i].zone_slots);
        g_array_unref(input->pools[i].shares);
        g_ptr_array_unref(input->pools[i].claims);
    }
    g_ptr_array_unref(input->spares);
    void *blocks[] = {input->nodesets, input->pools, input->nodes,
                      input->jobs,     input->parts, input->links};
    for (size_t i = 0; i < G_N_ELEMENTS(blocks); i++)
        g_free(blocks[i]);
}

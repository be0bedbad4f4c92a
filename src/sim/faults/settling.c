/* After the last fault: every job that can run does, and the cluster comes to rest, all of it
 * usable.
 */
#include <string.h>

#include "base/each.h"
#include "sim/faults/fault_state.h"
#include "sim/faults/incident_checks.h"
#include "sim/faults/invariants.h"
#include "sim/faults/job_groups.h"
#include "sim/faults/notice_faults.h"
#include "sim/faults/placement.h"
#include "sim/world/model_reservation.h"

#define SETTLING_LIMIT_MS (3 * HOUR_MS)
/* Longer than a node takes to boot, sit idle and power down. */
#define REST_MS (5 * MINUTE_MS)

static bool is_feasible(const struct run *run, const struct model_job *job)
{
    for (size_t part = 0; part < G_N_ELEMENTS(job->spec.parts); part++) {
        const char *name = job->spec.parts[part].nodeset;
        int room = 0;
        for (int i = 0; i < run->cluster.nodeset_count; i++) {
            const struct random_nodeset *nodeset = &run->cluster.nodesets[i];
            if (!nodeset->barren && (!name || g_str_equal(name, nodeset->name)))
                room += nodeset->nodes;
        }
        if (room < job->spec.parts[part].nodes)
            return false;
    }
    /* Only what the budget pays for at any price, beside the static nodes, is sure to run. */
    int nodes = job->spec.parts[0].nodes + job->spec.parts[1].nodes;
    for (int i = 0; i < run->cluster.nodeset_count; i++)
        nodes += run->cluster.nodesets[i].static_nodes;
    return !run->cluster.budget || nodes * MAX_PRICE <= run->cluster.budget;
}

/* Administrators take back what is theirs, and nothing else. */
static void stop_faults(struct run *run)
{
    struct world *world = run->world;
    timeline_note(run->timeline, "the faults stop");
    memset(run->timeline->faults, 0, sizeof run->timeline->faults);
    world->crash.in_steps = 0;
    world->cloud->publish_refusal = CAUSE_NONE;
    world->cloud->rejects_credentials = false;
    world->cloud->group_limit = 0;
    for (int type = 0; type < TYPES; type++) {
        type_numbered(run, type)->quota = MODEL_AMPLE;
        type_numbered(run, type)->refusal = CAUSE_NONE;
        for (int subnet = 0; subnet < SUBNETS; subnet++)
            set_capacity(run, type, subnet, MODEL_AMPLE);
    }
    EACH (struct model_job, job, world->slurm->jobs)
        model_job_hold(world->slurm, job, false);
    model_reservation_make(world->slurm, 0, false);
    if (!world->engine)
        world_start(world);
    engine_set_paused(world->engine, false, timeline_moment(run->timeline));
    world_wake(world);
}

static void release_admins_nodes(struct model_slurm *slurm)
{
    EACH (struct model_node, node, slurm->nodes)
        if (!node->removed && !model_node_in_service(node) && node->reason &&
            strstr(node->reason, ADMIN_REASON))
            model_slurm_administer(slurm, node, CHANGE_RESUME);
}

/* These three say what has yet to settle, or NULL. The caller frees it. */
static char *find_waiting_job(const struct run *run)
{
    EACH (const struct model_job, job, run->world->slurm->jobs)
        if (job->state != JOB_ENDED && is_feasible(run, job))
            return g_strdup_printf("job %u", job->id);
    return NULL;
}

static char *find_leftover(const struct run *run)
{
    const struct world *world = run->world;
    EACH (const struct model_instance, instance, world->cloud->instances) {
        const struct model_node *node =
            instance->node ? model_slurm_node(world->slurm, instance->node) : NULL;
        bool kept = node && node->is_static && node->instance == instance && model_node_works(node);
        if (model_instance_exists(instance) && invariants_is_ours(world, instance) && !kept)
            return g_strdup(instance->id);
    }
    return NULL;
}

static char *find_stuck_node(const struct run *run)
{
    const struct random_nodeset *first = &run->cluster.nodesets[0];
    EACH (const struct model_node, node, run->world->slurm->nodes) {
        if (node->removed || !node->nodeset ||
            (first->barren && g_str_equal(node->nodeset, first->name)))
            continue;
        bool at_rest = node->is_static ? model_node_works(node) : node->flags & NODE_POWERED_DOWN;
        if (!at_rest || !model_node_in_service(node) || node->unschedulable)
            return g_strdup(node->name);
    }
    return NULL;
}

static void trace_nodes(struct run *run)
{
    EACH (const struct model_node, node, run->world->slurm->nodes)
        timeline_note(run->timeline, "finally: %s flags %#x%s%s at %s on %s: %s", node->name,
                      node->flags, node->down ? " down" : "", node->removed ? " removed" : "",
                      node->address ? node->address : "-",
                      node->instance ? node->instance->id : "-", node->reason ? node->reason : "");
}

static void await(struct run *run, char *(*find)(const struct run *), const char *invariant)
{
    for (int64_t waited_ms = 0; !run->timeline->violation; waited_ms += 20 * SECOND_MS) {
        release_admins_nodes(run->world->slurm);
        notice_continue_forgotten_jobs(run->world);
        g_autofree char *unsettled = find(run);
        if (!unsettled)
            return;
        if (waited_ms >= SETTLING_LIMIT_MS) {
            trace_nodes(run);
            timeline_violate(run->timeline, invariant, "%s", unsettled);
        }
        world_run(run->world, 20 * SECOND_MS);
    }
}

static guint count_actions(const struct world *world)
{
    return world->node_changes + world->cloud->launches->len;
}

static void await_rest(struct run *run)
{
    struct world *world = run->world;
    for (int64_t waited_ms = 0; !run->timeline->violation; waited_ms += REST_MS) {
        guint before = count_actions(world);
        world_run(world, REST_MS);
        if (count_actions(world) == before)
            return;
        if (waited_ms >= SETTLING_LIMIT_MS)
            timeline_violate(run->timeline, "no rest", "nodes are changed without end");
    }
}

static bool refuses_whole(const struct random_cluster *cluster,
                          const struct random_nodeset *nodeset)
{
    for (const struct random_pool *pool = nodeset->pools;
         pool < nodeset->pools + nodeset->pool_count; pool++) {
        if (pool->cloud == PIECEMEAL ||
            (pool->cloud == EAST && cluster->max_batch < nodeset->nodes) ||
            (pool->types > 1 && pool->subnets > 1 && !nodeset->single_pool))
            return false;
    }
    return true;
}

/* One job is larger than the quota. Each pool may be paid once to find that out. */
static void exceed_quota(struct run *run, const struct random_nodeset *nodeset)
{
    struct world *world = run->world;
    if (nodeset->barren || !refuses_whole(&run->cluster, nodeset))
        return;
    for (int type = 0; type < TYPES; type++)
        type_numbered(run, type)->quota = type_numbered(run, type)->in_use + 1;
    guint before = world->cloud->instances->len;
    model_jobs_submit(world->slurm, &(struct job_spec){.parts = {{nodeset->name, nodeset->nodes}},
                                                       .no_requeue = chance(run, 20)});
    world_run(world, 10 * SECOND_MS * run->cluster.cooldown_s);
    guint made = world->cloud->instances->len - before;
    if ((int)made > 2 * nodeset->pool_count)
        timeline_violate(run->timeline, "paid twice", "%u instances for a job over the quota",
                         made);
}

void run_settle(struct run *run)
{
    stop_faults(run);
    await(run, find_waiting_job, "job never runs");
    if (!run->world->lives_forgotten)
        await(run, placement_find_lent_job, "run twice");
    EACH (struct model_job, job, run->world->slurm->jobs)
        model_job_cancel(run->world->slurm, job);
    await(run, find_leftover, "instance left over");
    if (chance(run, 50))
        model_reservation_make(run->world->slurm, pick(run, 1, 4), chance(run, 70));
    await_rest(run);
    /* A budget keeps nodes drained even at rest, and Slurm may not know of a static node yet. */
    run->cluster.budget = 0;
    g_autofree char *yaml = random_cluster_yaml(&run->cluster);
    world_reload(run->world, yaml);
    model_reservation_make(run->world->slurm, 0, false);
    await(run, find_stuck_node, "node stuck");
    await(run, find_leftover, "instance left over");
    await(run, job_groups_find_leftover, "group left over");
    incident_checks_settle(run);
    if (chance(run, 10))
        exceed_quota(run, &run->cluster.nodesets[0]);
    else if (chance(run, 15))
        run_try_upkeep(run, &run->cluster.nodesets[0]);
}

#include "sim/faults/notice_faults.h"

#include "base/each.h"
#include "sim/faults/invariants.h"
#include "sim/world/model_notice.h"

/* KillWait, and a minute. */
#define NEAR_MS (MODEL_KILL_WAIT_MS + MINUTE_MS)
#define SIGNAL_TAKES_MS 500

void notice_happens(struct world *world)
{
    struct timeline *timeline = world->timeline;
    g_autoptr(GPtrArray) ours = g_ptr_array_new();
    EACH (struct model_instance, instance, world->cloud->instances) {
        if (instance->token && model_instance_works(instance))
            g_ptr_array_add(ours, instance);
    }
    struct model_instance *instance = timeline_pick_from(timeline, ours);
    if (!instance)
        return;
    if (timeline_chance(timeline, 50))
        model_notice_give(world, instance, NOTICE_SPOT,
                          (timeline_chance(timeline, 50) ? 30 : 120) * SECOND_MS);
    else if (instance->notice.kind)
        model_notice_withdraw(world, instance);
    else
        model_notice_give(world, instance, NOTICE_MAINTENANCE,
                          timeline_pick(timeline, 60, 400) * SECOND_MS);
}

static bool is_reserved_until_soon(const struct world *world, const struct model_instance *instance)
{
    int64_t reclaim_ms =
        model_cloud_type(world->cloud, instance->stock->type)->reservation.reclaim_ms;
    return reclaim_ms && timeline_moment(world->timeline).wall_ms >= reclaim_ms - NEAR_MS;
}

/* A node whose machine has died unnoticed is taken for that of the next instance at its address,
 * whose watcher then speaks for it. So does its own instance's, while a discarded one passes for
 * it. */
static const struct model_instance *machine_of(const struct world *world,
                                               const struct model_node *node)
{
    if (node->instance && node->instance->came_up_unseen && node->notice.kind)
        return model_cloud_find(world->cloud, node->notice.instance);
    if (!node->instance || model_instance_works(node->instance) || !node->notice.kind)
        return node->instance;
    const struct model_instance *next = model_cloud_find(world->cloud, node->notice.instance);
    bool is_there =
        next && next->index > node->instance->index && g_strcmp0(next->address, node->address) == 0;
    return is_there ? next : node->instance;
}

bool notice_is_near(const struct world *world, const struct model_node *node, int64_t seen_ms)
{
    const struct model_instance *instance = machine_of(world, node);
    if (!instance)
        return false;
    const struct model_notice *notice = &instance->notice;
    bool is_unseen = !notice->told || notice->told_ms >= seen_ms;
    bool stands = notice->kind || (notice->end_ms && is_unseen);
    int64_t end_ms = is_unseen && notice->former_end_ms ? MIN(notice->former_end_ms, notice->end_ms)
                                                        : notice->end_ms;
    return notice->kind == NOTICE_SPOT || is_reserved_until_soon(world, instance) ||
           (stands && world->timeline->now_ms >= end_ms - NEAR_MS);
}

static bool loses_a_node(const struct world *world, const struct model_job *job, int64_t seen_ms)
{
    EACH (const struct model_node, node, job->nodes) {
        if (notice_is_near(world, node, seen_ms))
            return true;
    }
    return false;
}

void notice_continue_forgotten_jobs(struct world *world)
{
    EACH (struct model_job, job, world->slurm->jobs) {
        if (world->lives_forgotten && !loses_a_node(world, job, world->timeline->now_ms))
            job->stopped_ms = 0;
    }
}

static bool could_run_on(const struct world *world, const struct model_job *job)
{
    EACH (const struct model_node, node, job->nodes) {
        if (node->instance && node->instance->notice.end_ms &&
            world->timeline->now_ms >= node->instance->notice.end_ms - NEAR_MS)
            return false;
        if (node->instance && is_reserved_until_soon(world, node->instance))
            return false;
    }
    return true;
}

void notice_check_eviction(struct world *world, const struct flight *flight,
                           const struct model_job *job)
{
    struct timeline *timeline = world->timeline;
    enum slurm_change_kind kind = flight->call->change.kind;
    if (job->state != JOB_RUNNING || !model_job_nodes_work(job))
        return;
    bool signals =
        kind != CHANGE_JOB_FREEZE && kind != CHANGE_JOB_EVICT && kind != CHANGE_JOB_CANCEL;
    if (signals && !job->spec.interactive &&
        (!job->stopped_ms || timeline->now_ms - job->stopped_ms < SIGNAL_TAKES_MS))
        timeline_violate(timeline, "unsure rerun", "job %u may exit 0 on its signal", job->id);
    if (kind == CHANGE_JOB_CANCEL && !job->spec.no_requeue)
        timeline_violate(timeline, "unsure rerun", "job %u is cancelled", job->id);
    if (job->stopped_ms)
        return;
    if (!loses_a_node(world, job, flight->seen_ms))
        timeline_violate(timeline, "job disturbed", "job %u is on no node that ends soon", job->id);
    if (job->spec.no_requeue && could_run_on(world, job))
        timeline_violate(timeline, "job disturbed", "job %u had time to run on", job->id);
}

void notice_check_termination(struct world *world, const struct model_node *node)
{
    EACH (const struct model_job, job, world->slurm->jobs) {
        if (job->state == JOB_COMPLETING && world->timeline->now_ms < job->saves_until_ms &&
            g_ptr_array_find(job->nodes, node, NULL))
            timeline_violate(world->timeline, "save cut short", "job %u is saving on %s", job->id,
                             node->name);
    }
}

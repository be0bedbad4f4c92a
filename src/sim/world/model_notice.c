/* The watcher does what config/notice_watcher.c does. */
#include "sim/world/model_notice.h"

#include "base/each.h"

#define LOOK_EVERY_MS (2 * SECOND_MS)
#define SPOT_PATIENCE_MS (10 * SECOND_MS)
#define MAINTENANCE_LEAD_MS (40 * SECOND_MS)
#define DRAIN_REASON "(Code:Notice)freshet: the cloud takes the instance back"

static void change(struct world *world, enum slurm_change_kind kind, const char *target, char *text)
{
    GPtrArray targets = {(void **)&target, 1};
    model_slurm_change(world->slurm, &(struct slurm_change){kind, &targets, .text = text}, 0);
}

static void tell(struct world *world, struct model_instance *instance, struct model_node *node,
                 bool due)
{
    const struct model_notice *notice = &instance->notice;
    timeline_note(world->timeline, "watcher: %s tells of notice %d%s", instance->id, notice->kind,
                  due ? ", which is due" : "");
    int64_t end_s = (notice->end_ms + world->timeline->wall_offset_ms) / SECOND_MS;
    node->notice = (struct node_notice){notice->kind, notice->kind, end_s, instance->id};
    bool is_its_own = node->instance == instance;
    if (is_its_own && model_node_in_service(node) && !node->reboot.stage &&
        (due || notice->kind == NOTICE_SPOT))
        change(world, CHANGE_DRAIN, node->name, DRAIN_REASON);
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    g_ptr_array_extend(jobs, node->jobs, NULL, NULL);
    EACH (struct model_job, job, jobs) {
        bool spared = job->stopped_ms && world->engine;
        if (is_its_own && due && !spared && job->state == JOB_RUNNING)
            change(world, CHANGE_JOB_EVICT, job->label, NULL);
    }
    if (world->engine && !timeline_strikes(world->timeline, FAULT_HOOK_LOST) &&
        engine_hint(world->engine))
        world_wake(world);
}

static void on_look(void *owner, void *subject)
{
    struct world *world = owner;
    struct model_instance *instance = subject;
    struct model_notice *notice = &instance->notice;
    int64_t now_ms = world->timeline->now_ms;
    if (notice->kind && now_ms >= notice->end_ms)
        model_cloud_strike(world->cloud, instance,
                           notice->kind == NOTICE_SPOT ? MISHAP_PREEMPTED : MISHAP_STOPPED);
    notice->watched = model_instance_exists(instance) && (!notice->kind || now_ms < notice->end_ms);
    if (!notice->watched)
        return;
    struct model_node *node =
        instance->node ? model_slurm_node(world->slurm, instance->node) : NULL;
    bool due = notice->kind == NOTICE_SPOT
                   ? now_ms >= notice->given_ms + SPOT_PATIENCE_MS
                   : notice->kind && now_ms >= notice->end_ms - MAINTENANCE_LEAD_MS;
    if (node && model_instance_works(instance) &&
        (!notice->told || notice->told_due != due || (due && notice->spared && !world->engine))) {
        tell(world, instance, node, due);
        notice->told = true;
        notice->told_ms = now_ms;
        notice->told_due = due;
        notice->spared = world->engine != NULL;
    }
    notice->watched = notice->kind || !notice->told;
    if (notice->watched)
        timeline_after(world->timeline, LOOK_EVERY_MS, on_look, world, instance);
}

void model_notice_give(struct world *world, struct model_instance *instance, enum notice_kind kind,
                       int64_t lead_ms)
{
    struct timeline *timeline = world->timeline;
    struct model_notice *notice = &instance->notice;
    if (notice->kind == NOTICE_SPOT || notice->kind == kind)
        return;
    /* A spot notice does not put maintenance off. */
    if (notice->kind)
        lead_ms = MIN(lead_ms, notice->end_ms - timeline->now_ms);
    timeline_note(timeline, "cloud: %s ends in %d s (%s)", instance->id, (int)(lead_ms / SECOND_MS),
                  kind == NOTICE_SPOT ? "spot" : "maintenance");
    if (!notice->watched)
        timeline_after(timeline, timeline_pick(timeline, 1, LOOK_EVERY_MS), on_look, world,
                       instance);
    *notice = (struct model_notice){kind, timeline->now_ms, timeline->now_ms + lead_ms,
                                    notice->end_ms, .watched = true};
}

void model_notice_withdraw(struct world *world, struct model_instance *instance)
{
    if (instance->notice.kind != NOTICE_MAINTENANCE)
        return;
    timeline_note(world->timeline, "cloud: the maintenance of %s is off", instance->id);
    instance->notice.kind = NOTICE_NONE;
    instance->notice.told = false;
}

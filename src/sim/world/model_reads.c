/* What a read of the model Slurm shows. */
#include "base/each.h"
#include "sim/world/model_reservation.h"
#include "sim/world/model_slurm.h"

#define TOP_PRIORITY 100000000

static const char *pending_reason(const struct model_slurm *slurm, const struct model_job *job)
{
    if (job->state != JOB_PENDING)
        return "None";
    if (job->held_since_ms)
        return "JobHeldUser";
    return job->eligible_s > timeline_wall_s(slurm->timeline) ? "BeginTime" : "Resources";
}

/* Replaces an empty array with one of `count` items that are not even zeroed. */
static void *room_for(GArray **array, guint count)
{
    guint size = g_array_get_element_size(*array);
    g_array_unref(*array);
    *array = g_array_set_size(g_array_sized_new(FALSE, FALSE, size, count + 1), count);
    return (*array)->data;
}

/* A view borrows the text that the model keeps for good. */
void model_slurm_read_jobs(const struct model_slurm *slurm, struct slurm_view *view)
{
    const GPtrArray *jobs =
        slurm->pacer.owner ? slurm->pacer.jobs_shown(slurm->pacer.owner) : slurm->jobs;
    struct slurm_job *seen = room_for(&view->jobs, jobs->len);
    EACH (const struct model_job, job, jobs) {
        if (job->state == JOB_ENDED)
            continue;
        *seen++ = (struct slurm_job){
            .id = job->id,
            .label = job->label,
            .name = "model",
            .user = "user",
            .state = job->state,
            .reason = pending_reason(slurm, job),
            .nodes = job->node_list,
            .requeueable = !job->spec.no_requeue || job->requeue_lent,
            .held = job->held_since_ms != 0,
            .restarts = job->restarts,
            .priority = job->held_since_ms ? 0 : TOP_PRIORITY - job->id,
            .uid = 1000,
            .eligible_s = job->eligible_s,
            .admin_comment = job->admin_comment,
            .request = job->request,
            .stopped = job->stopped_ms != 0,
            .has_steps = job->stopped_ms && job->spec.step_saves_ms &&
                         (!job->step_ends_ms || slurm->timeline->now_ms < job->step_ends_ms),
            .is_batch = !job->spec.interactive};
    }
    g_array_set_size(view->jobs, seen - (struct slurm_job *)(void *)view->jobs->data);
    if (slurm->requeues_at_boot)
        slurm_view_requeue_at_boot(view);
}

struct slurm_runs *model_slurm_read_runs(const struct model_slurm *slurm)
{
    struct slurm_runs *runs = slurm_runs_new();
    /* They serve only `freshet cost`, and a pacer's owner keeps accounts of its own. */
    if (slurm->pacer.owner)
        return runs;
    EACH (const struct model_job, job, slurm->jobs) {
        struct slurm_run run = {.id = job->id,
                                .label = job->label,
                                .name = "model",
                                .user = "user",
                                .account = "",
                                .nodes = job->node_list,
                                .start_s = job->start_s,
                                .node_count = job->request.nodes,
                                .cpus = job->request.cpus};
        if (job->state == JOB_RUNNING)
            g_array_append_val(runs->runs, run);
    }
    return runs;
}

struct slurm_exemptions *model_slurm_read_exemptions(const struct model_slurm *slurm)
{
    struct slurm_exemptions *exemptions = slurm_exemptions_new();
    EACH (const struct model_node, node, slurm->nodes)
        if (node->is_static)
            g_hash_table_add(exemptions->nodes, g_strdup(node->name));
    return exemptions;
}

static unsigned flags_shown(const struct model_slurm *slurm, const struct model_node *node)
{
    unsigned flags = node->flags | (node->completing_jobs ? NODE_COMPLETING : 0) |
                     (node->shown_off ? NODE_POWERED_DOWN : 0) |
                     (node->reserved && slurm->reservation_begun ? NODE_RESERVED : 0);
    if (node->reboot.stage)
        flags |= NODE_REBOOT | (node->reboot.asap ? NODE_NEXT_RESUME : 0);
    if (node->reboot.stage == REBOOT_ISSUED)
        flags |= NODE_REBOOT_ISSUED;
    return !slurm->modern && flags & NODE_POWER_DOWN ? flags & ~NODE_POWERED_DOWN : flags;
}

void model_slurm_read_nodes(const struct model_slurm *slurm, struct slurm_view *view)
{
    const struct node_shape *shape = NULL;
    /* A replay has no use for the InstanceId that a newer release would be given. */
    if (!slurm->pacer.owner)
        view->release = slurm->requeues_at_boot ? 2605 : slurm->modern ? 2411 : 2205;
    int64_t now_s = timeline_wall_s(slurm->timeline);
    struct slurm_node *seen = room_for(&view->nodes, slurm->nodes->len);
    EACH (const struct model_node, node, slurm->nodes) {
        if (node->removed)
            continue;
        if (!shape || shape->features != node->shape.features)
            shape = &node->shape;
        *seen++ = (struct slurm_node){
            .name = node->name,
            .address = node->address ? node->address : node->name,
            .reason = node->reason ? g_string_chunk_insert(view->strings, node->reason) : "",
            .base = node->down        ? NODE_BASE_DOWN
                    : node->cpus_used ? NODE_BASE_BUSY
                                      : NODE_BASE_IDLE,
            .flags = flags_shown(slurm, node),
            .shape = shape,
            .state = "MODEL",
            .reason_s = node->reason_s,
            .boot_s = node->boot_s,
            .notice = node->notice,
            .busy_s = now_s - (slurm->timeline->now_ms - node->busy_ms) / SECOND_MS};
    }
    g_array_set_size(view->nodes, seen - (struct slurm_node *)(void *)view->nodes->data);
    model_reservation_read(slurm, view);
}

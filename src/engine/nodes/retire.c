/* The one way to take a working node away on purpose, whatever the cause: it takes no new job, and
 * is powered down once it has none. */
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

static const struct retirement endings[] = {
    [ENDING_SPOT] = {"(Code:" CODE_SPOT ")" MARK "the cloud takes the instance back",
                     .drains = true},
    [ENDING_MAINTENANCE] = {"(Code:" CODE_MAINTENANCE ")" MARK
                            "the cloud takes the instance back for maintenance",
                            .drains = true},
    [ENDING_RESERVATION] = {"(Code:" CODE_RESERVATION_ENDING ")" MARK
                            "the cloud takes the instance back as its reservation ends",
                            .drains = true},
};
static const struct retirement awaits_maintenance = {
    "(Code:" CODE_MAINTENANCE ")" MARK "idle, and the cloud has planned maintenance for it",
    .drains = false};
static const struct retirement too_dear = {
    "(Code:Budget)" MARK "the budget has no room for it at the present prices", .drains = true};
static const struct retirement rolled = {
    "(Code:Outdated)" MARK "its instance is being retired by `freshet roll`", .drains = true};
static const struct retirement impaired = {
    "(Code:InstanceImpaired)" MARK "the instance fails the cloud health checks", .drains = false};
static const struct retirement makes_room = {
    "(Code:Budget)" MARK "idle, and let go to make room in the budget", .drains = false};
static const struct retirement in_the_way = {
    "(Code:OtherPool)" MARK "a waiting job needs it from another pool or zone", .drains = true};
static const struct retirement kept_for_job = {
    "(Code:OtherPool)" MARK "kept for a job that is being moved", .drains = true, .stays = true};

bool node_was_kept_for_job(const struct node *node)
{
    return node->hold == HOLD_OURS && g_str_equal(node->slurm.reason, kept_for_job.reason);
}

/* After an UNDRAIN, nodes come back one by one as they answer, and each goes to a smaller job. */
static bool ends_keeping_at_once(const struct node *node)
{
    return !node->kept_for_job && node_was_kept_for_job(node) &&
           node->slurm.base == NODE_BASE_IDLE && !(node->slurm.flags & NODE_COMPLETING) &&
           !node->has_suspended_job && !node_notice_is_unproven(node);
}

/* The most pressing first. */
const struct retirement *node_retirement(const struct engine *engine, const struct node *node)
{
    struct ending ending = node_ending(engine, node);
    if (ending_is_near(engine, &ending) && !node_booting(node))
        return &endings[ending.kind];
    if (node->too_dear)
        return &too_dear;
    /* A drain would drive the job off a node that is booting. */
    if (node->instance && node->instance->row.rolled && !node_asleep(node) && !node_booting(node) &&
        !(node->slurm.flags & NODE_REBOOT))
        return &rolled;
    if (node->in_the_way && node->instance && node_registered(node))
        return &in_the_way;
    if ((node->kept_for_job || ends_keeping_at_once(node)) && node->instance &&
        node_registered(node))
        return &kept_for_job;
    if (!node->instance || node->hold != HOLD_NONE || node->slurm.base == NODE_BASE_BUSY)
        return NULL;
    if (instance_impaired(engine, node->instance) && node_registered(node))
        return &impaired;
    if (ending.kind == ENDING_MAINTENANCE && node_registered(node))
        return &awaits_maintenance;
    return node->makes_room ? &makes_room : NULL;
}

/* A drain can be taken back, which a power-down that waits for jobs cannot. */
void node_retire(struct batch *batch, const struct node *node, const struct retirement *retirement)
{
    bool was_kept = !retirement->stays && node_was_kept_for_job(node);
    if (retirement->stays && !node->kept_for_job)
        batch_add(batch, CHANGE_IDLE, node->name, NULL, 0);
    else if (node->slurm.base == NODE_BASE_IDLE && !node->has_suspended_job && !retirement->stays)
        batch_add(batch, CHANGE_POWER_DOWN, node->name, retirement->reason, 0);
    else if (retirement->drains && (node->hold == HOLD_NONE || was_kept))
        batch_add(batch, CHANGE_DRAIN, node->name, retirement->reason, 0);
}

/* What Slurm's state of a node means. */
#include <string.h>

#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"

#define LONGEST_MARGIN_MS (30 * SECOND_MS)
#define LONGEST_SLURMD_START_MS MINUTE_MS

bool slurm_node_asleep(const struct slurm_node *node)
{
    return node->flags & (NODE_POWERED_DOWN | NODE_POWERING_DOWN);
}

bool slurm_node_registered(const struct slurm_node *node)
{
    unsigned absent = NODE_POWERING_UP | NODE_NOT_RESPONDING | NODE_INVALID_REG;
    return !slurm_node_asleep(node) && !(node->flags & absent) &&
           (node->base == NODE_BASE_IDLE || node->base == NODE_BASE_BUSY);
}

bool node_asleep(const struct node *node)
{
    return slurm_node_asleep(&node->slurm);
}

bool node_booting(const struct node *node)
{
    return node->slurm.flags & NODE_POWERING_UP;
}

/* An administrator's POWER_DOWN and POWER_DOWN_ASAP let a job boot, and run to its end. So does
 * a repair of ours that came just after the job. */
bool node_is_let_go(const struct node *node)
{
    if (!(node->slurm.flags & NODE_POWER_DOWN))
        return false;
    g_autofree char *code = reason_code(node->slurm.reason);
    return node->slurm.base != NODE_BASE_BUSY || !node_booting(node) ||
           (code && strcmp(code, CODE_REPAIR) != 0);
}

bool node_registered(const struct node *node)
{
    return node->known && slurm_node_registered(&node->slurm);
}

bool node_written_off(const struct node *node)
{
    return node->slurm.base == NODE_BASE_DOWN && node->hold != HOLD_ADMIN &&
           node->hold != HOLD_REBOOT;
}

bool node_lost(const struct node *node)
{
    return node->loss && node->loss->cause != CAUSE_NONE;
}

bool node_has_address(const struct node *node)
{
    return strcmp(node->slurm.address, node->name) != 0;
}

int64_t node_deadline_ms(const struct engine *engine, const struct node *node)
{
    int64_t timeout_ms = engine->settings.resume_timeout_ms;
    int64_t margin_ms =
        CLAMP(timeout_ms / 10, MIN(5 * SECOND_MS, timeout_ms / 3), LONGEST_MARGIN_MS);
    return node->wanted_ms + timeout_ms - margin_ms;
}

/* An instance cannot start slurmd before we give it its name, however long ago it was launched. */
int64_t node_boot_deadline_ms(const struct node *node)
{
    const struct instance *instance = node->instance;
    int64_t timeout_ms = node->nodeset->config->boot_timeout_ms;
    if (!timeout_ms || !instance || instance->row.state != INSTANCE_BOOTING || !node_booting(node))
        return NEVER_MS;
    return MAX(instance->row.launched_ms + timeout_ms,
               instance->kept_waiting_ms + MIN(timeout_ms / 2, LONGEST_SLURMD_START_MS));
}

bool node_needs_instance(const struct node *node)
{
    if (!node->known || node->instance || node_lost(node) || node->slurm.base == NODE_BASE_DOWN ||
        (node->slurm.flags & NODE_POWERING_DOWN) || node_is_let_go(node))
        return false;
    if (!node_booting(node))
        return node_asleep(node) && node->jobs > 0;
    if (node->slurm.base == NODE_BASE_BUSY)
        return true;
    return !node->had_job || (node_kept_up(node) && node->hold == HOLD_NONE);
}

bool node_on_unknown_machine(const struct node *node)
{
    if (!node->known || node->instance || node->previous || node_lost(node) || node_asleep(node))
        return false;
    return node_booting(node) ? node->booting_at_start && node_has_address(node)
                              : !node_written_off(node);
}

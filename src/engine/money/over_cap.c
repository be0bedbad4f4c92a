/* Finds the nodes to retire when prices have risen past the hourly cap. No job is disturbed: a node
 * takes no new one, and goes when it is idle. */
#include "base/units.h"
#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

/* In the order in which they are retired. */
enum readiness { IDLE, DRAINING, BUSY, STAYS };

static enum readiness readiness_of(const struct node *node)
{
    if (!node->instance || node->instance->row.price_micros <= 0 || node->is_static ||
        !node_registered(node) || (node->hold != HOLD_NONE && node->hold != HOLD_OURS) ||
        (node->slurm.flags & (NODE_POWER_DOWN | NODE_REBOOT)))
        return STAYS;
    if (node->slurm.base == NODE_BASE_IDLE && !node->has_suspended_job)
        return IDLE;
    return node->hold == HOLD_OURS ? DRAINING : BUSY;
}

/* Where all prices are configured, only an administrator can have passed the cap, by lowering it.
 */
static int64_t excess_micros(const struct engine *engine)
{
    const struct spending *spending = engine->spending;
    int64_t cap = engine->config->budget.per_hour_micros;
    if (cap == PRICE_UNSET || spending->running_micros - spending->leaving_micros <= cap)
        return 0;
    EACH (const struct instance, instance, engine->instances) {
        if (instance_live(instance) && instance->row.price_kind != PRICE_CONFIGURED)
            return spending->running_micros - spending->leaving_micros - cap;
    }
    return 0;
}

static void tell(struct engine *engine, int64_t excess)
{
    g_autofree char *cap = units_format_money(engine->config->budget.per_hour_micros);
    g_autofree char *cost = units_format_money(engine->config->budget.per_hour_micros + excess);
    outbox_tell(engine, "budget", (struct about){.warning = true},
                "at the present prices the instances cost %s an hour, over the budget of %s; "
                "nothing more is launched, and nodes are let go as their jobs end",
                cost, cap);
}

void over_cap_decide(struct engine *engine)
{
    int64_t excess = engine->slurm->view ? excess_micros(engine) : 0;
    if (excess == 0 && !engine->spending->over_cap)
        return;
    if (!engine->spending->over_cap)
        tell(engine, excess);
    engine->spending->over_cap = excess > 0;
    EACH (struct node, node, engine->nodes)
        node->too_dear = false;
    for (enum readiness readiness = IDLE; readiness < STAYS; readiness++) {
        EACH (struct node, node, engine->nodes) {
            if (excess > 0 && readiness_of(node) == readiness) {
                node->too_dear = true;
                excess -= node->instance->row.price_micros;
            }
        }
    }
}

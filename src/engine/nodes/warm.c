/* Keeps as many nodes up as a nodeset's `warm` hours ask for. Slurm is not told of them: it powers
 * down whatever has been idle for SuspendTime, so we restart that timer. When we stop, they go. */
#include "capacity/schedule.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

/* Long enough for a job to take the money that a node was let go for. */
#define YIELD_MS (5 * MINUTE_MS)
/* So that one restart of the timer may fail. */
#define RESTARTS_IN_A_SUSPEND_TIME 3

int nodeset_floor(const struct nodeset *nodeset)
{
    return MAX(nodeset->warm_count, (int)nodeset->config->static_nodes->len);
}

bool node_kept_up(const struct node *node)
{
    return node->is_static || node->warm;
}

static void read_schedule(struct engine *engine, struct nodeset *nodeset)
{
    int64_t wall_ms = engine_wall_ms(engine, engine->now_ms);
    due_or_wake_at(engine, engine->now_ms + MINUTE_MS - wall_ms % MINUTE_MS);
    if (wall_ms / MINUTE_MS == nodeset->warm_minute)
        return;
    nodeset->warm_minute = wall_ms / MINUTE_MS;
    int count = schedule_count(nodeset->config->warm, engine->config->time_zone, wall_ms);
    if (count == nodeset->warm_count)
        return;
    nodeset->warm_count = count;
    if (count > 0)
        outbox_tell(engine, "warm", (struct about){nodeset, .count = count},
                    "%s is to have at least %d up for now", nodeset->config->name, count);
    else
        outbox_tell(engine, "warm", (struct about){nodeset}, "the warm hours of %s are over",
                    nodeset->config->name);
}

/* Those that cost nothing more come first. */
enum fitness { RUNS_A_JOB, WAS_WARM, IS_UP, WAS_CHOSEN, IS_OPEN, IS_ASLEEP, UNFIT };

static enum fitness fitness_of(const struct engine *engine, const struct node *node)
{
    if (node->is_static || !node->known || node->slurm.base == NODE_BASE_OTHER ||
        node->hold == HOLD_ADMIN)
        return UNFIT;
    bool wakes = node->slurm.base == NODE_BASE_BUSY || (node->slurm.flags & NODE_POWER_UP);
    if (node_asleep(node) && !wakes) {
        if (node->slurm.flags & NODE_POWERING_DOWN)
            return IS_ASLEEP;
        return !node->open ? IS_ASLEEP : node->warm ? WAS_CHOSEN : IS_OPEN;
    }
    if (node->slurm.base == NODE_BASE_BUSY)
        return RUNS_A_JOB;
    const struct retirement *retirement = node_retirement(engine, node);
    if (node->hold == HOLD_FAULT || (retirement && !retirement->stays))
        return UNFIT;
    if (node_booting(node) && !node->instance)
        return node->warm ? WAS_CHOSEN : IS_OPEN;
    return node->warm ? WAS_WARM : IS_UP;
}

/* A node that is woken while a job gathers others could be in its way, and be replaced again and
 * again. With the breaker off, each node would be tried as soon as the last had failed. */
static bool may_wake(struct engine *engine, const struct nodeset *nodeset, GHashTable *closed)
{
    const struct breaker_config *breaker = &engine->config->breaker;
    int64_t from_ms = engine->warm_yields_until_ms;
    EACH (const struct node, node, nodeset->nodes) {
        if (!breaker->enabled && node->failed_ms)
            from_ms = MAX(from_ms, node->failed_ms + breaker->cooldown_ms);
    }
    return !nodeset->sought && !g_hash_table_contains(closed, nodeset->config->name) &&
           due_or_wake_at(engine, from_ms);
}

static void choose_nodes(struct engine *engine, const struct nodeset *nodeset, int count,
                         GHashTable *closed)
{
    enum fitness *fitness = g_new(enum fitness, nodeset->nodes->len);
    EACH (struct node, node, nodeset->nodes) {
        fitness[node_at] = count > 0 ? fitness_of(engine, node) : UNFIT;
        node->warm = false;
    }
    for (enum fitness level = 0; level < UNFIT && count > 0; level++) {
        if (level == WAS_CHOSEN && !may_wake(engine, nodeset, closed))
            break;
        EACH (struct node, node, nodeset->nodes) {
            if (fitness[node_at] == level && count-- > 0)
                node->warm = true;
        }
    }
    g_free(fitness);
}

/* No warm node is to take the money that another node is let go for. */
static void yield_to_jobs(struct engine *engine)
{
    EACH (const struct node, node, engine->nodes) {
        if (node->makes_room || node->too_dear)
            engine->warm_yields_until_ms = engine->now_ms + YIELD_MS;
    }
}

void warm_nodes_decide(struct engine *engine)
{
    if (!engine->config->time_zone)
        return;
    yield_to_jobs(engine);
    g_autoptr(GHashTable) closed = nodesets_closed_for_displaced(engine);
    bool may_spend = !engine->paused && !spending_month_is_over(engine);
    EACH (struct nodeset, nodeset, engine->nodesets) {
        if (nodeset->config->warm->len == 0)
            continue;
        read_schedule(engine, nodeset);
        int beyond_static = nodeset_floor(nodeset) - (int)nodeset->config->static_nodes->len;
        choose_nodes(engine, nodeset, may_spend ? beyond_static : 0, closed);
    }
}

/* At the same moments for all, so that one command serves them. */
void node_keep_warm(struct engine *engine, struct batch *batch, const struct node *node)
{
    int64_t suspend_ms = engine->settings.shortest_suspend_ms;
    if (!suspend_ms || engine->observe || node->hold != HOLD_NONE ||
        (node->slurm.flags & NODE_REBOOT))
        return;
    int64_t period_ms = suspend_ms / RESTARTS_IN_A_SUSPEND_TIME;
    if (due_or_wake_at(engine, (node->kept_warm_ms / period_ms + 1) * period_ms) &&
        node->slurm.base == NODE_BASE_IDLE && !(node->slurm.flags & NODE_COMPLETING) &&
        !node->has_suspended_job)
        batch_add(batch, CHANGE_KEEP_WARM, node->name, NULL, 0);
    due_or_wake_at(engine, (engine->now_ms / period_ms + 1) * period_ms);
}

void nodes_note_kept_warm(struct engine *engine, const struct slurm_change *change)
{
    EACH (char, name, change->targets)
        engine_node(engine, name)->kept_warm_ms = engine->now_ms;
}

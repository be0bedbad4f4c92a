/* Warm hours and rolls, among a run's faults and after them. */
#include "base/each.h"
#include "sim/faults/fault_state.h"

#define PATIENCE_MS HOUR_MS

static void change_image_and_roll(struct run *run, enum roll_scope scope)
{
    run->cluster.image++;
    g_autofree char *yaml = random_cluster_yaml(&run->cluster);
    world_reload_daemon(run->world, yaml);
    g_autoptr(GPtrArray) rows =
        engine_roll(run->world->engine, NULL, scope, timeline_moment(run->timeline), NULL);
    timeline_note(run->timeline, "operator: roll %d takes %u", scope, rows->len);
    world_wake(run->world);
}

void run_roll(struct run *run)
{
    change_image_and_roll(run, chance(run, 70) ? ROLL_OUTDATED : pick(run, ROLL_ALL, ROLL_CANCEL));
}

static int count_working(const struct run *run, const char *nodeset, int64_t launched_since_ms)
{
    int count = 0;
    EACH (const struct model_node, node, run->world->slurm->nodes)
        count += g_strcmp0(node->nodeset, nodeset) == 0 && model_node_works(node) &&
                 model_node_in_service(node) && node->instance->launched_ms >= launched_since_ms;
    return count;
}

static void await_floor(struct run *run, const struct random_nodeset *nodeset, int64_t since_ms,
                        const char *invariant)
{
    for (int64_t waited_ms = 0; !run->timeline->violation; waited_ms += 20 * SECOND_MS) {
        if (count_working(run, nodeset->name, since_ms) == nodeset->warm.count &&
            count_working(run, nodeset->name, 0) == nodeset->warm.count)
            return;
        if (waited_ms >= PATIENCE_MS)
            timeline_violate(run->timeline, invariant, "%s is not at %d", nodeset->name,
                             nodeset->warm.count);
        world_run(run->world, 20 * SECOND_MS);
    }
}

void run_try_upkeep(struct run *run, struct random_nodeset *nodeset)
{
    struct world *world = run->world;
    if (nodeset->barren)
        return;
    nodeset->warm = (struct random_warm){2, .minutes = 0};
    g_autofree char *yaml = random_cluster_yaml(&run->cluster);
    world_reload_daemon(world, yaml);
    await_floor(run, nodeset, 0, "warm floor");
    guint launches = world->cloud->launches->len;
    world_run(world, 3 * world->slurm->suspend_time_ms);
    if (world->cloud->launches->len > launches && !run->timeline->violation)
        timeline_violate(run->timeline, "warm floor", "a warm node was bought again");
    int64_t rolled_ms = run->timeline->now_ms;
    change_image_and_roll(run, ROLL_OUTDATED);
    await_floor(run, nodeset, rolled_ms, "outdated instance");
}

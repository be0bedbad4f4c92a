#include "sim/world/model_prolog.h"

#include "base/each.h"
#include "sim/world/world.h"

#define RESTART_WAIT_MS (15 * SECOND_MS)

static void end(struct world *world, struct model_job *job)
{
    job->prolog.runs = false;
    if (world->engine)
        engine_prolog_ended(world->engine, job->id);
}

static bool is_held(struct world *world, const struct model_job *job, int64_t until_ms)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (const struct model_node, node, job->nodes)
        g_ptr_array_add(names, node->name);
    bool held = engine_holds_prolog(world->engine, job->id, names, until_ms,
                                    timeline_moment(world->timeline));
    if (held)
        world_wake(world);
    return held;
}

static void ask(struct world *world, struct model_job *job, bool nodes_up)
{
    struct model_prolog *prolog = &job->prolog;
    int64_t now_ms = world->timeline->now_ms;
    int64_t until_ms = job->allocated_ms + world->slurm->resume_timeout_ms;
    prolog->unheard = now_ms >= until_ms ||
                      (!world->engine &&
                       (!prolog->answered_ms || now_ms > prolog->answered_ms + RESTART_WAIT_MS));
    if (!prolog->unheard && !world->engine)
        return;
    prolog->held = !prolog->unheard && is_held(world, job, until_ms);
    if (prolog->held || (!prolog->unheard && !nodes_up))
        prolog->answered_ms = now_ms;
    else
        end(world, job);
}

bool model_prolog_advance(void *owner, struct model_job *job, bool nodes_up)
{
    struct world *world = owner;
    struct model_prolog *prolog = &job->prolog;
    if (job->state != JOB_CONFIGURING) {
        if (prolog->runs)
            end(world, job);
        return false;
    }
    if (prolog->allocated_ms != job->allocated_ms) {
        end(world, job);
        *prolog = (struct model_prolog){job->allocated_ms, .runs = true};
    }
    if (prolog->runs)
        ask(world, job, nodes_up);
    if (!prolog->runs && nodes_up && world->checks->start)
        world->checks->start(world, job);
    return prolog->runs;
}

/* What the engine and the queue on Slurm need to know of each other. */
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

static bool has_job_of_several_nodes(const struct slurm_view *view)
{
    EACH_JOB (job, view) {
        if (job->request.nodes > 1)
            return true;
    }
    return false;
}

/* The queue reads Slurm more often, so our view can still have a job that it has seen end. */
static void note_left(struct engine *engine, GHashTable *remaining)
{
    if (engine->left_read_ms != engine->slurm->good_read_ms)
        g_hash_table_remove_all(engine->left_ids);
    engine->left_read_ms = engine->slurm->good_read_ms;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, engine->queued_ids);
    for (void *id; g_hash_table_iter_next(&iterator, &id, NULL);) {
        if (!g_hash_table_contains(remaining, id))
            g_hash_table_add(engine->left_ids, id);
    }
}

bool job_is_from_queue(const struct engine *engine, const struct slurm_job *job)
{
    const void *id = GUINT_TO_POINTER(job->id);
    return g_hash_table_contains(engine->queued_ids, id) ||
           (engine->left_read_ms == engine->slurm->good_read_ms &&
            g_hash_table_contains(engine->left_ids, id));
}

bool engine_set_queued(struct engine *engine, struct slurm_view *unseen, GHashTable *ids)
{
    bool changes_demand = unseen->jobs->len > 0 || engine->unseen->jobs->len > 0;
    bool regathers = has_job_of_several_nodes(unseen) || has_job_of_several_nodes(engine->unseen);
    note_left(engine, ids);
    slurm_view_free(engine->unseen);
    g_hash_table_unref(engine->queued_ids);
    engine->unseen = unseen;
    engine->queued_ids = ids;
    EACH (struct nodeset, nodeset, engine->nodesets) {
        if (changes_demand && nodeset->gated)
            engine_need_step(engine);
        if (regathers && nodeset_can_misplace(nodeset)) {
            gatherings_invalidate(engine);
            engine_need_step(engine);
        }
    }
    return engine->step_needed;
}

const struct slurm_job *next_waiting_job(const struct engine *engine, guint *at)
{
    const GArray *seen = engine->slurm->view->jobs, *unseen = engine->unseen->jobs;
    while (*at < seen->len) {
        const struct slurm_job *job = &g_array_index(seen, struct slurm_job, (*at)++);
        if (job_waits_for_nodes(engine, job))
            return job;
    }
    guint position = (*at)++ - seen->len;
    return position < unseen->len ? &g_array_index(unseen, struct slurm_job, position) : NULL;
}

static bool node_closed(const struct node *node)
{
    return node->nodeset->gated &&
           (!node->open || (node->has_unrequeueable_job && node_needs_instance(node)));
}

static enum node_outlook outlook_in_service(const struct slurm_node *seen)
{
    if (seen->flags & (NODE_POWER_DOWN | NODE_POWERING_DOWN))
        return OUTLOOK_RETURNING;
    if (seen->flags & (NODE_POWER_UP | NODE_POWERING_UP))
        return OUTLOOK_BOOTING;
    if (seen->flags & NODE_POWERED_DOWN)
        return seen->base == NODE_BASE_BUSY ? OUTLOOK_BOOTING : OUTLOOK_ASLEEP;
    return slurm_node_registered(seen) ? OUTLOOK_LIVE : OUTLOOK_OUT;
}

enum node_outlook engine_node_outlook(const struct engine *engine, const struct slurm_node *seen,
                                      int64_t *next_try_ms)
{
    const struct node *node = engine ? engine_node(engine, seen->name) : NULL;
    enum hold hold = node_hold(&(struct node){.slurm = *seen});
    if (seen->base == NODE_BASE_OTHER || (seen->flags & (NODE_RESERVED | NODE_REBOOT)) ||
        hold == HOLD_ADMIN || (!node && hold != HOLD_NONE))
        return OUTLOOK_OUT;
    /* A probe that the engine has not seen taken yet is no reason to call its node closed. */
    bool just_taken = node && node_asleep(node) && seen->base == NODE_BASE_BUSY;
    if (node && node->nodeset->gated && !node->instance)
        *next_try_ms = engine_wall_ms(engine, nodeset_blame(engine, node->nodeset).next_try_ms);
    if (node && node_closed(node) && !just_taken)
        return OUTLOOK_CLOSED;
    if (node && (hold != HOLD_NONE || node_lost(node) || node->verdict != NODE_STAYS))
        return OUTLOOK_RETURNING;
    return outlook_in_service(seen);
}

int64_t engine_node_lasts_ms(const struct engine *engine, const char *name)
{
    const struct node *node = engine ? engine_node(engine, name) : NULL;
    return node && node->fenced_ms ? node->fenced_ms - engine->skew_ms - engine->now_ms : NEVER_MS;
}

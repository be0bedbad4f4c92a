/* Keeps a moved job's turn. Slurm passes over a job that has just been requeued, or whose nodes are
 * powering down, and would give its other nodes to the jobs behind it for as long as those run. So
 * they are drained from just before the requeue until the job could start again. */
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

/* Time for a cloud to terminate the instances that are replaced. */
#define KEPT_FOR_MS (3 * MINUTE_MS)
/* Slurm gives the two numbers above it meanings of their own. */
#define HIGHEST_PRIORITY (G_MAXUINT32 - 2)

struct precedence {
    GPtrArray *nodes; /* struct node: those that Slurm gave it */
    int restarts;
    int64_t until_ms;
    bool goes_on;
};

void precedence_free(struct precedence *precedence)
{
    g_ptr_array_unref(precedence->nodes);
    g_free(precedence);
}

static bool any_job_waits(const struct engine *engine)
{
    EACH_WAITING_JOB (job, engine)
        return true;
    return false;
}

/* The queue withdraws a job of its own, and keeps its place in line itself. */
void precedence_begin(struct engine *engine, const struct demand *demand)
{
    void *id = GUINT_TO_POINTER(demand->id);
    if (engine->observe || g_hash_table_contains(engine->queued_ids, id) || !any_job_waits(engine))
        return;
    struct precedence *precedence = g_new(struct precedence, 1);
    *precedence = (struct precedence){g_ptr_array_ref(demand->nodes), demand->restarts,
                                      engine->now_ms + KEPT_FOR_MS};
    g_hash_table_insert(engine->precedences, id, precedence);
}

/* A requeue makes it the youngest job, with no age priority and last among its equals. Any priority
 * that is set would end a hold. */
void precedence_keep_priority(const struct engine *engine, struct batch *batch,
                              const struct slurm_job *job)
{
    if (job->held || !g_hash_table_contains(engine->precedences, GUINT_TO_POINTER(job->id)))
        return;
    g_autofree char *priority = g_strdup_printf("%u", MIN(job->priority, HIGHEST_PRIORITY - 1) + 1);
    batch_add(batch, CHANGE_JOB_PRIORITY, job->label, priority, 0);
}

/* Until the step in which it is returned to service, so that the job gets all its nodes at once. */
static bool is_on_its_way_down(const struct node *node)
{
    if (node->slurm.flags & NODE_POWERING_DOWN)
        return node->instance || node->previous;
    return node->instance && node->slurm.base == NODE_BASE_IDLE &&
           (node->in_the_way || (node->slurm.flags & NODE_POWER_DOWN));
}

static bool awaits_a_node(const struct precedence *precedence)
{
    EACH (const struct node, node, precedence->nodes) {
        if (is_on_its_way_down(node))
            return true;
    }
    return false;
}

static bool goes_on(struct engine *engine, const struct precedence *precedence,
                    const struct slurm_job *job)
{
    const struct demand *demand = demand_find(engine, job->id);
    const struct displaced *displaced = displaced_find(engine, job->id);
    if (job->state == JOB_CONFIGURING)
        return demand && job->restarts == precedence->restarts &&
               demand_is_being_moved(engine, demand);
    if (!displaced || job->held || job->state == JOB_RUNNING)
        return false;
    if (job->state == JOB_COMPLETING || displaced->row.phase == DISPLACED_LEAVING)
        return true;
    const struct gathering *gathering = displaced->gathering;
    if (!gathering || !gathering->has_source || gathering->awaited)
        return false;
    /* The view may be from before its release. */
    bool delayed = job->eligible_s * SECOND_MS > engine->now_ms + engine->skew_ms;
    return (delayed && displaced->row.phase == DISPLACED_RELEASED) || awaits_a_node(precedence);
}

static void keep_nodes(const struct precedence *precedence, bool kept)
{
    EACH (struct node, node, precedence->nodes)
        node->kept_for_job = kept;
}

void precedences_decide(struct engine *engine)
{
    const struct slurm_view *view = engine->slurm->view;
    if (g_hash_table_size(engine->precedences) == 0)
        return;
    GHashTableIter iter;
    struct precedence *precedence;
    g_hash_table_iter_init(&iter, engine->precedences);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&precedence)) {
        keep_nodes(precedence, false);
        precedence->goes_on = view->job_error != NULL;
    }
    EACH_JOB (job, view) {
        precedence = g_hash_table_lookup(engine->precedences, GUINT_TO_POINTER(job->id));
        if (precedence)
            precedence->goes_on = goes_on(engine, precedence, job);
    }
    g_hash_table_iter_init(&iter, engine->precedences);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&precedence)) {
        if (precedence->goes_on && !due_or_wake_at(engine, precedence->until_ms))
            keep_nodes(precedence, true);
        else
            g_hash_table_iter_remove(&iter);
    }
}

/* Gets jobs off the nodes that the cloud is about to take, so that they can save and are sure to
 * run again.
 *
 * A requeue sends TERM, and Slurm then ignores how the job exits. But a requeued job can be sent no
 * other signal, and one that exits 0 on an earlier signal is COMPLETED, which starts its
 * dependants. So its batch shell is stopped first, and stays so until the requeue continues it.
 * Its steps run on meanwhile, and have half of the time that is left; the rest is for TERM. */
#include <string.h>

#include "base/text.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

/* The controller forwards each signal by itself, so a later one could overtake an earlier. */
#define FREEZE_TAKES_MS SECOND_MS
#define SIGNAL_LEAD_MS (2 * SECOND_MS)

/* Of the nodes in a hostlist, the one that is to be left first. */
struct doomed {
    const struct node *node;
    struct ending ending;
};

static struct doomed first_doomed(const struct engine *engine, const char *hostlist)
{
    struct doomed first = {NULL, {ENDING_NONE, NEVER_MS, NEVER_MS}};
    g_autoptr(GPtrArray) nodes = nodes_in(engine, hostlist);
    EACH (const struct node, node, nodes) {
        struct ending ending = node_ending(engine, node);
        if (ending_is_near(engine, &ending) && ending.end_ms < first.ending.end_ms)
            first = (struct doomed){node, ending};
    }
    return first;
}

/* Its row, if that is about the present run. */
static struct displaced *leaving(const struct engine *engine, const struct slurm_job *job)
{
    struct displaced *displaced = displaced_find(engine, job->id);
    return displaced && displaced->row.phase == DISPLACED_LEAVING &&
                   displaced->row.restarts == job->restarts
               ? displaced
               : NULL;
}

bool job_is_frozen_by_us(const struct engine *engine, const struct slurm_job *job)
{
    const struct displaced *displaced = job->stopped ? leaving(engine, job) : NULL;
    return displaced && displaced_was_taken_back(displaced);
}

/* Slurm requeues a heterogeneous job only whole, by the number of its first part. */
static char *target_of(const struct slurm_job *job)
{
    return g_strndup(job->label, strcspn(job->label, "+"));
}

static bool stands_for_itself(const struct slurm_job *job)
{
    return (job->state == JOB_RUNNING || job->state == JOB_CONFIGURING) &&
           (!het_job_leader(job) || het_job_leader(job) == GUINT_TO_POINTER(job->id));
}

static bool is_notice_signal(enum slurm_change_kind kind)
{
    return kind == CHANGE_JOB_SIGNAL || kind == CHANGE_JOB_SIGNAL_STEPS ||
           kind == CHANGE_JOB_SIGNAL_SHELL;
}

/* A signal to the whole job would reach a step twice, or on 22.05 only through an srun that is not
 * stopped itself. So the steps get theirs apart. */
static enum slurm_change_kind next_change(const struct slurm_job *job, enum eviction_stage stage,
                                          bool signals)
{
    if (signals && stage == EVICTION_NOT_BEGUN)
        return job->is_batch ? CHANGE_JOB_FREEZE : CHANGE_JOB_SIGNAL_STEPS;
    /* One that could not be stopped goes without the signal. */
    if (signals && job->stopped && stage == EVICTION_FROZEN)
        return job->has_steps ? CHANGE_JOB_SIGNAL_STEPS : CHANGE_JOB_SIGNAL;
    if (signals && job->stopped && stage == EVICTION_STEPS_SAVE)
        return job->has_steps ? CHANGE_JOB_SIGNAL_SHELL : CHANGE_JOB_SIGNAL;
    return job->requeueable ? CHANGE_JOB_EVICT : CHANGE_JOB_CANCEL;
}

static int64_t steps_deadline_ms(const struct engine *engine, const struct displaced *displaced,
                                 const struct ending *ending)
{
    int64_t signalled_ms = displaced->evict_next_ms - SIGNAL_LEAD_MS;
    return signalled_ms + (ending->end_ms - engine->skew_ms - signalled_ms) / 2;
}

/* `doomed` is NULL if the notice has gone. */
static void evict(struct engine *engine, struct batch *batch, const struct slurm_job *job,
                  const struct doomed *doomed)
{
    const struct displaced *displaced = leaving(engine, job);
    enum eviction_stage stage = displaced ? displaced->eviction : EVICTION_NOT_BEGUN;
    if (stage != EVICTION_NOT_BEGUN && !due_or_wake_at(engine, displaced->evict_next_ms))
        return;
    if (stage == EVICTION_STEPS_SAVE && doomed && (job->has_steps || !job->is_batch) &&
        !due_or_wake_at(engine, steps_deadline_ms(engine, displaced, &doomed->ending)))
        return;
    const char *signal = doomed ? doomed->node->nodeset->config->notice_signal : NULL;
    enum slurm_change_kind kind =
        next_change(job, stage, signal && job->state == JOB_RUNNING && !job->suspended);
    g_autofree char *target = target_of(job);
    batch_add(batch, kind, target, is_notice_signal(kind) ? signal : NULL, 0);
}

/* A job that cannot run again is given all the time that there is to finish. */
static bool must_leave(struct engine *engine, const struct slurm_job *job,
                       const struct ending *ending)
{
    if (job->requeueable && !job->requeued_at_boot_only)
        return true;
    return job->state == JOB_RUNNING &&
           due_or_wake_at(engine, ending->last_call_ms - engine->skew_ms);
}

static bool any_ending_is_near(struct engine *engine)
{
    bool any = false;
    EACH (const struct node, node, engine->nodes) {
        struct ending ending = node_ending(engine, node);
        any |= ending.kind == ENDING_SPOT ||
               (ending.kind && due_or_wake_at(engine, ending.last_call_ms - engine->skew_ms));
    }
    return any;
}

void evictions_decide(struct engine *engine, struct batch *batch)
{
    bool any = any_node_may_end(engine) && any_ending_is_near(engine);
    if (!any && g_hash_table_size(engine->displaced) == 0)
        return;
    g_autoptr(GHashTable) joined = any ? het_jobs_join(engine->slurm->view) : NULL;
    EACH_JOB (job, engine->slurm->view) {
        if (!stands_for_itself(job))
            continue;
        struct doomed doomed =
            any ? first_doomed(engine, het_job_nodes(joined, job)) : (struct doomed){0};
        if (doomed.node && must_leave(engine, job, &doomed.ending))
            evict(engine, batch, job, &doomed);
        /* The notice has gone since. The job may have had the signal, so there is no way back. */
        else if (job_is_frozen_by_us(engine, job))
            evict(engine, batch, job, NULL);
    }
}

static void note_stage(struct engine *engine, const struct slurm_job *job, const char *hostlist,
                       enum slurm_change_kind kind)
{
    struct doomed doomed = first_doomed(engine, hostlist);
    if (doomed.node) {
        struct blame blame = ending_blame(doomed.node, doomed.ending.kind);
        displace_evicted_job(engine, job, &blame);
    }
    struct displaced *displaced = leaving(engine, job);
    if (!displaced)
        return;
    /* Slurm's requeue delay counts from now, however long the job has been stopped. */
    if (kind == CHANGE_JOB_EVICT || kind == CHANGE_JOB_CANCEL) {
        displaced->row.left_ms = engine->now_ms;
        outbox_save(engine, ROW_DISPLACED, &displaced->row);
        return;
    }
    bool freezes = kind == CHANGE_JOB_FREEZE;
    bool to_steps = kind == CHANGE_JOB_SIGNAL_STEPS;
    displaced->eviction = freezes    ? EVICTION_FROZEN
                          : to_steps ? EVICTION_STEPS_SAVE
                                     : EVICTION_SIGNALLED;
    displaced->evict_next_ms = engine->now_ms + (freezes ? FREEZE_TAKES_MS : SIGNAL_LEAD_MS);
}

void eviction_note(struct engine *engine, const struct slurm_change *change)
{
    g_autoptr(GHashTable) targets = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (char, target, change->targets)
        g_hash_table_add(targets, target);
    g_autoptr(GHashTable) joined = het_jobs_join(engine->slurm->view);
    EACH_JOB (job, engine->slurm->view) {
        g_autofree char *target = stands_for_itself(job) ? target_of(job) : NULL;
        if (target && g_hash_table_contains(targets, target))
            note_stage(engine, job, het_job_nodes(joined, job), change->kind);
    }
}

void eviction_begins(struct engine *engine, const struct slurm_change *change)
{
    if (!engine->observe)
        eviction_note(engine, change);
    g_autofree char *list = ids_summary(change->targets);
    struct about about = {.count = (int)change->targets->len, .action = true};
    const char *s = plural(about.count);
    if (change->kind == CHANGE_JOB_EVICT)
        outbox_tell(engine, "evicted", about, "requeueing job%s %s, as the cloud takes a node back",
                    s, list);
    else if (change->kind == CHANGE_JOB_CANCEL)
        outbox_tell(engine, "evicted", about,
                    "cancelling job%s %s, which cannot be requeued, as the cloud takes a node back",
                    s, list);
    else if (change->kind != CHANGE_JOB_FREEZE || engine->observe)
        outbox_tell(engine, "evicted", about, "sending %sjob%s %s the notice_signal",
                    change->kind == CHANGE_JOB_SIGNAL_STEPS ? "the steps of " : "", s, list);
}

bool engine_job_was_taken_back(const struct engine *engine, uint32_t id)
{
    const struct displaced *displaced = engine ? displaced_find(engine, id) : NULL;
    return displaced && displaced_was_taken_back(displaced);
}

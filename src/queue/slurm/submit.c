/* Gives a job to Slurm, at most once. Each attempt has a mark, which is on disk before its sbatch
 * starts; the job returns to the line only once Slurm is known not to have that attempt. */
#include <inttypes.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "queue/runs.h"
#include "queue/slurm/slurm_queue.h"

#define MAX_SUBMITS_AT_ONCE 8
#define MAX_REFUSALS 3
#define FIRST_BACKOFF_MS 500
#define LONGEST_BACKOFF_MS (30 * SECOND_MS)

struct tracked_job *tracked_find(const struct slurm_backend *backend, const struct queued_job *job)
{
    return g_hash_table_lookup(backend->tracked_jobs, job);
}

void tracked_free(struct tracked_job *tracked)
{
    g_clear_pointer(&tracked->nodes, g_ptr_array_unref);
    g_free(tracked->partition);
    g_free(tracked->reason);
    g_free(tracked->last_failure);
    g_free(tracked);
}

/* Takes `nodes`. */
static struct tracked_job *hand(struct slurm_backend *backend, struct queued_job *job,
                                GPtrArray *nodes)
{
    struct tracked_job *tracked = tracked_find(backend, job);
    if (!tracked) {
        tracked = g_new(struct tracked_job, 1);
        *tracked = (struct tracked_job){job, .link = {tracked}};
        g_hash_table_insert(backend->tracked_jobs, job, tracked);
    }
    g_clear_pointer(&tracked->nodes, g_ptr_array_unref);
    tracked->nodes = nodes;
    tracked->phase = PHASE_CHOSEN;
    tracked->deferred = false;
    tracked->attempt = (struct attempt){0};
    g_queue_push_tail_link(&backend->handed, &tracked->link);
    return tracked;
}

void submit_begin(struct slurm_backend *backend, struct queued_job *job,
                  const struct selection *selection)
{
    pending_leave(backend, job);
    struct tracked_job *tracked = hand(backend, job, g_ptr_array_new_with_free_func(g_free));
    text_replace(&tracked->partition, selection->partition->name);
    tracked->whole_nodes = selection->whole_nodes;
    tracked->each = selection->each;
    tracked->memory_per_cpu_mib = selection->memory_per_cpu_mib;
    tracked->attempt.on_live_nodes = true;
    EACH (struct node_load, node, selection->nodes) {
        tracked->attempt.on_live_nodes &= node->outlook == OUTLOOK_LIVE;
        g_ptr_array_add(tracked->nodes, g_strdup(node->slurm->name));
        node_load_take(node, tracked);
    }
    pending_charge(backend, tracked);
}

static struct queue_call *await_receipt(struct slurm_backend *backend, struct tracked_job *tracked,
                                        enum queue_call_kind kind)
{
    tracked->phase = PHASE_SUBMITTING;
    tracked->attempt.watched_ms = tracked->job->running->handed_ms;
    backend->submitting++;
    struct queue_call *call = backend_add_call(backend, kind);
    call->mark = g_strdup(tracked->job->running->mark);
    return call;
}

void submit_resume(struct slurm_backend *backend, struct queued_job *job)
{
    const struct task_row *row = job->running;
    const struct node_needs *each = &job->sched.needs.each;
    GPtrArray *nodes = hostlist_expand(row->nodes ? row->nodes : "", NULL);
    struct tracked_job *tracked = hand(backend, job, nodes ? nodes : g_ptr_array_new());
    tracked->whole_nodes = each->exclusive;
    tracked->each = (struct load){{0, each->gpus, each->memory_mib, each->scratch_mib}};
    tracked->phase = PHASE_KNOWN;
    pending_charge(backend, tracked);
    if (!row->slurm_id)
        await_receipt(backend, tracked, QUEUE_CALL_ADOPT)->boot = g_strdup(row->boot);
}

static void forget_sbatch(struct slurm_backend *backend, const struct tracked_job *tracked)
{
    backend_add_call(backend, QUEUE_CALL_FORGET)->mark = g_strdup(tracked->job->running->mark);
}

void submit_release(struct slurm_backend *backend, struct tracked_job *tracked)
{
    if (tracked->phase == PHASE_IN_DOUBT)
        forget_sbatch(backend, tracked);
    g_queue_unlink(&backend->handed, &tracked->link);
    pending_refund(backend, tracked);
    tracked->phase = PHASE_IN_LINE;
    backend_note_change(backend);
}

void submit_put_back(struct slurm_backend *backend, struct tracked_job *tracked, const char *why)
{
    struct queued_job *job = tracked->job;
    runs_record(backend->queue, job, backend->now.wall_ms);
    if (job->running && job->running->cancelling) {
        queue_job_ended(backend->queue, job, &(struct job_end){JOB_STATE_PENDING}, backend->now);
        return;
    }
    submit_release(backend, tracked);
    if (job->running) {
        int64_t backoff_ms = (int64_t)FIRST_BACKOFF_MS << MIN(tracked->failures, 16);
        backoff_ms = tracked->failures++ ? MIN(backoff_ms, LONGEST_BACKOFF_MS) : 0;
        tracked->backoff_until_ms = backend->now.mono_ms + backoff_ms;
        text_replace(&tracked->last_failure, why);
        queue_job_record(backend->queue, job, NULL);
    }
    pending_join(backend, job);
}

void submit_fail(struct slurm_backend *backend, struct tracked_job *tracked, const char *why)
{
    g_autofree char *detail = g_strdup(why);
    queue_job_ended(backend->queue, tracked->job,
                    &(struct job_end){JOB_STATE_FAILED, NO_EXIT_CODE, 0, detail}, backend->now);
}

static void fail_unsubmitted(struct slurm_backend *backend, struct tracked_job *tracked,
                             const char *why)
{
    g_autofree char *detail = g_strconcat("Slurm did not take it: ", why, NULL);
    queue_job_ended(backend->queue, tracked->job,
                    &(struct job_end){JOB_STATE_FAILED, STATUS_NEVER_RAN, 0, detail}, backend->now);
}

/* The same as put_back, a bounded number of times. */
static void put_back_unfit(struct slurm_backend *backend, struct tracked_job *tracked,
                           const char *why)
{
    if (++tracked->refusals < MAX_REFUSALS)
        submit_put_back(backend, tracked, why);
    else
        fail_unsubmitted(backend, tracked, why);
}

void submit_deferred(struct slurm_backend *backend, struct tracked_job *tracked, const char *why)
{
    tracked->deferred = true;
    /* Its nodes are not to blame, and to avoid them could order others for nothing. */
    g_clear_pointer(&tracked->nodes, g_ptr_array_unref);
    submit_put_back(backend, tracked, why);
}

void submit_identify(struct slurm_backend *backend, struct tracked_job *tracked, uint32_t id)
{
    forget_sbatch(backend, tracked);
    tracked->phase = PHASE_KNOWN;
    g_clear_pointer(&backend->sbatch_fault, g_free);
    tracked->attempt.since_ms = tracked->attempt.absences = tracked->refusals = 0;
    struct task_row row = *tracked->job->running;
    row.slurm_id = id;
    queue_job_record(backend->queue, tracked->job, &row);
}

static void submit(struct slurm_backend *backend, struct tracked_job *tracked)
{
    struct queued_job *job = tracked->job;
    const struct queue_options *options = &backend->queue->options;
    g_autofree char *nodes = hostlist_compress(tracked->nodes);
    g_autofree char *mark = g_strdup_printf("%s.%016" PRIx64, job_label(name_of(job)).text,
                                            options->seed + backend->marks++);
    struct task_row row = queue_pending_row(job);
    row.mark = mark;
    row.nodes = nodes;
    row.boot = (char *)options->boot;
    row.handed_ms = backend->now.wall_ms;
    queue_job_record(backend->queue, job, &row);
    tracked->attempt.followed = true;
    struct queue_call *call = await_receipt(backend, tracked, QUEUE_CALL_SUBMIT);
    call->name = name_of(job);
    call->nodes = g_strdup(nodes);
    call->partition = g_strdup(tracked->partition);
    call->time_ms = job->sched.needs.time_ms;
    call->attempt = job->attempts + 1;
    call->array_has_begun = submission_of(job)->jobs[0].attempts > 0;
    call->cpus = (int)tracked->each.of[LOAD_CPUS];
    call->memory_per_cpu_mib = tracked->memory_per_cpu_mib;
}

void submit_chosen(struct slurm_backend *backend)
{
    EACH_HANDED (tracked, backend) {
        if (backend->submitting >= MAX_SUBMITS_AT_ONCE)
            return;
        if (tracked->phase == PHASE_CHOSEN)
            submit(backend, tracked);
    }
}

static void put_back_unsubmitted(struct slurm_backend *backend, const struct submission *submission)
{
    EACH_HANDED (tracked, backend) {
        if (tracked->phase == PHASE_CHOSEN && submission_of(tracked->job) == submission)
            submit_deferred(backend, tracked, NULL);
    }
}

static void take_receipt(struct slurm_backend *backend, struct tracked_job *tracked,
                         const struct receipt *receipt)
{
    backend->submitting--;
    tracked->phase = PHASE_IN_DOUBT;
    tracked->attempt.first_survey = backend->surveys + 1;
    bool is_fault = receipt->kind == RECEIPT_FAULT || receipt->kind == RECEIPT_UNKNOWN;
    text_replace(&backend->sbatch_fault, is_fault ? receipt->text : NULL);
    switch (receipt->kind) {
    case RECEIPT_ACCEPTED:
        submit_identify(backend, tracked, receipt->id);
        break;
    case RECEIPT_REFUSED:
        fail_unsubmitted(backend, tracked, receipt->text);
        break;
    case RECEIPT_UNFIT:
        put_back_unfit(backend, tracked, receipt->text);
        break;
    case RECEIPT_DEFERRED:
    case RECEIPT_FAULT:
        put_back_unsubmitted(backend, submission_of(tracked->job));
        submit_deferred(backend, tracked, receipt->text);
        break;
    case RECEIPT_UNKNOWN:
    case RECEIPT_BUSY:
        tracked->attempt.met_busy_slurm = receipt->kind == RECEIPT_BUSY;
        text_replace(&tracked->last_failure, receipt->text);
        break;
    }
}

void slurm_backend_submitted(struct queue *queue, const char *mark, const struct receipt *receipt,
                             struct moment now)
{
    struct slurm_backend *backend = queue->backend;
    backend->now = now;
    backend_note_change(backend);
    EACH_HANDED (tracked, backend) {
        if (tracked->phase == PHASE_SUBMITTING && g_str_equal(tracked->job->running->mark, mark)) {
            take_receipt(backend, tracked, receipt);
            return;
        }
    }
}

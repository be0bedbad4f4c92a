/* Tracks our jobs in Slurm. A job is changed only straight after a survey has shown it to be ours,
 * and the intent to withdraw it is on disk first, so that its cancellation is not taken for its
 * user's. */
#include "base/text.h"
#include "queue/runs.h"
#include "queue/slurm/slurm_queue.h"

#define MAX_LOSSES 3
#define ABSENCES_BELIEVED 2
/* A request that outlived its sbatch has arrived by then, if the controller answers later ones. */
#define DOUBT_MS (15 * SECOND_MS)
/* Several rounds of Slurm's backfill, which starts what its main scheduler passes over. */
#define PENDING_PATIENCE_MS (2 * MINUTE_MS)
/* The low bits of slurmd's error number for I/O that it cannot set up, which pass for a signal. */
#define SIGNAL_NO_OUTPUT 53
#define MAX_IDS_AT_ONCE 500
#define MAX_DEVICE_READS 8

static bool is_marked(const struct tracked_job *tracked, const struct sighting *seen)
{
    return g_str_has_prefix(seen->comment, MARK) &&
           g_str_equal(seen->comment + strlen(MARK), tracked->job->running->mark);
}

/* A controller that has lost its state uses numbers again, and anyone can copy a mark. A job may
 * change its own comment, and accounting does not keep it: then its name has to do. */
bool tracked_matches(const struct tracked_job *tracked, const struct sighting *seen)
{
    g_autofree char *prefix = g_strconcat(job_label(name_of(tracked->job)).text, ":", NULL);
    if (!seen || seen->uid != tracked->job->sched.user)
        return false;
    return is_marked(tracked, seen) ||
           (tracked->job->running->slurm_id == seen->id && g_str_has_prefix(seen->name, prefix) &&
            !g_str_has_prefix(seen->comment, MARK));
}

static bool is_pending(const struct tracked_job *tracked)
{
    return tracked->attempt.seen && tracked->attempt.state == SEEN_PENDING;
}

/* Slurm itself also holds a job, as after a failed launch, and then it is ours to place again. */
static bool is_held_by_someone(const struct tracked_job *tracked)
{
    return is_pending(tracked) && tracked->attempt.held && !tracked->job->running->withdrawing &&
           (g_str_has_prefix(tracked->reason, "JobHeld") ||
            g_pattern_match_simple("job?requeued?in?held?state", tracked->reason));
}

bool tracked_is_allocated(const struct tracked_job *tracked)
{
    return tracked->attempt.seen && tracked->attempt.state != SEEN_PENDING;
}

bool tracked_is_forgotten(const struct tracked_job *tracked)
{
    return tracked->phase == PHASE_KNOWN && tracked->attempt.absences >= ABSENCES_BELIEVED;
}

bool tracked_is_stalled(const struct tracked_job *tracked)
{
    const struct slurm_job job = {.reason = tracked->reason, .held = tracked->attempt.held};
    return is_pending(tracked) && !job_reason_is_nodes(&job);
}

static char *describe_allocation(const struct slurm_backend *backend,
                                 const struct tracked_job *tracked, const json_t *indices)
{
    const struct node_needs *each = &tracked->job->sched.needs.each;
    json_auto_t *shares = json_array();
    EACH (const char, name, tracked->nodes) {
        const struct node_load *node = node_loads_find(backend->loads, name);
        int cores = tracked->whole_nodes && node ? shape_cores(node->slurm->shape) : each->cpus;
        json_t *gpus = each->gpus ? json_incref(json_object_get(indices, name)) : json_array();
        json_array_append_new(shares, json_pack("{s:s, s:n, s:i, s:o?}", "node", name, "rank",
                                                "cpus", cores, "gpus", gpus));
    }
    return json_dumps(shares, JSON_COMPACT);
}

static void note_start(struct slurm_backend *backend, struct tracked_job *tracked,
                       const struct sighting *seen)
{
    struct task_row row = *tracked->job->running;
    if (row.state == JOB_STATE_RUNNING)
        return;
    g_autofree char *allocation = describe_allocation(backend, tracked, NULL);
    row.state = JOB_STATE_RUNNING;
    row.attempts++;
    /* Slurm counts in whole seconds. */
    row.started_ms = MAX(seen->start_s * SECOND_MS, row.handed_ms);
    row.allocation = allocation;
    queue_job_record(backend->queue, tracked->job, &row);
}

static void note_stop(struct slurm_backend *backend, struct tracked_job *tracked)
{
    struct task_row row = *tracked->job->running;
    if (row.state != JOB_STATE_RUNNING)
        return;
    runs_record(backend->queue, tracked->job, backend->now.wall_ms);
    row.state = JOB_STATE_PENDING;
    row.started_ms = 0;
    row.allocation = NULL;
    queue_job_record(backend->queue, tracked->job, &row);
}

/* The attempt is over, and the job has not run to its end. */
static void place_again(struct slurm_backend *backend, struct tracked_job *tracked, bool lost)
{
    struct queued_job *job = tracked->job;
    struct job_label label = job_label(name_of(job));
    bool taken_back = tracked->attempt.taken_back;
    g_autofree char *why =
        lost ? g_strdup_printf("it lost its run on %s%s", job->running->nodes,
                               taken_back ? ", as the cloud took the instance back" : "")
             : g_strdup_printf("it did not get %s", job->running->nodes);
    if (lost && !taken_back && queue_job_count_loss(job) > MAX_LOSSES) {
        g_autofree char *detail = g_strdup_printf("it lost its nodes %d times, the last time %s",
                                                  job->losses, job->running->nodes);
        submit_fail(backend, tracked, detail);
        return;
    }
    if (lost)
        queue_add_event(backend->queue, backend->now, "job-retried", true, "%s is placed again: %s",
                        label.text, why);
    /* Only a job that others crowded out may as well come back to the same nodes. */
    if (tracked->attempt.crowded)
        g_clear_pointer(&tracked->nodes, g_ptr_array_unref);
    submit_put_back(backend, tracked, why);
}

static struct job_end translate_end(const struct sighting *seen, bool cancelling)
{
    struct job_end end = {JOB_STATE_FAILED, NO_EXIT_CODE, .ended_ms = seen->end_s * SECOND_MS};
    if (seen->state == SEEN_COMPLETED)
        return (struct job_end){JOB_STATE_COMPLETED, 0, .ended_ms = end.ended_ms};
    if (seen->state == SEEN_TIMED_OUT) {
        end.state = JOB_STATE_TIMEOUT;
    } else if (seen->state == SEEN_CANCELLED) {
        end.state = JOB_STATE_CANCELLED;
        end.detail = cancelling ? NULL : "that was done in Slurm";
    } else if (seen->state == SEEN_OUT_OF_MEMORY) {
        end.detail = "it ran out of memory";
    } else if (seen->signal == SIGNAL_NO_OUTPUT) {
        end.exit_code = STATUS_NEVER_RAN;
        end.detail = "its output file could not be opened on its node";
    } else if (seen->signal) {
        end.signal = seen->signal;
    } else if (seen->exit_code) {
        end.exit_code = seen->exit_code;
    } else {
        end.detail = "Slurm gives no exit status";
    }
    return end;
}

/* Of a withdrawn job. A cloud's refusal is not held against it, however often that comes. */
static bool had_begun(const struct tracked_job *tracked)
{
    return tracked->job->state == JOB_STATE_RUNNING ||
           (tracked->attempt.requeued && tracked->attempt.on_live_nodes) ||
           (tracked->reason && strstr(tracked->reason, "launch"));
}

void track_conclude(struct slurm_backend *backend, struct tracked_job *tracked,
                    const struct sighting *seen, const struct slurm_rules *rules)
{
    struct queued_job *job = tracked->job;
    const struct task_row *row = job->running;
    bool cancelled = seen->state == SEEN_CANCELLED;
    if (seen->state == SEEN_EVICTED || (cancelled && row->withdrawing && !*seen->nodes)) {
        place_again(backend, tracked, !cancelled || had_begun(tracked));
        return;
    }
    if (*seen->nodes && !(cancelled && tracked->attempt.state == SEEN_CONFIGURING))
        note_start(backend, tracked, seen);
    if (usage_is_awaited(backend, tracked, seen, rules)) {
        tracked->attempt.state = SEEN_COMPLETING;
        backend_note_change(backend);
        return;
    }
    struct job_end end = translate_end(seen, row->cancelling);
    end.cpu_micros = tracked->attempt.usage.cpu_micros;
    end.max_rss_kib = tracked->attempt.usage.max_rss_kib;
    queue_job_ended(backend->queue, job, &end, backend->now);
}

static void take_sighting(struct slurm_backend *backend, struct tracked_job *tracked,
                          const struct sighting *seen, const struct slurm_rules *rules)
{
    struct attempt *attempt = &tracked->attempt;
    if (tracked->phase == PHASE_IN_DOUBT)
        submit_identify(backend, tracked, seen->id);
    attempt->taken_back |= engine_job_was_taken_back(backend->engine, seen->id);
    if (seen->state >= SEEN_COMPLETED) {
        track_conclude(backend, tracked, seen, rules);
        return;
    }
    bool unchanged = attempt->seen && attempt->state == seen->state;
    if (!unchanged) {
        attempt->since_ms = backend->now.mono_ms;
        backend_note_change(backend);
    }
    attempt->passed_over = seen->state == SEEN_PENDING && !g_str_equal(seen->reason, "None");
    attempt->seen = attempt->followed = true;
    attempt->absences = 0;
    /* A job that is cancelled while its nodes boot is completing for a moment, and never ran. */
    if (seen->state != SEEN_COMPLETING || attempt->state != SEEN_CONFIGURING)
        attempt->state = seen->state;
    attempt->held = seen->held;
    attempt->requeued = seen->restarts > 0;
    if (!tracked->job->running->withdrawing || !seen->held)
        text_replace(&tracked->reason, seen->reason);
    if (seen->state == SEEN_RUNNING)
        note_start(backend, tracked, seen);
    else if (is_held_by_someone(tracked))
        note_stop(backend, tracked);
}

/* For how long Slurm could have been running a job with no look of ours. A controller that stopped
 * answering and has since started anew was down, and ran nothing. */
static int64_t unwatched_ms(const struct slurm_backend *backend, int64_t watched_ms,
                            const struct slurm_rules *rules)
{
    int64_t started_ms = rules->started_s * SECOND_MS;
    if (!backend->failing_since_ms || started_ms < backend->failing_since_ms)
        return backend->now.wall_ms - watched_ms;
    return MAX(backend->failing_since_ms - watched_ms, backend->now.wall_ms - started_ms);
}

static void take_absence(struct slurm_backend *backend, struct tracked_job *tracked,
                         const struct slurm_rules *rules)
{
    struct attempt *attempt = &tracked->attempt;
    attempt->seen = false;
    if (attempt->absences++ == 0)
        attempt->since_ms = backend->now.mono_ms;
    if (tracked->phase == PHASE_KNOWN) {
        if (!tracked_is_forgotten(tracked))
            backend_note_change(backend);
        return;
    }
    attempt->unwatched |= unwatched_ms(backend, attempt->watched_ms, rules) >= rules->remembers_ms;
    attempt->watched_ms = backend->now.wall_ms - (backend->now.mono_ms - backend->survey_sent_ms);
    if (backend->survey_sent_ms - attempt->since_ms < DOUBT_MS)
        return;
    g_autofree char *why = g_strdup(tracked->last_failure);
    if (attempt->unwatched)
        submit_fail(backend, tracked,
                    "whether it ran is unknown: sbatch gave no answer, and Slurm could have "
                    "forgotten the job since");
    else if (attempt->met_busy_slurm)
        submit_deferred(backend, tracked, why);
    else
        submit_put_back(backend, tracked, why);
}

static const struct sighting *find_by_mark(const struct tracked_job *tracked,
                                           const GArray *sightings)
{
    const struct sighting *oldest = NULL;
    for (guint i = 0; i < sightings->len; i++) {
        const struct sighting *seen = &g_array_index(sightings, struct sighting, i);
        if (is_marked(tracked, seen) && tracked_matches(tracked, seen) &&
            (!oldest || seen->id < oldest->id))
            oldest = seen;
    }
    return oldest;
}

static GHashTable *index_by_id(const GArray *sightings)
{
    GHashTable *by_id = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < sightings->len; i++) {
        struct sighting *seen = &g_array_index(sightings, struct sighting, i);
        g_hash_table_insert(by_id, GUINT_TO_POINTER(seen->id), seen);
    }
    return by_id;
}

static const struct sighting *find_by_id(const struct tracked_job *tracked, GHashTable *by_id)
{
    const struct sighting *seen =
        g_hash_table_lookup(by_id, GUINT_TO_POINTER(tracked->job->running->slurm_id));
    return tracked_matches(tracked, seen) ? seen : NULL;
}

void track_sightings(struct slurm_backend *backend, const struct survey *survey)
{
    g_autoptr(GHashTable) by_id = index_by_id(survey->sightings);
    EACH_HANDED (tracked, backend) {
        if (tracked->phase < PHASE_IN_DOUBT || tracked->attempt.first_survey > backend->surveys)
            continue;
        const struct sighting *seen = tracked->phase == PHASE_KNOWN
                                          ? find_by_id(tracked, by_id)
                                          : find_by_mark(tracked, survey->sightings);
        if (seen)
            take_sighting(backend, tracked, seen, &survey->rules);
        else
            take_absence(backend, tracked, &survey->rules);
    }
}

static bool has_lost_a_node(const struct slurm_backend *backend, const struct tracked_job *tracked,
                            bool *overfull)
{
    EACH (const char, name, tracked->nodes) {
        const struct node_load *node = node_loads_find(backend->loads, name);
        if (!node || node->outlook > OUTLOOK_ASLEEP)
            return true;
        *overfull |= node_load_overfull(node);
    }
    return false;
}

/* Why a pending job is to be taken back, or NULL. Someone else's hold is respected. */
static const char *reason_to_withdraw(const struct slurm_backend *backend,
                                      struct tracked_job *tracked)
{
    struct attempt *attempt = &tracked->attempt;
    bool overfull = false;
    if (tracked->job->running->withdrawing)
        return "it was being withdrawn already";
    if (is_held_by_someone(tracked))
        return NULL;
    if (attempt->requeued)
        return "Slurm has requeued it";
    if (tracked_is_stalled(tracked))
        return NULL;
    if (has_lost_a_node(backend, tracked, &overfull))
        return "a node is no longer available";
    attempt->crowded = overfull ? attempt->crowded + 1 : 0;
    if (attempt->crowded > 1)
        return "other jobs took its nodes first";
    return backend->now.mono_ms - attempt->since_ms >= PENDING_PATIENCE_MS
               ? "Slurm keeps its nodes for other jobs"
               : NULL;
}

struct batch {
    struct queue_call *calls[QUEUE_CALL_DEVICES];
    bool may_recall;
    int device_reads;
    int withdrawals;
    char *first_withdrawal;
};

/* False if the call is full; the next survey finds the rest. */
static bool add_to_call(struct slurm_backend *backend, struct queue_call **call,
                        enum queue_call_kind kind, const struct tracked_job *tracked)
{
    if (!*call) {
        *call = backend_add_call(backend, kind);
        (*call)->ids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
        (*call)->names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
        /* An sacct that hangs must not keep the queue from its surveys. */
        if (kind == QUEUE_CALL_RECALL)
            backend->next_recall_ms = NEVER_MS;
        else
            backend->awaited_calls++;
    }
    if ((*call)->ids->len == MAX_IDS_AT_ONCE)
        return false;
    g_array_append_vals((*call)->ids, &(uint32_t){(uint32_t)tracked->job->running->slurm_id}, 1);
    struct job_name name = name_of(tracked->job);
    g_array_append_val((*call)->names, name);
    return true;
}

static void withdraw(struct slurm_backend *backend, struct batch *batch,
                     struct tracked_job *tracked, const char *why)
{
    struct task_row row = *tracked->job->running;
    if (!add_to_call(backend, &batch->calls[QUEUE_CALL_WITHDRAW], QUEUE_CALL_WITHDRAW, tracked) ||
        row.withdrawing)
        return;
    row.withdrawing = true;
    queue_job_record(backend->queue, tracked->job, &row);
    if (batch->withdrawals++ == 0)
        batch->first_withdrawal =
            g_strdup_printf("%s from %s, as %s", job_label(name_of(tracked->job)).text,
                            tracked->job->running->nodes, why);
}

static void follow_up_known(struct slurm_backend *backend, struct batch *batch,
                            struct tracked_job *tracked)
{
    struct attempt *attempt = &tracked->attempt;
    const struct queued_job *job = tracked->job;
    const char *why = is_pending(tracked) ? reason_to_withdraw(backend, tracked) : NULL;
    if (tracked_is_forgotten(tracked)) {
        if (batch->may_recall)
            attempt->recalling =
                add_to_call(backend, &batch->calls[QUEUE_CALL_RECALL], QUEUE_CALL_RECALL, tracked);
    } else if (attempt->seen && job->running->cancelling) {
        if (attempt->state != SEEN_COMPLETING)
            add_to_call(backend, &batch->calls[QUEUE_CALL_CANCEL], QUEUE_CALL_CANCEL, tracked);
    } else if (why) {
        withdraw(backend, batch, tracked, why);
    } else if (attempt->seen && attempt->state == SEEN_RUNNING && job->sched.needs.each.gpus &&
               !attempt->devices_asked && batch->device_reads++ < MAX_DEVICE_READS) {
        attempt->devices_asked =
            add_to_call(backend, &(struct queue_call *){NULL}, QUEUE_CALL_DEVICES, tracked);
    }
}

void track_follow_up(struct slurm_backend *backend)
{
    struct batch batch = {.may_recall = backend->now.mono_ms >= backend->next_recall_ms};
    EACH_HANDED (tracked, backend) {
        bool overfull = false;
        if (tracked->phase == PHASE_KNOWN)
            follow_up_known(backend, &batch, tracked);
        else if (tracked->phase == PHASE_CHOSEN &&
                 (has_lost_a_node(backend, tracked, &overfull) || overfull))
            submit_put_back(backend, tracked, NULL);
    }
    if (batch.withdrawals == 1)
        queue_add_event(backend->queue, backend->now, "withdrawn", false, "withdrawing %s",
                        batch.first_withdrawal);
    else if (batch.withdrawals > 1)
        queue_add_event(backend->queue, backend->now, "withdrawn", false,
                        "withdrawing %d jobs, such as %s", batch.withdrawals,
                        batch.first_withdrawal);
    g_free(batch.first_withdrawal);
}

void slurm_backend_devices_read(struct queue *queue, uint32_t id, const json_t *indices)
{
    struct slurm_backend *backend = queue->backend;
    backend->awaited_calls--;
    EACH_HANDED (tracked, backend) {
        if (tracked->phase != PHASE_KNOWN || tracked->job->running->slurm_id != id ||
            !json_object_size(indices))
            continue;
        g_autofree char *allocation = describe_allocation(backend, tracked, indices);
        struct task_row row = *tracked->job->running;
        row.allocation = allocation;
        queue_job_record(queue, tracked->job, &row);
    }
}

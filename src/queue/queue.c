/* A job is pending, then running, then ended, and a retry or a rerun makes it pending again. Every
 * change of state leaves a row. A submission goes once its last job has ended. */
#include "base/text.h"
#include "queue/array.h"
#include "queue/life.h"
#include "queue/recent_use.h"
#include "queue/runs.h"

#define DESTROYED_AT_ONCE 65536 /* jobs */
#define SUBMISSION_WORTH 3

void queue_add_call(struct queue *queue, void *call)
{
    g_ptr_array_add(queue->calls, call);
}

struct row *queue_add_row(struct queue *queue, enum row_kind kind, const void *fields)
{
    struct row *row = row_new(kind, fields);
    g_ptr_array_add(queue->rows, row);
    return row;
}

void queue_add_event(struct queue *queue, struct moment now, const char *kind, bool warning,
                     const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *summary = text_printable(text, sizeof(struct error));
    queue_add_row(queue, ROW_EVENT,
                  &(struct event_row){now.wall_ms, (char *)kind, summary, .warning = warning});
}

static void empty_outbox(struct queue *queue)
{
    queue->rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    queue->calls = g_ptr_array_new_with_free_func(queue->options.backend->call_free);
}

static void copy_fields(const struct queued_job *job, struct task_row *row)
{
    row->losses = job->losses;
    row->priority = job->sched.priority;
    row->outranks = job->sched.outranks;
    row->held = job->held;
    row->time_ms = job->time_ms;
    row->attempts = job->attempts;
    row->retried = job->retried;
    row->reruns = job->reruns;
}

struct task_row queue_pending_row(const struct queued_job *job)
{
    struct task_row row = {submission_of(job)->id, job->task, .exit_code = NO_EXIT_CODE};
    copy_fields(job, &row);
    return row;
}

/* The row is const so that only this file writes it. */
static void keep_running_row(struct queued_job *job, const struct task_row *row)
{
    if (!job->running)
        job->running = g_new0(struct task_row, 1);
    row_fields_copy(ROW_TASK, (void *)job->running, row);
}

static void drop_running_row(struct queued_job *job)
{
    void *row = (void *)g_steal_pointer(&job->running);
    if (row)
        row_fields_clear(ROW_TASK, row);
    g_free(row);
}

static void submission_free(void *data)
{
    struct submission *submission = data;
    for (int i = 0; i < MIN(submission->made, submission->count); i++)
        drop_running_row(&submission->jobs[i]);
    g_free(submission->after);
    g_free(submission->gpu_type);
    g_free(submission->partition);
    g_free(submission->features);
    g_free(submission->job_name);
    g_free(submission->account);
    g_free(submission->unfit_reason);
    g_free(submission->impossible);
    g_free(submission);
}

struct queue *queue_create(const struct queue_options *options, struct moment now)
{
    struct queue *queue = g_new(struct queue, 1);
    *queue = (struct queue){
        .options = *options,
        .submissions = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, submission_free),
        .restoring = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, submission_free),
        .oldest_first = g_new0(struct sorted, 1),
        .running = g_hash_table_new(NULL, NULL),
        .count_by_user = g_hash_table_new(NULL, NULL),
        .recent_use = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .stepped_ms = now.wall_ms,
        .users = g_string_chunk_new(0),
        .returned = g_array_new(FALSE, FALSE, sizeof(struct job_name)),
    };
    dependencies_init(queue);
    empty_outbox(queue);
    work_reset_effort(queue);
    queue->backend = options->backend->create(queue, now);
    return queue;
}

void queue_destroy(struct queue *queue)
{
    if (!queue)
        return;
    queue->options.backend->destroy(queue->backend);
    g_hash_table_unref(queue->submissions);
    sorted_clear(queue->oldest_first);
    g_free(queue->oldest_first);
    g_hash_table_unref(queue->running);
    g_hash_table_unref(queue->restoring);
    dependencies_clear(queue);
    g_queue_clear_full(&queue->work, (GDestroyNotify)work_unref);
    g_hash_table_unref(queue->count_by_user);
    g_string_chunk_free(queue->users);
    g_hash_table_unref(queue->recent_use);
    g_free(queue->reserve.memory);
    g_array_unref(queue->returned);
    g_ptr_array_unref(queue->rows);
    g_ptr_array_unref(queue->calls);
    g_free(queue);
}

bool queue_destroy_part(struct queue *queue)
{
    for (int left = DESTROYED_AT_ONCE; queue->oldest_first->count > 0; left -= SUBMISSION_WORTH) {
        struct submission *last = queue_submission_at(queue, queue->oldest_first->count - 1);
        for (; last->count > 0 && left > 0; left--)
            job_withdraw(queue, &last->jobs[--last->count]);
        if (last->count > 0)
            return true;
        submission_drop(queue, last);
    }
    return false;
}

static bool is_older(union sorted_item submission, const void *id)
{
    return ((const struct submission *)submission.pointer)->id < *(const int64_t *)id;
}

struct submission *queue_submission_at(const struct queue *queue, int position)
{
    struct sorted *all = queue->oldest_first;
    return position < all->count ? sorted_at(all, position).pointer : NULL;
}

int queue_position_of(const struct queue *queue, int64_t id)
{
    return sorted_count_before(queue->oldest_first, is_older, &id);
}

static int compare_task(const void *task, const void *job)
{
    return *(const int *)task - ((const struct queued_job *)job)->task;
}

struct submission *submission_find(const struct queue *queue, int64_t id)
{
    return g_hash_table_lookup(queue->submissions, &id);
}

int queue_find(const struct queue *queue, struct job_name name, struct queued_job **first)
{
    struct submission *submission = submission_find(queue, name.id);
    if (!submission)
        return 0;
    *first = submission->jobs;
    if (name.task == NO_TASK)
        return submission->count;
    if (submission->jobs[0].task == NO_TASK)
        return 0;
    *first = bsearch(&name.task, *first, submission->count, sizeof **first, compare_task);
    return *first != NULL;
}

int queue_count_of_user(const struct queue *queue, uint32_t uid)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(queue->count_by_user, GUINT_TO_POINTER(uid)));
}

static void count_job(struct queue *queue, const struct queued_job *job, int change)
{
    submission_of(job)->in_state[job->state] += change;
    if (job->state > JOB_STATE_RUNNING)
        return;
    queue->counts[job->state] += change;
    submission_of(job)->unfinished += change;
    g_hash_table_insert(queue->count_by_user, GUINT_TO_POINTER(job->sched.user),
                        GINT_TO_POINTER(queue_count_of_user(queue, job->sched.user) + change));
}

void job_set_state(struct queue *queue, struct queued_job *job, enum job_state state)
{
    count_job(queue, job, -1);
    if (state == JOB_STATE_RUNNING)
        g_hash_table_add(queue->running, job);
    else if (job->state == JOB_STATE_RUNNING)
        g_hash_table_remove(queue->running, job);
    job->state = state;
    count_job(queue, job, +1);
}

void job_withdraw(struct queue *queue, struct queued_job *job)
{
    if (job->admitted)
        queue->options.backend->remove(queue->backend, job);
    job_set_admitted(job, false);
    drop_running_row(job);
}

void job_wait_again(struct queue *queue, struct queued_job *job)
{
    if (job->time_ms)
        job->sched.needs.time_ms = MAX(job->time_ms, 0);
    job_set_state(queue, job, JOB_STATE_PENDING);
    struct task_row row = queue_pending_row(job);
    queue_add_row(queue, ROW_TASK, &row);
    job_admit_again(queue, job);
}

void submission_init(struct queue *queue, struct submission *submission,
                     const struct submission_row *row)
{
    submission->id = row->id;
    submission->submitted_ms = row->submitted_ms;
    submission->user = g_string_chunk_insert_const(queue->users, row->user);
    submission->gpu_type = g_strdup(row->gpu_type);
    submission->partition = g_strdup(row->partition);
    submission->features = g_strdup(row->features);
    submission->job_name = g_strdup(row->name ? row->name : "");
    submission->account = g_strdup(row->account);
    submission->limit = row->most_at_once;
    submission->count = submission->in_state[JOB_STATE_CANCELLED] = row->count;
    submission->retries = row->retries;
    submission->attached = row->attached;
    const struct job_needs needs = {{row->cpus, row->gpus, row->memory_mib, row->scratch_mib,
                                     submission->gpu_type, row->exclusive, row->gpu_memory_mib},
                                    row->nodes,
                                    row->time_ms,
                                    row->bound};
    submission->jobs[0] =
        (struct queued_job){{needs, row->id * MAX_ARRAY_TASKS, (uint32_t)row->uid, submission},
                            .state = JOB_STATE_CANCELLED};
    if (row->after || row->after_any || row->after_not_ok) {
        g_autoptr(GArray) after = dependencies_parse(row, NULL);
        submission->after_count = after ? after->len : 0;
        submission->after = after ? g_array_steal(after, NULL) : NULL;
    }
}

/* Each is made from the one before, so that a large array's memory is first used bit by bit. */
struct queued_job *submission_next_job(struct submission *submission)
{
    struct queued_job *job = &submission->jobs[submission->made++];
    if (submission->made < submission->count) {
        job[1] = job[0];
        job[1].sched.order++;
    }
    return job;
}

void submission_enter(struct queue *queue, struct submission *submission)
{
    dependencies_await(queue, submission);
    g_hash_table_insert(queue->submissions, &submission->id, submission);
    sorted_insert(queue->oldest_first, (union sorted_item){submission}, is_older, &submission->id);
}

static void restore_job(struct queue *queue, struct queued_job *job, const struct task_row *row)
{
    job->task = row->task;
    job_set_state(queue, job, row->state);
    job->losses = row->losses;
    job->sched.priority = row->priority;
    job->sched.outranks = row->outranks;
    job->held = row->held;
    job->attempts = row->attempts;
    job->retried = row->retried;
    job->reruns = row->reruns;
    submission_of(job)->start_told |= row->started_ms > 0;
    job->time_ms = row->time_ms;
    if (row->time_ms)
        job->sched.needs.time_ms = MAX(row->time_ms, 0);
    if (row->state != JOB_STATE_RUNNING && !(row->state == JOB_STATE_PENDING && row->mark))
        return;
    queue->misplaced |= !queue->options.backend->started(row);
    if (queue->misplaced)
        return;
    keep_running_row(job, row);
    job_set_admitted(job, true);
    queue->options.backend->resume(queue->backend, job);
}

void queue_restore(struct queue *queue, const struct row *row)
{
    if (row->kind == ROW_RECENT_USE) {
        recent_use_restore(queue, &row->as.recent_use);
        return;
    }
    if (row->kind == ROW_SUBMISSION) {
        struct submission *submission = submission_allocate(row->as.submission.count);
        submission_init(queue, submission, &row->as.submission);
        g_hash_table_insert(queue->restoring, &submission->id, submission);
        return;
    }
    const struct queue_backend *backend = queue->options.backend;
    struct submission *submission = g_hash_table_lookup(queue->restoring, &row->as.task.id);
    g_assert(submission);
    restore_job(queue, submission_next_job(submission), &row->as.task);
    if (backend->restore)
        backend->restore(queue->backend, &row->as.task);
    if (submission->made < submission->count)
        return;
    g_hash_table_steal(queue->restoring, &submission->id);
    submission_enter(queue, submission);
    /* The hardware or the limits may have shrunk, perhaps by mistake: such jobs stay, and wait. */
    struct error err;
    if (backend->recheck && backend->recheck(queue->backend, submission, &err) < 0)
        submission->unfit_reason = g_strdup(err.text);
    queue_admit(queue, submission);
}

bool queue_admit_restored(struct queue *queue, struct moment now)
{
    work_reset_effort(queue);
    work_resume(queue, now);
    return queue_is_busy(queue);
}

bool queue_is_restoring(const struct queue *queue, int64_t id, struct job_range *missing)
{
    const struct submission *submission = g_hash_table_lookup(queue->restoring, &id);
    if (!submission || !missing)
        return submission != NULL;
    *missing = job_range_of((struct job_name){id, NO_TASK});
    if (submission->made > 0)
        job_range_skip(missing, name_of(&submission->jobs[submission->made - 1]));
    return true;
}

void queue_abandon_restoring(struct queue *queue, int64_t id)
{
    g_hash_table_remove(queue->restoring, &id);
}

int queue_check_restored(const struct queue *queue, struct error *err)
{
    if (!queue->misplaced)
        return 0;
    return error_set(
        err, ERROR_INVALID,
        "the queue has jobs under way with `run_on: %s`; keep that until they have ended",
        queue->options.config->run_on == RUN_ON_SLURM ? "local" : "slurm");
}

void queue_job_record(struct queue *queue, struct queued_job *job, const struct task_row *row)
{
    struct task_row stored = row ? *row : queue_pending_row(job);
    bool starts = stored.state == JOB_STATE_RUNNING && job->state != JOB_STATE_RUNNING;
    if (starts) {
        stored.attempts = ++job->attempts;
        /* Slurm was quicker than the hold. */
        stored.held = job->held = stored.requeuing ? job->held : NOT_HELD;
    }
    job_set_state(queue, job, stored.state);
    queue_add_row(queue, ROW_TASK, &stored);
    if (row)
        keep_running_row(job, &stored);
    else
        drop_running_row(job);
    if (!row)
        job_set_admitted(job, true);
    if (starts)
        job_events_start(queue, job);
    if (!row && (job->held || submission_of(job)->awaited || submission_of(job)->pauses))
        g_array_append_vals(queue->returned, (struct job_name[]){name_of(job)}, 1);
}

void job_amend(struct queue *queue, struct queued_job *job, struct task_row row)
{
    copy_fields(job, &row);
    queue_job_record(queue, job, &row);
}

int queue_job_count_loss(struct queued_job *job)
{
    return ++job->losses;
}

static struct task_row ended_row(const struct queued_job *job, const struct job_end *end,
                                 struct moment now)
{
    struct task_row row = job->running ? *job->running : queue_pending_row(job);
    row.state = end->state;
    row.exit_code = end->exit_code;
    row.signal = end->signal;
    row.ended_ms = MAX(end->ended_ms ? end->ended_ms : now.wall_ms, row.started_ms);
    row.boot = NULL;
    row.held = NOT_HELD;
    row.attempts = job->attempts;
    row.cpu_micros = end->cpu_micros;
    row.max_rss_kib = end->max_rss_kib;
    row.max_gpu_memory_mib = MAX(row.max_gpu_memory_mib, end->max_gpu_memory_mib);
    if (end->detail || end->state != JOB_STATE_CANCELLED)
        row.detail = (char *)end->detail;
    return row;
}

static void end_job(struct queue *queue, struct queued_job *job, const struct job_end *end,
                    struct moment now)
{
    struct task_row row = ended_row(job, end, now);
    const struct row *stored = queue_add_row(queue, ROW_TASK, &row);
    job_withdraw(queue, job);
    job->held = NOT_HELD;
    job_set_state(queue, job, end->state);
    job_events_end(queue, job, &stored->as.task);
    dependencies_note_end(queue, job);
}

void submission_drop(struct queue *queue, struct submission *submission)
{
    if (queue->options.backend->forget)
        queue->options.backend->forget(queue->backend, submission);
    sorted_take(queue->oldest_first, is_older, &submission->id);
    g_hash_table_remove(queue->submissions, &submission->id);
}

void submission_admit_or_remove(struct queue *queue, struct submission *submission)
{
    if (submission->unfinished > 0 || submission->pauses > 0) {
        queue_admit(queue, submission);
        return;
    }
    /* An environment may hold secrets, so it is kept only where a rerun is likely. */
    if (submission->attached || submission->in_state[JOB_STATE_COMPLETED] == submission->count)
        queue_add_row(queue, ROW_COMMAND, &(struct command_row){submission->id})->deleted = true;
    submission_drop(queue, submission);
}

void job_cancel(struct queue *queue, struct queued_job *job, const char *detail, struct moment now)
{
    if (job->state == JOB_STATE_PENDING && !job->running) {
        end_job(queue, job, &(struct job_end){JOB_STATE_CANCELLED, NO_EXIT_CODE, .detail = detail},
                now);
    } else if (job->running && (!job->running->cancelling || job->running->requeuing)) {
        struct task_row row = *job->running;
        row.cancelling = true;
        row.requeuing = false;
        row.detail = (char *)detail;
        queue_job_record(queue, job, &row);
        queue->options.backend->cancel(queue->backend, job);
    }
}

static bool has_retry_left(const struct queued_job *job, const struct job_end *end)
{
    return (end->state == JOB_STATE_FAILED || end->state == JOB_STATE_TIMEOUT) &&
           !job->running->cancelling && job->retried < submission_of(job)->retries &&
           g_strcmp0(end->detail, COMMAND_LOST) != 0;
}

static void put_back(struct queue *queue, struct queued_job *job, bool has_run)
{
    if (has_run && job->task == NO_TASK)
        submission_of(job)->start_told = false;
    job_withdraw(queue, job);
    job_wait_again(queue, job);
}

void queue_job_ended(struct queue *queue, struct queued_job *job, const struct job_end *end,
                     struct moment now)
{
    bool has_run = end->state != JOB_STATE_PENDING;
    int64_t ended_ms = end->ended_ms ? end->ended_ms : now.wall_ms;
    if (has_run)
        runs_record(queue, job, ended_ms);
    /* A local start was counted with the intent, and one in Slurm only once it was seen. */
    if (!has_run && !job->running->mark && job->attempts > 0)
        job->attempts--;
    if (job->running->requeuing || (!has_run && !job->running->cancelling)) {
        put_back(queue, job, has_run);
    } else if (has_retry_left(job, end)) {
        struct task_row row = ended_row(job, end, now);
        job->retried++;
        job_events_retry(queue, job, &row);
        put_back(queue, job, has_run);
    } else {
        end_job(queue, job, has_run ? end : &(struct job_end){JOB_STATE_CANCELLED, NO_EXIT_CODE},
                now);
    }
    submission_admit_or_remove(queue, submission_of(job));
    dependencies_cancel_impossible(queue, now);
}

/* The back end was in the middle of its work when it gave them back. */
static void withdraw_returned(struct queue *queue)
{
    for (guint i = 0; i < queue->returned->len; i++) {
        struct queued_job *job = NULL;
        if (queue_find(queue, g_array_index(queue->returned, struct job_name, i), &job) != 1 ||
            !job->admitted || job->running)
            continue;
        put_back(queue, job, false);
        queue_admit(queue, submission_of(job));
    }
    g_array_set_size(queue->returned, 0);
}

struct queue_step queue_step(struct queue *queue, bool may_start, struct moment now)
{
    queue->stepped_ms = now.wall_ms;
    work_resume(queue, now);
    dependencies_cancel_impossible(queue, now);
    withdraw_returned(queue);
    may_start &= queue->withdrawals == 0;
    int64_t wake_mono_ms = may_start ? queue->options.backend->step(queue->backend, now) : NEVER_MS;
    int64_t reserve_ms = reserve_step(queue, now);
    struct queue_step step = {queue->rows, queue->calls,
                              queue_is_busy(queue) ? now.mono_ms : MIN(wake_mono_ms, reserve_ms)};
    empty_outbox(queue);
    work_reset_effort(queue);
    return step;
}

/* A new submission. The rows of a large array take several steps. The submission's own row then
 * comes last, and the rows of jobs mean nothing without it, so a crash leaves all or none of them.
 */
#include "contract/output.h"
#include "queue/array.h"
#include "queue/life.h"

int queue_check_room(const struct queue *queue, uint32_t uid, int more_jobs, struct error *err)
{
    if (queue_count_of_user(queue, uid) + more_jobs <= MAX_JOBS_PER_USER)
        return 0;
    return error_set(err, ERROR_DENIED, "one user may have at most %d unfinished jobs",
                     MAX_JOBS_PER_USER);
}

/* Completes the submission's row, but for its number and its tasks. */
static int check_order(struct queue *queue, const struct order *order, struct submission_row *row,
                       struct error *err)
{
    struct resource_request request = order->request;
    if (queue->options.backend->spread)
        queue->options.backend->spread(queue->backend, &request, row);
    struct job_needs needs;
    g_autoptr(GArray) after = dependencies_parse(row, err);
    if (!after || output_check_submission(row, err) < 0 ||
        resource_request_resolve(&request, queue->options.config, &needs, err) < 0 ||
        queue->options.backend->check(queue->backend, &needs, row, err) < 0)
        return -1;
    if (row->attached && row->retries)
        return error_set(err, ERROR_INVALID,
                         "`freshet run` ends with its job, so it has no --retries");
    if (queue_check_room(queue, (uint32_t)row->uid, row->count, err) < 0)
        return -1;
    row->nodes = needs.nodes;
    row->cpus = needs.each.cpus;
    row->gpus = needs.each.gpus;
    row->gpu_type = (char *)needs.each.gpu_type;
    row->memory_mib = needs.each.memory_mib;
    row->scratch_mib = needs.each.scratch_mib;
    row->gpu_memory_mib = needs.each.gpu_memory_mib;
    row->exclusive = needs.each.exclusive;
    row->bound = needs.bound;
    row->time_ms = needs.time_ms;
    return 0;
}

void queue_skip_ids(struct queue *queue, int64_t last_id)
{
    /* Jobs in Slurm are anyone's to name, and the scheduler's order must not overflow. */
    if (last_id <= INT32_MAX)
        queue->options.last_id = MAX(queue->options.last_id, last_id);
}

struct storing {
    struct work work;
    struct row *submission;
    struct row *command;
    int next;
};

static void storing_clear(struct work *work)
{
    struct storing *storing = (struct storing *)work;
    row_free(storing->submission);
    row_free(storing->command);
}

static void store_own_rows(struct queue *queue, const struct storing *storing)
{
    queue_add_row(queue, ROW_SUBMISSION, &storing->submission->as);
    queue_add_row(queue, ROW_COMMAND, &storing->command->as);
}

static bool store_part(struct queue *queue, struct work *work, struct moment now G_GNUC_UNUSED)
{
    struct storing *storing = (struct storing *)work;
    struct submission *submission = submission_find(queue, storing->submission->as.submission.id);
    if (!submission)
        return true;
    for (; storing->next < submission->count; storing->next++) {
        const struct queued_job *job = &submission->jobs[storing->next];
        if (submission->unstored && !work_has_room(queue))
            return false;
        /* One that was cancelled meanwhile has its row. */
        struct task_row row = queue_pending_row(job);
        if (job->state == JOB_STATE_PENDING)
            queue_add_row(queue, ROW_TASK, &row);
    }
    if (submission->unstored)
        store_own_rows(queue, storing);
    submission->unstored = false;
    submission->pauses--;
    submission_admit_or_remove(queue, submission);
    return true;
}

static void begin_storing(struct queue *queue, struct submission *submission,
                          const struct submission_row *row, const struct command_row *command,
                          struct moment now)
{
    struct storing storing = {
        {store_part, storing_clear}, row_new(ROW_SUBMISSION, row), row_new(ROW_COMMAND, command)};
    storing.command->as.command.id = row->id;
    submission->pauses++;
    submission->unstored = !work_fits(queue, row->count);
    if (!submission->unstored)
        store_own_rows(queue, &storing);
    work_begin(queue, work_new(&storing.work, sizeof storing), now);
}

int64_t queue_submit(struct queue *queue, const struct order *order, struct moment now,
                     struct error *err)
{
    struct submission_row row = order->submission;
    g_autoptr(GArray) tasks =
        order->array ? array_parse(order->array, &row.most_at_once, err) : NULL;
    row.count = tasks ? (int)tasks->len : 1;
    if ((order->array && !tasks) || check_order(queue, order, &row, err) < 0)
        return -1;
    row.id = ++queue->options.last_id;
    row.submitted_ms = now.wall_ms;
    struct submission *submission = reserve_take(queue, row.count);
    submission_init(queue, submission, &row);
    for (int i = 0; i < row.count; i++) {
        struct queued_job *job = submission_next_job(submission);
        job->task = tasks ? g_array_index(tasks, int, i) : NO_TASK;
        job->sched.priority = order->priority;
        job->sched.outranks = order->outranks;
        job->held = order->held ? HELD_BY_OWNER : NOT_HELD;
        job_set_state(queue, job, JOB_STATE_PENDING);
    }
    if (order->failed_need)
        dependencies_note_impossible(queue, submission, order->failed_need);
    submission_enter(queue, submission);
    begin_storing(queue, submission, &row, &order->command, now);
    dependencies_cancel_impossible(queue, now);
    return row.id;
}

bool queue_is_storing(const struct queue *queue, int64_t id)
{
    const struct submission *submission = submission_find(queue, id);
    return submission && submission->unstored;
}

void queue_abandon_storing(struct queue *queue, int64_t id)
{
    if (!queue_is_storing(queue, id))
        return;
    struct submission *submission = submission_find(queue, id);
    for (int i = 0; i < submission->count; i++)
        job_set_state(queue, &submission->jobs[i], JOB_STATE_CANCELLED);
    submission_drop(queue, submission);
}

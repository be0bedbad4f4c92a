/* A waiting job is out of the back end while its priority or its limit changes. One that Slurm has
 * is changed only in ways that are right whether or not it has started meanwhile. */
#include "queue/control.h"

#include "base/units.h"
#include "queue/life.h"

#define KEEPS_LOW_PRIORITY "has a low priority from an administrator, so only one may change it"

struct errand {
    struct queue *queue;
    const struct control *control;
    struct control_outcome *outcome;
    struct moment now;
};

void job_remark_add(struct job_remark *remark, struct job_name name, int count, const char *format,
                    ...)
{
    if (remark->count == 0) {
        int used = g_snprintf(remark->text, sizeof remark->text, "%s", job_label(name).text);
        va_list args;
        va_start(args, format);
        g_vsnprintf(remark->text + used, sizeof remark->text - used, format, args);
        va_end(args);
    }
    remark->count += count;
}

/* Both return false, for "not changed". */
static bool pass_over(const struct errand *errand, const struct queued_job *job, const char *why)
{
    job_remark_add(&errand->outcome->passed, name_of(job), 1, " %s", why);
    return false;
}

static bool refuse(const struct errand *errand, const struct queued_job *job, const char *why)
{
    job_remark_add(&errand->outcome->refused, name_of(job), 1, " %s", why);
    return false;
}

int queue_check_control(const struct queue *queue, const struct control *control, struct error *err)
{
    struct job_needs needs;
    if (control->priority < -MAX_PRIORITY || control->priority > MAX_PRIORITY)
        return error_set(err, ERROR_INVALID, "--priority must be from %d to %d", -MAX_PRIORITY,
                         MAX_PRIORITY);
    return resource_request_resolve(&(struct resource_request){.time_ms = control->time_ms},
                                    queue->options.config, &needs, err);
}

/* Whether the job could start with the limit that the control gives it, or else with its own. */
static int check_fit(struct queue *queue, const struct queued_job *job,
                     const struct control *control, struct error *err)
{
    const struct submission *submission = submission_of(job);
    const struct submission_row row = {submission->id, job->sched.user,
                                       .partition = submission->partition,
                                       .features = submission->features};
    struct job_needs needs = job->sched.needs;
    needs.time_ms = control->time_ms ? MAX(control->time_ms, 0) : needs.time_ms;
    return queue->options.backend->check(queue->backend, &needs, &row, err);
}

static bool undoes_low_priority(const struct queued_job *job, const struct control *control)
{
    return control->sets_priority && !control->is_administrator && job->sched.outranks &&
           job->sched.priority < 0;
}

static void put_on_hold(struct queued_job *job, const struct control *control)
{
    if (job->sched.user != control->uid)
        job->held = HELD_BY_ADMINISTRATOR;
    else if (!job->held)
        job->held = HELD_BY_OWNER;
}

static void take_changes(struct queued_job *job, const struct control *control)
{
    if (control->sets_priority) {
        job->sched.priority = control->priority;
        job->sched.outranks = control->priority && control->is_administrator;
    }
    if (control->time_ms)
        job->time_ms = control->time_ms;
    if (control->hold)
        put_on_hold(job, control);
}

/* An administrator's favour was for one run, or its owner could go first for ever. */
static void begin_afresh(struct queued_job *job, const struct control *control)
{
    job->retried = 0;
    if (job->sched.outranks && job->sched.priority > 0 && !control->is_administrator)
        job->sched.outranks = false;
    take_changes(job, control);
}

static bool is_steerable(const struct errand *errand, const struct queued_job *job)
{
    const struct control *control = errand->control;
    struct job_remark *refused = &errand->outcome->refused;
    struct error err;
    if (!control->check_steerable ||
        control->check_steerable(control->arg, name_of(job), &err) == 0)
        return true;
    if (refused->count++ == 0)
        g_strlcpy(refused->text, err.text, sizeof refused->text);
    return false;
}

static bool send_signal(const struct errand *errand, struct queued_job *job)
{
    if (job->state != JOB_STATE_RUNNING)
        return pass_over(errand, job, "is not running");
    if (!is_steerable(errand, job))
        return false;
    const struct queue *queue = errand->queue;
    const struct control *control = errand->control;
    if (control->steps_only && queue->options.backend->signal_steps)
        queue->options.backend->signal_steps(queue->backend, job, control->signal);
    else
        queue->options.backend->signal(queue->backend, job, control->signal, control->leader_only);
    return true;
}

static bool hold(const struct errand *errand, struct queued_job *job)
{
    bool returns = job->running && job->running->requeuing;
    if (job->state == JOB_STATE_RUNNING && !returns)
        return pass_over(errand, job, "runs already");
    enum job_hold before = job->held;
    put_on_hold(job, errand->control);
    if (job->held == before)
        return true;
    if (!job->running) {
        job_withdraw(errand->queue, job);
        job_wait_again(errand->queue, job);
        return true;
    }
    /* A withdrawal cancels a job in Slurm only while it is pending there. */
    struct task_row row = *job->running;
    row.withdrawing |= !row.cancelling;
    job_amend(errand->queue, job, row);
    if (!row.cancelling)
        job_remark_add(&errand->outcome->in_doubt, name_of(job), 1,
                       " has been handed to Slurm: it is taken back, unless Slurm has given it "
                       "its nodes by then");
    return true;
}

static bool release(const struct errand *errand, struct queued_job *job)
{
    if (!job->held)
        return true;
    if (job->held == HELD_BY_ADMINISTRATOR && !errand->control->is_administrator)
        return refuse(errand, job, "was held by an administrator, so only one may release it");
    job->held = NOT_HELD;
    if (job->running) {
        job_amend(errand->queue, job, *job->running);
    } else {
        job_withdraw(errand->queue, job);
        job_wait_again(errand->queue, job);
    }
    return true;
}

static bool may_retime(const struct errand *errand, const struct queued_job *job)
{
    int64_t old_ms = job->sched.needs.time_ms, new_ms = MAX(errand->control->time_ms, 0);
    int64_t run_ms = errand->now.wall_ms - job->running->started_ms;
    if (job->held)
        return refuse(errand, job, "is still being taken back from Slurm; try again in a moment");
    if (job->state == JOB_STATE_PENDING)
        return refuse(errand, job, "has been handed to Slurm with its time limit; hold it first");
    if (!errand->queue->options.backend->retime)
        return refuse(errand, job, "runs, and with `run_on: slurm` its --time cannot be changed");
    if (old_ms && (!new_ms || new_ms > old_ms) && !errand->control->is_administrator)
        return refuse(errand, job, "runs, so only an administrator may give it more time");
    if (!new_ms || new_ms > run_ms)
        return is_steerable(errand, job);
    g_autofree char *run = units_format_duration(run_ms);
    g_autofree char *why =
        g_strdup_printf("has run for %s already, and --time counts from its start", run);
    return refuse(errand, job, why);
}

static void note_idle_priority(const struct errand *errand, const struct queued_job *job)
{
    const struct submission *submission = submission_of(job);
    if (submission->limit && !job->admitted && job > submission->jobs &&
        job[-1].state == JOB_STATE_PENDING && !job[-1].held &&
        job[-1].sched.priority < job->sched.priority)
        job_remark_add(&errand->outcome->in_doubt, name_of(job), 1,
                       " still waits for the tasks before it, as its array has %%%d; hold those to "
                       "let it pass",
                       submission->limit);
}

static bool update(const struct errand *errand, struct queued_job *job)
{
    struct queue *queue = errand->queue;
    const struct control *control = errand->control;
    if (undoes_low_priority(job, control))
        return refuse(errand, job, KEEPS_LOW_PRIORITY);
    if (!job->running) {
        job_withdraw(queue, job);
        take_changes(job, control);
        job_wait_again(queue, job);
        if (control->sets_priority)
            note_idle_priority(errand, job);
        return true;
    }
    /* The limit of one that is on its way back is for its next run. */
    bool retimes = control->time_ms && !job->running->requeuing;
    if (retimes && !may_retime(errand, job))
        return false;
    take_changes(job, control);
    job_amend(queue, job, *job->running);
    if (retimes)
        queue->options.backend->retime(queue->backend, job, MAX(control->time_ms, 0));
    return true;
}

static bool requeue(const struct errand *errand, struct queued_job *job)
{
    if (submission_of(job)->attached)
        return refuse(errand, job, "belongs to a `freshet run`, and ends with it");
    if (!job->running)
        return pass_over(errand, job, "waits already");
    if (job->running->cancelling && !job->running->requeuing)
        return pass_over(errand, job, "is being cancelled; rerun it once it has ended");
    if (undoes_low_priority(job, errand->control))
        return refuse(errand, job, KEEPS_LOW_PRIORITY);
    struct task_row row = *job->running;
    row.cancelling = row.requeuing = true;
    begin_afresh(job, errand->control);
    job_amend(errand->queue, job, row);
    errand->queue->options.backend->cancel(errand->queue->backend, job);
    return true;
}

static bool change(const struct errand *errand, struct queued_job *job)
{
    bool is_own = job->sched.user == errand->control->uid;
    switch (errand->control->kind) {
    case CONTROL_CANCEL:
        job_cancel(errand->queue, job, is_own ? NULL : "an administrator ended it", errand->now);
        return true;
    case CONTROL_SIGNAL:
        return send_signal(errand, job);
    case CONTROL_HOLD:
        return hold(errand, job);
    case CONTROL_RELEASE:
        return release(errand, job);
    case CONTROL_UPDATE:
        return update(errand, job);
    case CONTROL_REQUEUE:
        return requeue(errand, job);
    case CONTROL_RERUN:
        break;
    }
    g_assert_not_reached();
}

/* The position of its first job that is not before `name`. */
static int position_of(const struct submission *submission, struct job_name name)
{
    int low = 0, high = submission->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (job_name_compare(name_of(&submission->jobs[middle]), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void change_submission(const struct errand *errand, const struct job_selection *selection,
                              struct submission *submission)
{
    const struct job_range *ranges = NULL;
    guint count = job_selection_ranges_in(selection, submission->id, &ranges);
    struct error unfit = {0};
    if (errand->control->time_ms)
        check_fit(errand->queue, submission->jobs, errand->control, &unfit);
    for (const struct job_range *range = ranges; range < ranges + count; range++) {
        for (int i = position_of(submission, range->first); i < submission->count; i++) {
            struct queued_job *job = &submission->jobs[i];
            if (job_name_compare(name_of(job), range->last) > 0)
                break;
            if (job->state > JOB_STATE_RUNNING ||
                !job_selection_takes_state(selection, job->state, job->held))
                continue;
            if (unfit.kind)
                job_remark_add(&errand->outcome->refused, name_of(job), 1, ": %s", unfit.text);
            else
                errand->outcome->changed += change(errand, job);
        }
    }
    submission_admit_or_remove(errand->queue, submission);
}

static int compare_ids(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

/* Ascending, perhaps with repeats. They come from the ranges or the queue, whichever has fewer. */
static GArray *candidate_ids(const struct queue *queue, const struct job_selection *selection)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    guint most = g_hash_table_size(queue->submissions);
    for (guint i = 0; i < selection->ranges->len && ids->len <= most; i++) {
        struct job_range range = g_array_index(selection->ranges, struct job_range, i);
        for (int64_t id = range.first.id; id <= range.last.id && ids->len <= most; id++)
            g_array_append_val(ids, id);
    }
    if (ids->len <= most)
        return ids;
    g_array_set_size(ids, 0);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, queue->submissions);
    for (void *id; g_hash_table_iter_next(&iterator, &id, NULL);)
        g_array_append_vals(ids, id, 1);
    g_array_sort(ids, compare_ids);
    return ids;
}

void queue_control(struct queue *queue, const struct job_selection *selection,
                   const struct control *control, struct control_outcome *outcome,
                   struct moment now)
{
    const struct errand errand = {queue, control, outcome, now};
    g_autoptr(GArray) ids = candidate_ids(queue, selection);
    for (guint i = 0; i < ids->len; i++) {
        const int64_t *id = &g_array_index(ids, int64_t, i);
        struct submission *submission = g_hash_table_lookup(queue->submissions, id);
        if (submission && (i == 0 || id[-1] != *id) &&
            job_selection_takes_submission(selection, submission->jobs[0].sched.user,
                                           submission->user, submission->job_name))
            change_submission(&errand, selection, submission);
    }
    dependencies_cancel_impossible(queue, now);
}

static struct queued_job *task_at(const struct queue *queue, int64_t id, const GArray *tasks,
                                  guint position)
{
    struct queued_job *job = NULL;
    int count = queue_find(queue, (struct job_name){id, g_array_index(tasks, int, position)}, &job);
    g_assert(count == 1 && job->state > JOB_STATE_RUNNING);
    return job;
}

/* It is judged as a new submission would be. */
static int check_rerun(struct queue *queue, const struct submission *submission,
                       const GArray *tasks, const struct control *control, struct error *err)
{
    int64_t most_ms = queue->options.config->max_time_ms;
    if (submission->unfit_reason)
        return error_set(err, ERROR_INVALID, "%s", submission->unfit_reason);
    for (guint i = 0; i < tasks->len; i++) {
        const struct queued_job *job = task_at(queue, submission->id, tasks, i);
        int64_t time_ms = job->sched.needs.time_ms;
        if (undoes_low_priority(job, control))
            return error_set(err, ERROR_DENIED, "it " KEEPS_LOW_PRIORITY);
        if (most_ms && !control->time_ms && (!time_ms || time_ms > most_ms))
            return error_set(err, ERROR_INVALID,
                             "its time limit is longer than this queue's max_time; give --time");
    }
    const struct queued_job *first = task_at(queue, submission->id, tasks, 0);
    if (check_fit(queue, first, control, err) < 0)
        return -1;
    return queue_check_room(queue, first->sched.user, (int)tasks->len, err);
}

int queue_rerun(struct queue *queue, const struct command_row *command, const GArray *tasks,
                const struct control *control, struct error *err)
{
    struct submission *submission = g_hash_table_lookup(queue->submissions, &command->id);
    if (check_rerun(queue, submission, tasks, control, err) < 0) {
        if (submission->unfinished == 0)
            submission_drop(queue, submission);
        return -1;
    }
    queue_add_row(queue, ROW_COMMAND, command);
    submission->start_told &= submission->unfinished > 0;
    for (guint i = 0; i < tasks->len; i++) {
        struct queued_job *job = task_at(queue, submission->id, tasks, i);
        job->reruns++;
        job->losses = 0;
        begin_afresh(job, control);
        job_wait_again(queue, job);
    }
    queue->reruns++;
    return 0;
}

void queue_abandon_restoring(struct queue *queue)
{
    submission_drop(queue, queue->restoring);
}

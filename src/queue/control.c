/* A waiting job is out of the back end while its priority or its limit changes. One that Slurm has
 * is changed only in ways that are right whether or not it has started meanwhile. */
#include "queue/control.h"

#include "base/units.h"
#include "queue/errand.h"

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

int errand_check_fit(struct queue *queue, const struct queued_job *job,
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

bool errand_undoes_low_priority(const struct queued_job *job, const struct control *control)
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
    if (errand_undoes_low_priority(job, control))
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
    if (errand_undoes_low_priority(job, errand->control))
        return refuse(errand, job, KEEPS_LOW_PRIORITY);
    struct task_row row = *job->running;
    row.cancelling = row.requeuing = true;
    begin_afresh(job, errand->control);
    job_amend(errand->queue, job, row);
    errand->queue->options.backend->cancel(errand->queue->backend, job);
    return true;
}

static bool bring_back(const struct errand *errand, struct queued_job *job)
{
    job->reruns++;
    job->losses = 0;
    begin_afresh(job, errand->control);
    job_wait_again(errand->queue, job);
    return true;
}

bool errand_change(const struct errand *errand, struct queued_job *job)
{
    bool is_own = job->sched.user == errand->control->uid;
    switch (errand->control->kind) {
    case CONTROL_CANCEL:
        job_cancel(errand->queue, job,
                   is_own ? errand->control->detail : "an administrator ended it", errand->now);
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
        return bring_back(errand, job);
    }
    g_assert_not_reached();
}

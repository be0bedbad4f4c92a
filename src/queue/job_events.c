/* Starts and ends as events. An array has one of each, however many tasks it has: its first start
 * and its last end. */
#include "base/text.h"
#include "queue/life.h"

/* `event` has its time, kind and outcome. */
static void add_event(struct queue *queue, const struct submission *submission,
                      struct event_row event, const char *what)
{
    struct job_label label = job_label((struct job_name){submission->id, NO_TASK});
    g_autofree char *text = g_strdup_printf("%s (%s) of %s %s", label.text, submission->job_name,
                                            submission->user, what);
    g_autofree char *summary = text_printable(text, sizeof(struct error));
    event.summary = summary;
    event.count = submission->count;
    event.job = label.text;
    event.job_name = submission->job_name;
    event.user = (char *)submission->user;
    event.uid = submission->jobs[0].sched.user;
    queue_add_row(queue, ROW_EVENT, &event);
}

void job_events_start(struct queue *queue, const struct queued_job *job)
{
    struct submission *submission = submission_of(job);
    if (submission->start_told)
        return;
    submission->start_told = true;
    add_event(
        queue, submission,
        (struct event_row){job->running->started_ms, "job-started", .exit_code = NO_EXIT_CODE},
        job->attempts > 1 ? "has started again" : "has started");
}

static struct event_row end_event(const char *kind, const struct task_row *row)
{
    return (struct event_row){row->ended_ms, (char *)kind,
                              .outcome = (char *)job_state_name(row->state),
                              .exit_code = row->exit_code};
}

/* Its outcome is the first of failed, timeout and cancelled that a task has, or else completed. */
static char *sum_up_array(const struct submission *submission, struct task_row *whole)
{
    GString *text = g_string_new("has ended:");
    const char *separator = "";
    for (enum job_state state = JOB_STATE_COMPLETED; state <= JOB_STATE_CANCELLED; state++) {
        if (!submission->in_state[state])
            continue;
        g_string_append_printf(text, "%s %d %s", separator, submission->in_state[state],
                               job_state_name(state));
        separator = ",";
        if (whole->state == JOB_STATE_COMPLETED)
            whole->state = state;
    }
    return g_string_free(text, FALSE);
}

void job_events_end(struct queue *queue, const struct queued_job *job, const struct task_row *row)
{
    const struct submission *submission = submission_of(job);
    if (submission->unfinished > 0)
        return;
    struct task_row whole = {.state = JOB_STATE_COMPLETED, NO_EXIT_CODE, .ended_ms = row->ended_ms};
    bool in_array = job->task != NO_TASK;
    g_autofree char *what = in_array ? sum_up_array(submission, &whole) : job_describe_state(row);
    add_event(queue, submission, end_event("job-ended", in_array ? &whole : row), what);
}

void job_events_retry(struct queue *queue, const struct queued_job *job, const struct task_row *row)
{
    if (job->task != NO_TASK)
        return;
    g_autofree char *state = job_describe_state(row);
    g_autofree char *what = g_strdup_printf("%s, and waits for retry %d of %d", state, job->retried,
                                            submission_of(job)->retries);
    add_event(queue, submission_of(job), end_event("job-retried", row), what);
}

/* Names the jobs that stand in a waiting job's way. */
#include "queue/local/local_queue.h"

static struct job_label label_of(const struct sched_job *job)
{
    return job_label(name_of((const struct queued_job *)job));
}

struct job_name obstacles_say(struct local_backend *backend, const struct queued_job *job,
                              int64_t now_ms, struct explanation *out)
{
    struct obstacles found = scheduler_obstacles(backend->scheduler, &job->sched, now_ms);
    const struct sched_job *blocker = found.ahead ? found.ahead : found.running;
    if (!blocker)
        return (struct job_name){0};
    g_autoptr(GString) text = g_string_new(out->summary);
    if (found.ahead)
        g_string_printf(text, "The job waits its turn: what is free is kept for %s",
                        label_of(found.ahead).text);
    else
        g_string_truncate(text, text->len - 1);
    if (found.running)
        g_string_append_printf(text, found.ahead ? ", which waits for %s to end" : " until %s ends",
                               label_of(found.running).text);
    if (found.running && !found.running->needs.time_ms)
        g_string_append_printf(text, ", and %s has no time limit", label_of(found.running).text);
    if (found.ahead && !job->sched.needs.time_ms &&
        backend->queue->options.config->policy != POLICY_FCFS)
        g_string_append(text, "; only a job with a --time can fill the gap");
    explanation_say(out, out->cause, out->actor, "%s.", text->str);
    return name_of((const struct queued_job *)blocker);
}

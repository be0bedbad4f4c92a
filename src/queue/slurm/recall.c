/* What became of a job that Slurm no longer has: it ended, it never began, or nothing tells. */
#include "queue/slurm/slurm_queue.h"

#define RECALL_GAP_MS (10 * SECOND_MS)
/* Once slurmdbd is back, the controller has yet to send it what ended meanwhile. */
#define RECORD_LAG_MS (2 * MINUTE_MS)
#define CLOCK_SLACK_S 60 /* between the controller's clock and ours */

/* An outage of slurmdbd is waited out, unless the job is cancelled. */
static bool may_yet_be_recorded(const struct slurm_backend *backend, struct tracked_job *tracked,
                                bool answered)
{
    struct attempt *attempt = &tracked->attempt;
    if (!answered || !attempt->awaits_record_until_ms)
        attempt->awaits_record_until_ms = backend->now.mono_ms + RECORD_LAG_MS;
    return backend->loads->survey->rules.has_slurmdbd && !tracked->job->running->cancelling &&
           backend->now.mono_ms < attempt->awaits_record_until_ms;
}

/* A number that Slurm has used again has records of other jobs too, before and after ours. */
static const struct sighting *find_record(const struct tracked_job *tracked, const GArray *records)
{
    const struct task_row *row = tracked->job->running;
    for (guint i = records->len; i-- > 0;) {
        const struct sighting *seen = &g_array_index(records, struct sighting, i);
        if (seen->id == row->slurm_id && tracked_matches(tracked, seen) &&
            (!seen->end_s || seen->end_s >= row->handed_ms / SECOND_MS - CLOCK_SLACK_S))
            return seen;
    }
    return NULL;
}

/* A controller that starts without its state has slurmdbd close every open job as cancelled. */
static bool tells_an_end(const struct sighting *record, const struct slurm_rules *rules)
{
    return record->state >= SEEN_COMPLETED &&
           !(rules->has_slurmdbd && record->state == SEEN_CANCELLED && !record->has_canceller);
}

/* Slurm also forgets a job that has run, and that can fall between two looks. So this needs a new
 * controller, no sign of a start, and a witness: the job's output file, or else this queue or the
 * accounting. */
static bool was_lost_unstarted(const struct tracked_job *tracked, const struct survey *records,
                               const struct sighting *record)
{
    const struct attempt *attempt = &tracked->attempt;
    int64_t handed_s = tracked->job->running->handed_ms / SECOND_MS;
    if (records->rules.started_s < handed_s || tracked->job->state == JOB_STATE_RUNNING ||
        attempt->state == SEEN_COMPLETING)
        return false;
    if (record && tells_an_end(record, &records->rules))
        return false;
    struct job_name name = name_of(tracked->job);
    for (guint i = 0; i < records->outputs->len; i++) {
        const struct output_sighting *output =
            &g_array_index(records->outputs, struct output_sighting, i);
        bool changed = output->changed_s >= handed_s;
        if (output->name.id == name.id && output->name.task == name.task &&
            !(changed && output->shared))
            return !changed;
    }
    return attempt->followed || (record && !*record->nodes);
}

static void place_lost_job_again(struct slurm_backend *backend, struct tracked_job *tracked)
{
    const char *why = "Slurm lost it in a restart, before it began";
    queue_add_event(backend->queue, backend->now, "job-retried", true, "%s is placed again: %s",
                    job_label(name_of(tracked->job)).text, why);
    submit_deferred(backend, tracked, why);
}

void slurm_backend_recalled(struct queue *queue, struct survey *records, const struct error *err,
                            struct moment now)
{
    struct slurm_backend *backend = queue->backend;
    backend->now = now;
    backend->next_recall_ms = now.mono_ms + (records ? 0 : RECALL_GAP_MS);
    if (err && !backend->recall_failed && backend->loads->survey->rules.has_slurmdbd)
        queue_add_event(
            backend->queue, backend->now, "slurm-error", true,
            "cannot learn how jobs that Slurm has forgotten ended, and will try again: %s",
            err->text);
    backend->recall_failed = err != NULL;
    EACH_HANDED (tracked, backend) {
        bool asked = tracked->attempt.recalling;
        tracked->attempt.recalling = false;
        if (!records || !asked || !tracked_is_forgotten(tracked))
            continue;
        const struct sighting *seen = find_record(tracked, records->sightings);
        if (was_lost_unstarted(tracked, records, seen))
            place_lost_job_again(backend, tracked);
        else if (seen && seen->state >= SEEN_COMPLETED)
            track_conclude(backend, tracked, seen, &records->rules);
        else if (may_yet_be_recorded(backend, tracked, !err))
            backend->next_recall_ms = now.mono_ms + RECALL_GAP_MS;
        else
            submit_fail(backend, tracked,
                        "its outcome is unknown: Slurm has forgotten the job, and its accounting "
                        "has no record of the end");
    }
    survey_free(records);
}

/* What a job used is known only to Slurm's accounting, a moment after its end. The end is put off
 * for that, but not for long, and not at all while the accounting fails. */
#include "queue/slurm/slurm_queue.h"

#define PATIENCE_MS (5 * SECOND_MS)
#define ASKING_GAP_MS 250
#define REST_MS MINUTE_MS
#define MAX_IDS_AT_ONCE 500

static bool can_be_asked(const struct slurm_backend *backend)
{
    const struct usage_asking *asking = &backend->usage;
    int64_t now_ms = backend->now.mono_ms;
    return now_ms >= asking->rests_until_ms &&
           !(asking->under_way && now_ms >= asking->asked_ms + PATIENCE_MS);
}

bool usage_is_awaited(struct slurm_backend *backend, struct tracked_job *tracked,
                      const struct sighting *seen, const struct slurm_rules *rules)
{
    struct attempt *attempt = &tracked->attempt;
    if (tracked->job->state != JOB_STATE_RUNNING || attempt->usage.id || !rules->has_slurmdbd ||
        !rules->measures_jobs || !can_be_asked(backend))
        return false;
    if (!attempt->awaits_usage_until_ms)
        attempt->awaits_usage_until_ms = backend->now.mono_ms + PATIENCE_MS;
    attempt->usage.end_s = seen->end_s;
    return backend->now.mono_ms < attempt->awaits_usage_until_ms;
}

void usage_ask(struct slurm_backend *backend)
{
    struct usage_asking *asking = &backend->usage;
    if (asking->under_way || backend->now.mono_ms < asking->asked_ms + ASKING_GAP_MS)
        return;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    EACH_HANDED (tracked, backend) {
        if (tracked->attempt.awaits_usage_until_ms && !tracked->attempt.usage.id &&
            ids->len < MAX_IDS_AT_ONCE)
            g_array_append_vals(ids, &(uint32_t){(uint32_t)tracked->job->running->slurm_id}, 1);
    }
    if (ids->len == 0)
        return;
    asking->under_way = true;
    asking->asked_ms = backend->now.mono_ms;
    backend_add_call(backend, QUEUE_CALL_USAGE)->ids = g_steal_pointer(&ids);
}

void slurm_backend_usage_read(struct queue *queue, const GArray *usages, struct moment now)
{
    struct slurm_backend *backend = queue->backend;
    backend->now = now;
    backend->usage.under_way = false;
    backend->usage.rests_until_ms = usages ? 0 : now.mono_ms + REST_MS;
    backend_note_change(backend);
    EACH_HANDED (tracked, backend) {
        struct attempt *attempt = &tracked->attempt;
        for (guint i = 0; usages && attempt->awaits_usage_until_ms && i < usages->len; i++) {
            struct job_usage usage = g_array_index(usages, struct job_usage, i);
            /* An earlier job may have had the number. */
            if (usage.id == tracked->job->running->slurm_id && usage.end_s >= attempt->usage.end_s)
                attempt->usage = usage;
        }
    }
}

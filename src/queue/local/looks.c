/* When to look at the GPUs: before any is given out, while jobs are on them, and while a job waits
 * for an outsider to leave. A driver that does not answer is waited for once, and briefly. */
#include "base/text.h"
#include "queue/local/local_queue.h"

#define PATIENCE_MS (5 * SECOND_MS)
/* Often just after a start, so that a short job's memory is seen too. */
#define FIRST_INTERVAL_MS SECOND_MS
#define LONGEST_INTERVAL_MS (5 * SECOND_MS)
/* Each try at a hung driver can leave a process that cannot be killed. */
#define LONGEST_RETRY_MS (5 * MINUTE_MS)

static struct looks *looks_of(const struct queue *queue)
{
    return &((struct local_backend *)queue->backend)->looks;
}

void looks_enable(struct queue *queue, bool for_memory, struct moment now)
{
    struct looks *looks = looks_of(queue);
    looks->enabled = true;
    looks->for_memory = for_memory;
    looks->interval_ms = FIRST_INTERVAL_MS;
    looks_request(queue, now);
}

void looks_request(struct queue *queue, struct moment now)
{
    struct looks *looks = looks_of(queue);
    if (looks->enabled && looks->wish == WISH_NONE) {
        looks->wish = WISH_MADE;
        looks->patient_until_ms = now.mono_ms + PATIENCE_MS;
    }
}

void looks_refresh(struct queue *queue, struct moment now)
{
    const struct local_backend *backend = queue->backend;
    if (backend->outsiders->len > 0 && now.mono_ms > backend->looks.ended_ms + LONGEST_INTERVAL_MS)
        looks_request(queue, now);
}

bool looks_are_awaited(const struct queue *queue, struct moment now)
{
    const struct looks *looks = looks_of(queue);
    return looks->wish != WISH_NONE && !looks->problem && now.mono_ms < looks->patient_until_ms;
}

bool looks_is_opening(const void *state, struct moment now)
{
    const struct local_backend *backend = state;
    return backend->looks.for_memory && looks_are_awaited(backend->queue, now);
}

int64_t looks_next_ms(const struct queue *queue)
{
    const struct local_backend *backend = queue->backend;
    const struct looks *looks = &backend->looks;
    if (!looks->enabled || looks->under_way)
        return NEVER_MS;
    if (looks->wish != WISH_NONE)
        return looks->problem ? looks->ended_ms + looks->retry_ms : 0;
    bool could_free_a_job = g_hash_table_size(backend->withheld) > 0 && !backend->drained_ms &&
                            (backend->outsiders->len > 0 || looks->for_memory);
    if (!could_free_a_job && looks->jobs_on_gpus == 0)
        return NEVER_MS;
    return looks->ended_ms + (looks->problem ? looks->retry_ms : looks->interval_ms);
}

void looks_began(struct queue *queue, struct moment now)
{
    struct looks *looks = looks_of(queue);
    looks->under_way = true;
    looks->began_ms = now.mono_ms;
    if (looks->wish == WISH_MADE)
        looks->wish = WISH_BEING_MET;
}

void looks_ended(struct queue *queue, GPtrArray *processes, const char *problem,
                 bool learned_memory, struct moment now)
{
    struct looks *looks = looks_of(queue);
    looks->under_way = false;
    looks->ended_ms = now.mono_ms;
    looks->interval_ms = MIN(looks->interval_ms * 2, LONGEST_INTERVAL_MS);
    looks->retry_ms = problem ? CLAMP(looks->retry_ms * 2, FIRST_INTERVAL_MS, LONGEST_RETRY_MS) : 0;
    looks->for_memory &= !learned_memory;
    text_replace(&looks->problem, problem);
    if (looks->wish == WISH_BEING_MET) {
        looks->wish = WISH_NONE;
        looks->is_fresh = true;
    }
    outsiders_sort_out(queue->backend, processes);
    cards_apply_bars(queue->backend, learned_memory, now);
}

bool looks_allow_pass(struct local_backend *backend, bool is_due, struct moment now)
{
    struct looks *looks = &backend->looks;
    if (looks_is_opening(backend, now))
        return false;
    if (!looks->enabled || looks->is_fresh || !is_due ||
        !scheduler_may_give_gpus(backend->scheduler))
        return true;
    looks_request(backend->queue, now);
    return !looks_are_awaited(backend->queue, now);
}

int64_t looks_after_step(struct local_backend *backend, struct moment now)
{
    backend->looks.is_fresh = false;
    return looks_are_awaited(backend->queue, now) ? backend->looks.patient_until_ms : NEVER_MS;
}

void looks_note_start(struct local_backend *backend, const struct queued_job *job)
{
    if (job->sched.needs.each.gpus == 0)
        return;
    backend->looks.jobs_on_gpus++;
    backend->looks.interval_ms = FIRST_INTERVAL_MS;
}

void looks_note_end(struct local_backend *backend, const struct queued_job *job)
{
    backend->looks.jobs_on_gpus -= job->sched.needs.each.gpus > 0;
}

const char *looks_trouble(const struct local_backend *backend, struct moment now)
{
    const struct looks *looks = &backend->looks;
    if (looks->problem)
        return looks->problem;
    bool is_late = looks->wish != WISH_NONE && now.mono_ms >= looks->patient_until_ms;
    return is_late ? "the driver has not answered yet" : NULL;
}

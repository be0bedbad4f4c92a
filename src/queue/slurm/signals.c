/* Signals for jobs that run in Slurm. One that fails is not sent again, as it may have arrived. */
#include "queue/slurm/slurm_queue.h"

#define MAX_SIGNAL 64
#define MAX_IDS_AT_ONCE 500

void signals_add(void *state, struct queued_job *job, int signal, bool leader_only)
{
    g_assert(signal >= 1 && signal <= MAX_SIGNAL);
    tracked_find(state, job)->attempt.signals[leader_only] |= UINT64_C(1) << (signal - 1);
    backend_note_change(state);
}

static void send_to_all(struct slurm_backend *backend, int signal, bool leader_only)
{
    struct queue_call *call = NULL;
    uint64_t bit = UINT64_C(1) << (signal - 1);
    EACH_HANDED (tracked, backend) {
        struct attempt *attempt = &tracked->attempt;
        if (!(attempt->signals[leader_only] & bit) || !attempt->seen ||
            attempt->state != SEEN_RUNNING)
            continue;
        if (!call || call->ids->len == MAX_IDS_AT_ONCE) {
            call = backend_add_call(backend, QUEUE_CALL_SIGNAL);
            call->ids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
            call->signal = signal;
            call->leader_only = leader_only;
            backend->awaited_calls++;
        }
        g_array_append_vals(call->ids, &(uint32_t){(uint32_t)tracked->job->running->slurm_id}, 1);
        attempt->signals[leader_only] &= ~bit;
    }
}

void signals_send(struct slurm_backend *backend)
{
    uint64_t due[2] = {0};
    EACH_HANDED (tracked, backend) {
        due[false] |= tracked->attempt.signals[false];
        due[true] |= tracked->attempt.signals[true];
    }
    for (int signal = 1; signal <= MAX_SIGNAL; signal++) {
        for (int leader_only = false; leader_only <= true; leader_only++) {
            if (due[leader_only] >> (signal - 1) & 1)
                send_to_all(backend, signal, leader_only);
        }
    }
}

void slurm_backend_signalled(struct queue *queue, const struct error *err, struct moment now)
{
    struct slurm_backend *backend = queue->backend;
    backend->awaited_calls--;
    if (err)
        queue_add_event(queue, now, "slurm-error", true, "cannot signal a job of the queue: %s",
                        err->text);
}

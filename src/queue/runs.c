#include "queue/runs.h"

#include "base/protocol.h"
#include "queue/core.h"
#include "queue/recent_use.h"

/* An exclusive job holds more cores than it asked for. */
static int64_t cores_held(const struct queued_job *job)
{
    const struct job_needs *needs = &job->sched.needs;
    json_auto_t *shares =
        needs->each.exclusive ? queue_allocation_to_json(job->running->allocation) : NULL;
    int64_t cores = 0;
    for (size_t i = 0; i < json_array_size(shares); i++)
        cores += protocol_get_integer(json_array_get(shares, i), "cpus");
    return MAX(cores, (int64_t)needs->each.cpus * needs->nodes);
}

static int64_t milligpus_held(const struct queue *queue, const struct queued_job *job)
{
    return (int64_t)(gpus_charged_for(queue, job) * job->sched.needs.nodes * 1000);
}

static struct run_row run_of(const struct queue *queue, const struct queued_job *job,
                             int64_t ended_ms)
{
    const struct submission *submission = submission_of(job);
    return (struct run_row){
        .ended_ms = MAX(ended_ms, job->running->started_ms),
        .id = submission->id,
        .task = job->task,
        .attempt = job->running->attempts,
        .started_ms = job->running->started_ms,
        .uid = job->sched.user,
        .user = (char *)submission->user,
        .name = submission->job_name,
        .account = submission->account,
        .slurm_id = job->running->slurm_id,
        .cores = cores_held(job),
        .milligpus = milligpus_held(queue, job),
    };
}

void runs_record(struct queue *queue, const struct queued_job *job, int64_t ended_ms)
{
    if (job->state != JOB_STATE_RUNNING)
        return;
    struct run_row run = run_of(queue, job, ended_ms);
    queue_add_row(queue, ROW_RUN, &run);
    recent_use_add(queue, &run, job->sched.needs.each.memory_mib * job->sched.needs.nodes);
}

GPtrArray *runs_under_way(const struct queue *queue, int64_t now_ms)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, queue->running);
    for (void *job; g_hash_table_iter_next(&iterator, &job, NULL);) {
        struct run_row run = run_of(queue, job, now_ms);
        g_ptr_array_add(rows, row_new(ROW_RUN, &run));
    }
    return rows;
}

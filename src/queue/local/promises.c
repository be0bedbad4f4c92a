/* Carries the conservative policy's promises over a restart. Planning afresh would not keep them:
 * a job that joined the line late, at an early place, would take the time of those behind it. */
#include "base/each.h"
#include "base/protocol.h"
#include "queue/local/local_queue.h"

static json_t *pack_place(const struct local_backend *backend, const struct placement *placement)
{
    const struct resource_node *node = backend->queue->options.nodes->pdata[placement->node];
    int models = MAX_GPU_MODELS;
    while (models > 0 && !placement->taken.gpus[models - 1])
        models--;
    json_t *place = json_pack("[s]", node->name);
    for (int model = 0; model < models; model++)
        json_array_append_new(place, json_integer(placement->taken.gpus[model]));
    return place;
}

static struct placement unpack_place(const struct local_backend *backend, const json_t *place)
{
    struct placement placement = {
        allocation_node_named(backend, json_string_value(json_array_get(place, 0)))};
    for (int model = 0; model < MAX_GPU_MODELS; model++)
        placement.taken.gpus[model] = (int16_t)json_integer_value(json_array_get(place, model + 1));
    return placement;
}

/* How far the wall clock is ahead of the scheduler's. */
static int64_t drift_ms(const struct local_backend *backend, struct moment now)
{
    return now.wall_ms - (backend->epoch_ms + now.mono_ms);
}

static void record(struct local_backend *backend, struct queued_job *job, struct moment now)
{
    const struct sched_job *sched = &job->sched;
    json_t *places = json_array();
    for (int i = 0; i < sched->needs.nodes; i++)
        json_array_append_new(places, pack_place(backend, &sched->placements[i]));
    json_int_t start_ms = sched->start_ms + drift_ms(backend, now);
    json_auto_t *promise = json_pack("{s:I, s:o}", "start_ms", start_ms, "on", places);
    g_autofree char *text = json_dumps(promise, JSON_COMPACT);
    struct task_row row = queue_pending_row(job);
    row.promise = text;
    queue_add_row(backend->queue, ROW_TASK, &row);
    g_hash_table_insert(backend->recorded_promises, job,
                        g_memdup2(&sched->start_ms, sizeof sched->start_ms));
}

void promises_record(struct local_backend *backend, struct moment now)
{
    EACH (struct queued_job, job, scheduler_promised(backend->scheduler)) {
        const int64_t *recorded_ms = g_hash_table_lookup(backend->recorded_promises, job);
        if (!recorded_ms || *recorded_ms != job->sched.start_ms)
            record(backend, job, now);
    }
}

void promises_restore(void *state, const struct task_row *row)
{
    struct local_backend *backend = state;
    json_t *promise = row->promise ? json_loads(row->promise, 0, NULL) : NULL;
    if (!promise)
        return;
    json_object_update_new(promise,
                           json_pack("{s:I, s:i}", "id", (json_int_t)row->id, "task", row->task));
    g_ptr_array_add(backend->old_promises, promise);
}

static void renew(struct local_backend *backend, const json_t *promise, struct moment now)
{
    struct job_name name = {protocol_get_integer(promise, "id"),
                            (int)protocol_get_integer(promise, "task")};
    struct queued_job *job = NULL;
    if (queue_find(backend->queue, name, &job) != 1 || job->state != JOB_STATE_PENDING ||
        !job->admitted)
        return;
    struct placement *placements = g_new(struct placement, job->sched.needs.nodes);
    bool nodes_remain = true;
    for (int i = 0; i < job->sched.needs.nodes; i++) {
        placements[i] = unpack_place(backend, json_array_get(json_object_get(promise, "on"), i));
        nodes_remain &= placements[i].node >= 0;
    }
    int64_t start_ms = MAX(protocol_get_integer(promise, "start_ms"), now.wall_ms);
    if (nodes_remain)
        scheduler_renew(backend->scheduler, &job->sched, start_ms - drift_ms(backend, now),
                        placements);
    g_free(placements);
}

static int compare_starts(const void *a, const void *b)
{
    json_int_t first = protocol_get_integer(*(json_t *const *)a, "start_ms");
    json_int_t second = protocol_get_integer(*(json_t *const *)b, "start_ms");
    return (first > second) - (first < second);
}

void promises_renew(struct local_backend *backend, struct moment now)
{
    g_ptr_array_sort(backend->old_promises, compare_starts);
    EACH (const json_t, promise, backend->old_promises)
        renew(backend, promise, now);
    g_ptr_array_set_size(backend->old_promises, 0);
}

/* Carries the conservative policy's promises over a restart. Planning afresh would not keep them:
 * a job that joined the line late, at an early place, would take the time of those behind it.
 *
 * One early end can move every promise, so a row holds no time, but a number that sorts it among
 * the others by start. If the jobs are given their nodes again in that sequence, each as early as
 * there is room, none starts later than it was promised. */
#include "base/each.h"
#include "base/protocol.h"
#include "queue/local/local_queue.h"

/* So that a job can move between two others, and they keep their numbers. */
#define SEQUENCE_GAP (1 << 20)

/* What a job's row has. */
struct recorded_promise {
    int64_t sequence;
    struct placement placements[];
};

struct numbering {
    struct queued_job *job;
    int64_t start_ms;
    int64_t sequence; /* that it has and may keep; else INT64_MAX */
    int64_t ceiling;  /* of the next job that may keep its own; else INT64_MAX */
    int distance;     /* to that job */
};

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

static void note_recorded(struct local_backend *backend, struct queued_job *job, int64_t sequence,
                          const struct placement *placements)
{
    size_t size = job->sched.needs.nodes * sizeof *placements;
    struct recorded_promise *recorded = g_malloc(sizeof *recorded + size);
    recorded->sequence = sequence;
    memcpy(recorded->placements, placements, size);
    g_hash_table_insert(backend->recorded_promises, job, recorded);
}

static void record(struct local_backend *backend, struct queued_job *job, int64_t sequence)
{
    const struct sched_job *sched = &job->sched;
    json_t *places = json_array();
    for (int i = 0; i < sched->needs.nodes; i++)
        json_array_append_new(places, pack_place(backend, &sched->placements[i]));
    json_auto_t *promise = json_pack("{s:I, s:o}", "sequence", (json_int_t)sequence, "on", places);
    g_autofree char *text = json_dumps(promise, JSON_COMPACT);
    struct task_row row = queue_pending_row(job);
    row.promise = text;
    queue_add_row(backend->queue, ROW_TASK, &row);
    note_recorded(backend, job, sequence, sched->placements);
}

/* INT64_MAX if its row lacks a promise on these nodes. */
static int64_t recorded_sequence(const struct local_backend *backend, const struct queued_job *job)
{
    const struct recorded_promise *recorded = g_hash_table_lookup(backend->recorded_promises, job);
    for (int i = 0; recorded && i < job->sched.needs.nodes; i++) {
        const struct placement *old = &recorded->placements[i], *new = &job->sched.placements[i];
        if (old->node != new->node ||
            memcmp(old->taken.gpus, new->taken.gpus, sizeof old->taken.gpus) != 0)
            return INT64_MAX;
    }
    return recorded ? recorded->sequence : INT64_MAX;
}

static int compare_numberings(const void *a, const void *b)
{
    const struct numbering *first = a, *second = b;
    if (first->start_ms != second->start_ms)
        return first->start_ms < second->start_ms ? -1 : 1;
    return (first->sequence > second->sequence) - (first->sequence < second->sequence);
}

/* The promised jobs by start. A job that has passed another cannot keep its number. */
static GArray *number_promises(const struct local_backend *backend)
{
    const GPtrArray *promised = scheduler_promised(backend->scheduler);
    GArray *all = g_array_sized_new(FALSE, FALSE, sizeof(struct numbering), promised->len);
    g_array_set_size(all, promised->len);
    EACH (struct queued_job, job, promised)
        g_array_index(all, struct numbering, job_at) =
            (struct numbering){job, job->sched.start_ms, recorded_sequence(backend, job)};
    g_array_sort(all, compare_numberings);
    int64_t ceiling = INT64_MAX;
    for (int i = (int)all->len, distance = 0; i-- > 0;) {
        struct numbering *one = &g_array_index(all, struct numbering, i);
        one->ceiling = ceiling;
        one->distance = ++distance;
        if (one->sequence < ceiling) {
            ceiling = one->sequence;
            distance = 0;
        } else {
            one->sequence = INT64_MAX;
        }
    }
    return all;
}

/* After a restart, a promise that was withdrawn would take the time of one that holds. */
static void erase_withdrawn(struct local_backend *backend)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, backend->recorded_promises);
    for (struct queued_job *job; g_hash_table_iter_next(&iterator, (void **)&job, NULL);) {
        if (job->sched.promised)
            continue;
        struct task_row row = queue_pending_row(job);
        if (!job->sched.running)
            queue_add_row(backend->queue, ROW_TASK, &row);
        g_hash_table_iter_remove(&iterator);
    }
}

void promises_record(struct local_backend *backend)
{
    g_autoptr(GArray) all = number_promises(backend);
    int64_t last = 0;
    for (guint i = 0; i < all->len; i++) {
        const struct numbering *one = &g_array_index(all, struct numbering, i);
        if (one->sequence != INT64_MAX && one->sequence > last) {
            last = one->sequence;
            continue;
        }
        last += CLAMP((one->ceiling - last) / (one->distance + 1), 1, SEQUENCE_GAP);
        record(backend, one->job, last);
    }
    if (g_hash_table_size(backend->recorded_promises) > all->len)
        erase_withdrawn(backend);
}

/* Release 0.1.0 stored the start, which sorts as well. */
static int64_t sequence_of(const json_t *promise)
{
    return protocol_get_integer(promise,
                                json_object_get(promise, "sequence") ? "sequence" : "start_ms");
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
    note_recorded(backend, job, sequence_of(promise), placements);
    if (nodes_remain)
        scheduler_renew(backend->scheduler, &job->sched, backend->epoch_ms + now.mono_ms,
                        placements);
    g_free(placements);
}

static int compare_sequences(const void *a, const void *b)
{
    json_int_t first = sequence_of(*(json_t *const *)a);
    json_int_t second = sequence_of(*(json_t *const *)b);
    return (first > second) - (first < second);
}

void promises_renew(struct local_backend *backend, struct moment now)
{
    g_ptr_array_sort(backend->old_promises, compare_sequences);
    EACH (const json_t, promise, backend->old_promises)
        renew(backend, promise, now);
    g_ptr_array_set_size(backend->old_promises, 0);
}

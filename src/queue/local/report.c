/* What the local nodes mean for a waiting job, and who holds them. */
#include <inttypes.h>

#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"
#include "base/units.h"
#include "queue/local/local_queue.h"

static void say_resources(const struct job_needs *needs, const struct outlook *outlook,
                          struct explanation *out)
{
    const struct node_needs *each = &needs->each;
    const struct {
        const char *what;
        int64_t wanted, free;
        bool is_size;
    } amounts[] = {
        {each->gpus == 1 ? "GPU" : "GPUs", each->gpu_memory_mib ? 0 : each->gpus,
         outlook->free_gpus},
        {each->cpus == 1 ? "CPU" : "CPUs", each->cpus, outlook->free_cpus},
        {"of memory", each->memory_mib, outlook->free_memory_mib, true},
        {"of scratch", each->scratch_mib, outlook->free_scratch_mib, true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(amounts); i++) {
        if (amounts[i].wanted > amounts[i].free) {
            int64_t most = MAX(amounts[i].free, 0);
            g_autofree char *wanted = amounts[i].is_size
                                          ? units_format_size(amounts[i].wanted)
                                          : g_strdup_printf("%" PRId64, amounts[i].wanted);
            g_autofree char *there = amounts[i].is_size ? units_format_size_at_most(most)
                                                        : g_strdup_printf("%" PRId64, most);
            explanation_say(out, CAUSE_RESOURCES, ACTOR_NOBODY,
                            "The job waits for %s %s; the most that any node has free is %s.",
                            wanted, amounts[i].what, there);
            return;
        }
    }
    explanation_say(out, CAUSE_RESOURCES, ACTOR_NOBODY, "The job waits for %d node%s %s.",
                    needs->nodes, plural(needs->nodes),
                    each->exclusive ? "with no other job" : "with all that it needs free at once");
}

static void say_outlook(const struct job_needs *needs, const struct outlook *outlook,
                        struct explanation *out)
{
    if (outlook->reason == WAIT_RESOURCES)
        say_resources(needs, outlook, out);
    else if (outlook->reason == WAIT_USER_LIMIT)
        explanation_say(out, CAUSE_USER_LIMIT, ACTOR_NOBODY,
                        "The job waits for its owner's other jobs: with it, they would need more "
                        "than `per_user` allows.");
    else
        explanation_say(out, CAUSE_PRIORITY, ACTOR_NOBODY, "The job waits its turn: %s.",
                        outlook->reason == WAIT_DEPTH
                            ? "it is further back than the queue's `depth`"
                            : "what is free is kept for a job ahead of it");
}

void local_explain_at(void *state, struct queued_job *job, int place,
                      struct moment now G_GNUC_UNUSED, struct explanation *out)
{
    struct local_backend *backend = state;
    struct outlook outlook = scheduler_outlook_at(backend->scheduler, &job->sched, place);
    if (!cards_explain_wait(backend, &job->sched, &outlook, out))
        say_outlook(&job->sched.needs, &outlook, out);
}

struct prospect local_explain(void *state, struct queued_job *job, struct moment now,
                              struct explanation *out)
{
    struct local_backend *backend = state;
    int64_t now_ms = backend->epoch_ms + now.mono_ms;
    struct outlook outlook = scheduler_outlook(backend->scheduler, &job->sched, now_ms);
    if (!cards_explain_wait(backend, &job->sched, &outlook, out))
        say_outlook(&job->sched.needs, &outlook, out);
    struct prospect prospect = {
        outlook.place, outlook.has_start ? now.wall_ms + MAX(outlook.start_ms - now_ms, 0) : 0};
    if (outlook.reason == WAIT_RESOURCES || outlook.reason == WAIT_PRIORITY)
        prospect.blocker = obstacles_say(backend, job, now_ms, out);
    return prospect;
}

static json_t *size_or_null(int64_t size_mib)
{
    return size_mib > 0 ? json_integer(size_mib) : json_null();
}

/* `job` may be NULL. */
static json_t *pack_holder(const struct queued_job *job)
{
    return json_pack("{s:o, s:o, s:o}", "job",
                     protocol_text(job ? job_label(name_of(job)).text : NULL), "user",
                     protocol_text(job ? submission_of(job)->user : NULL), "since",
                     protocol_time(job ? job->running->started_ms : 0));
}

static json_t *pack_outsiders(const struct local_backend *backend, const struct resource_gpu *gpu)
{
    json_t *list = json_array();
    EACH (const struct gpu_process, process, backend->outsiders) {
        if (!g_ptr_array_find(process->gpus, gpu, NULL))
            continue;
        json_array_append_new(
            list,
            json_pack("{s:i, s:o, s:o, s:o, s:o}", "pid", process->pid, "user",
                      protocol_text(process->user), "program", protocol_text(process->program),
                      "memory_mib", size_or_null(process->memory_mib), "job",
                      protocol_text(process->job.id ? job_label(process->job).text : NULL)));
    }
    return list;
}

/* `holders` is NULL for none. */
static json_t *pack_device(const struct local_backend *backend, const struct resource_node *node,
                           const struct resource_gpu *gpu, const GPtrArray *holders)
{
    json_t *jobs = json_array();
    json_int_t shared_mib = 0;
    for (guint i = 0; holders && i < holders->len; i++) {
        const struct queued_job *job = holders->pdata[i];
        json_t *item = pack_holder(job);
        json_object_set_new(item, "memory_mib", size_or_null(job->sched.needs.each.gpu_memory_mib));
        json_array_append_new(jobs, item);
        shared_mib += job->sched.needs.each.gpu_memory_mib;
    }
    json_t *device = json_pack("{s:o, s:i, s:s, s:o}", "node", protocol_text(node->name), "index",
                               gpu->index, "vendor", gpu_vendor_name(gpu->vendor), "model",
                               protocol_text(*gpu->model ? gpu->model : NULL));
    json_object_update_new(device, pack_holder(holders ? holders->pdata[0] : NULL));
    json_object_update_new(device,
                           json_pack("{s:o, s:o, s:I, s:o, s:o, s:b}", "memory_mib",
                                     size_or_null(gpu->memory_mib), "shareable_mib",
                                     size_or_null(gpu_shareable_mib(gpu)), "shared_mib", shared_mib,
                                     "jobs", jobs, "outside", pack_outsiders(backend, gpu),
                                     "drained", drain_has(backend, gpu)));
    return device;
}

static json_int_t cpus_in_use(const struct queue *queue)
{
    json_int_t cpus = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, queue->running);
    for (struct queued_job *job; g_hash_table_iter_next(&iterator, (void **)&job, NULL);) {
        const struct placement *placements = job->sched.placements;
        for (int i = 0; i < job->sched.needs.nodes; i++)
            cpus += placements[i].node < 0 ? 0 : placements[i].taken.cpus;
    }
    return cpus;
}

void local_report(const void *state, json_t *status)
{
    const struct local_backend *backend = state;
    const GPtrArray *nodes = backend->queue->options.nodes;
    g_autoptr(GHashTable) holders = cards_holders(backend);
    json_int_t cpus = 0;
    json_t *devices = json_array();
    EACH (const struct resource_node, node, nodes) {
        cpus += node->cores;
        EACH (const struct resource_gpu, gpu, node->gpus)
            json_array_append_new(
                devices, pack_device(backend, node, gpu, g_hash_table_lookup(holders, gpu)));
    }
    json_object_update_new(
        status, json_pack("{s:i, s:I, s:I, s:i, s:i, s:b, s:o, s:o}", "nodes", (int)nodes->len,
                          "cpus", cpus, "cpus_in_use", cpus_in_use(backend->queue), "gpus",
                          (int)json_array_size(devices), "gpus_in_use",
                          (int)g_hash_table_size(holders), "drained", backend->drained_ms != 0,
                          "drained_since", protocol_time(backend->drained_ms), "devices", devices));
}

/* Sorts the processes on the GPUs into the jobs', whose memory is recorded, and outsiders.
 *
 * The owner of a process in a container, or of one that the daemon cannot see, cannot be told. It
 * counts as a job's if it appears on a card that a job has, or has just left. */
#include "base/each.h"
#include "queue/local/local_queue.h"

/* ROCm takes a little of every card, and so do a desktop's small programs. */
#define LEAST_USE_MIB 64
/* For the driver to forget a process that has ended. */
#define LINGER_MS (10 * SECOND_MS)

/* They stay on a card for as long as the machine is up. */
static const char *const services[] = {"nvidia-cuda-mps-server",
                                       "nvidia-persistenced",
                                       "nv-hostengine",
                                       "dcgm-exporter",
                                       "X",
                                       "Xorg",
                                       "Xwayland",
                                       "gnome-shell",
                                       "gnome-remote-desktop-daemon",
                                       "kwin_wayland",
                                       "kwin_x11",
                                       "plasmashell",
                                       NULL};

void gpu_process_free(struct gpu_process *process)
{
    g_ptr_array_unref(process->gpus);
    g_free(process->program);
    g_free(process->user);
    g_free(process);
}

static bool is_service(const struct local_backend *backend, const struct gpu_process *process)
{
    GPtrArray *ignored = backend->queue->options.config->ignore_on_gpus;
    return process->program && (g_strv_contains(services, process->program) ||
                                (ignored && g_ptr_array_find_with_equal_func(
                                                ignored, process->program, g_str_equal, NULL)));
}

static bool is_known_outsider(const struct local_backend *backend,
                              const struct gpu_process *process)
{
    EACH (const struct gpu_process, known, backend->outsiders) {
        if (known->pid == process->pid && known->gpus->pdata[0] == process->gpus->pdata[0])
            return true;
    }
    return false;
}

static bool was_just_left(const struct local_backend *backend, const struct gpu_process *process)
{
    int64_t since_ms = backend->looks.began_ms - (process->visible ? 0 : LINGER_MS);
    EACH (const struct resource_gpu, gpu, process->gpus) {
        const int64_t *left_ms = g_hash_table_lookup(backend->left_ms, gpu);
        if (left_ms && *left_ms >= since_ms)
            return true;
    }
    return false;
}

void outsiders_note_end(struct local_backend *backend, const struct queued_job *job,
                        struct moment now)
{
    g_autoptr(GPtrArray) gpus = cards_of_job(backend, job);
    EACH (struct resource_gpu, gpu, gpus)
        g_hash_table_insert(backend->left_ms, gpu, g_memdup2(&now.mono_ms, sizeof now.mono_ms));
}

/* The jobs that have a GPU on which the process may be. */
static GPtrArray *jobs_beside(GHashTable *holders, const struct gpu_process *process)
{
    GPtrArray *jobs = g_ptr_array_new();
    EACH (const struct resource_gpu, gpu, process->gpus) {
        GPtrArray *on_gpu = g_hash_table_lookup(holders, gpu);
        if (on_gpu)
            g_ptr_array_extend(jobs, on_gpu, NULL, NULL);
    }
    return jobs;
}

/* Sets `*owner` if it is known. A job's process on a card that the job was not given is in the way
 * as any other is. */
static bool is_outsider(const struct local_backend *backend, GHashTable *holders,
                        const struct gpu_process *process, struct queued_job **owner)
{
    g_autoptr(GPtrArray) beside = jobs_beside(holders, process);
    bool is_large = process->memory_mib < 0 || process->memory_mib >= LEAST_USE_MIB;
    if (process->job.id) {
        if (queue_find(backend->queue, process->job, owner) != 1 || !(*owner)->running)
            *owner = NULL;
        return *owner && is_large && !g_ptr_array_find(beside, *owner, NULL) &&
               !is_service(backend, process);
    }
    if (!is_large || is_service(backend, process))
        return false;
    if ((process->visible && !process->contained) || is_known_outsider(backend, process))
        return true;
    bool may_linger = was_just_left(backend, process);
    if (beside->len == 1 && !may_linger)
        *owner = beside->pdata[0];
    return beside->len == 0 && !may_linger;
}

struct use {
    struct queued_job *job;
    const struct resource_gpu *gpu;
    int64_t memory_mib;
};

static void add_use(GArray *uses, struct queued_job *job, const struct gpu_process *process)
{
    struct use more = {job, process->gpus->pdata[0], MAX(process->memory_mib, 0)};
    for (guint i = 0; i < uses->len; i++) {
        struct use *use = &g_array_index(uses, struct use, i);
        if (use->job == job && use->gpu == more.gpu) {
            use->memory_mib += more.memory_mib;
            return;
        }
    }
    g_array_append_val(uses, more);
}

static void record_peak(struct local_backend *backend, const struct use *use)
{
    struct task_row row = *use->job->running;
    if (use->memory_mib <= row.max_gpu_memory_mib)
        return;
    row.max_gpu_memory_mib = use->memory_mib;
    queue_job_record(backend->queue, use->job, &row);
}

void outsiders_sort_out(struct local_backend *backend, GPtrArray *processes)
{
    g_autoptr(GHashTable) holders = cards_holders(backend);
    g_autoptr(GArray) uses = g_array_new(FALSE, FALSE, sizeof(struct use));
    for (guint i = processes->len; i-- > 0;) {
        struct queued_job *owner = NULL;
        bool stays = is_outsider(backend, holders, processes->pdata[i], &owner);
        if (owner)
            add_use(uses, owner, processes->pdata[i]);
        if (!stays)
            g_ptr_array_remove_index(processes, i);
    }
    for (guint i = 0; i < uses->len; i++)
        record_peak(backend, &g_array_index(uses, struct use, i));
    g_ptr_array_unref(backend->outsiders);
    backend->outsiders = processes;
}

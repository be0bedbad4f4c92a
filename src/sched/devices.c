/* Chooses the very GPUs and cores that a job gets on a node, once their number is settled. */
#include <string.h>

#include "sched/state.h"

static void prepare(struct host *host)
{
    if (host->gpu_taken)
        return;
    host->gpu_taken = g_new0(int, host->resources->gpus->len + 1);
    host->gpu_barred = g_new0(bool, host->resources->gpus->len + 1);
    host->card_of_slot = g_new0(int, host->kind->slot_count + 1);
}

static int *cores_taken(struct host *host)
{
    if (!host->core_taken)
        host->core_taken = g_new0(int, host->resources->cores);
    return host->core_taken;
}

static const struct resource_gpu *gpu_of(const struct host *host, int position)
{
    return host->resources->gpus->pdata[position];
}

static bool neighbours(const struct resource_gpu *a, const struct resource_gpu *b)
{
    return a->near_cores->len == b->near_cores->len &&
           (a->near_cores->len == 0 || memcmp(a->near_cores->data, b->near_cores->data,
                                              a->near_cores->len * sizeof(int)) == 0);
}

static bool gpu_wanted(const struct host *host, int position, const struct amount *lack)
{
    return !host->gpu_taken[position] &&
           lack->gpus[host->kind->model_count > 1
                          ? kind_model_of(host->kind, gpu_of(host, position))
                          : 0] > 0;
}

/* Best is a group of neighbours that holds all the job's GPUs and has cores enough beside it; and
 * of those the fullest, which keeps whole groups for larger jobs. */
static int group_score(struct host *host, int position, const struct job_needs *needs,
                       const struct amount *lack)
{
    const struct resource_gpu *gpu = gpu_of(host, position);
    int free_gpus = 0;
    int free_cores = 0;
    for (guint i = 0; i < host->resources->gpus->len; i++)
        free_gpus += gpu_wanted(host, (int)i, lack) && neighbours(gpu, gpu_of(host, (int)i));
    for (guint i = 0; needs->bound && i < gpu->near_cores->len; i++)
        free_cores += !cores_taken(host)[g_array_index(gpu->near_cores, int, i)];
    int step = (int)host->resources->gpus->len + 1;
    bool whole = free_gpus >= needs->each.gpus;
    bool has_cores = !needs->bound || free_cores >= needs->each.cpus;
    return (2 * whole + has_cores) * step + (whole ? step - free_gpus : free_gpus);
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void choose_gpus(struct host *host, const struct job_needs *needs,
                        struct placement *placement)
{
    struct amount lack = placement->taken;
    int count = (int)host->resources->gpus->len;
    bool located = gpu_of(host, 0)->near_cores->len > 0;
    placement->gpus = g_new(int, needs->each.gpus);
    for (int chosen = 0; chosen < needs->each.gpus; chosen++) {
        int best = -1;
        int best_score = -1;
        for (int i = 0; i < count && (best < 0 || located); i++) {
            if (!gpu_wanted(host, i, &lack))
                continue;
            int score = !located ? 0
                        : chosen
                            ? neighbours(gpu_of(host, i), gpu_of(host, placement->gpus[chosen - 1]))
                            : group_score(host, i, needs, &lack);
            if (score > best_score) {
                best = i;
                best_score = score;
            }
        }
        g_assert(best >= 0);
        placement->gpus[chosen] = best;
        host->gpu_taken[best]++;
        lack.gpus[kind_model_of(host->kind, gpu_of(host, best))]--;
    }
    qsort(placement->gpus, needs->each.gpus, sizeof(int), compare_ints);
}

/* A slot that is opened gets its card as a job of one whole GPU would. */
static void choose_shared(struct host *host, const struct job_needs *needs,
                          struct placement *placement)
{
    struct job_needs of_one = *needs;
    of_one.each.gpus = 1;
    placement->gpus = g_new(int, needs->each.gpus);
    int chosen = 0;
    EACH_SLOT (slot, placement->taken.slots) {
        if (slot_used_mib(&host->free, slot) > 0) {
            host->gpu_taken[host->card_of_slot[slot]]++;
        } else {
            struct placement whole = {0};
            whole.taken.gpus[host->kind->slot_models[slot]] = 1;
            choose_gpus(host, &of_one, &whole);
            host->card_of_slot[slot] = whole.gpus[0];
            g_free(whole.gpus);
        }
        placement->gpus[chosen++] = host->card_of_slot[slot];
    }
    qsort(placement->gpus, needs->each.gpus, sizeof(int), compare_ints);
}

static int first_free(const int *taken, const GArray *cores)
{
    for (guint i = 0; i < cores->len; i++) {
        if (!taken[g_array_index(cores, int, i)])
            return g_array_index(cores, int, i);
    }
    return -1;
}

/* Each of the job's GPUs in turn gets a core beside it. The rest come from where the fewest free
 * GPUs would miss them. */
static void choose_cores(struct host *host, const struct job_needs *needs,
                         struct placement *placement)
{
    int *taken = cores_taken(host);
    int count = host->resources->cores;
    int *claims = g_new0(int, count);
    EACH (const struct resource_gpu, gpu, host->resources->gpus) {
        for (guint i = 0; !host->gpu_taken[gpu_at] && i < gpu->near_cores->len; i++)
            claims[g_array_index(gpu->near_cores, int, i)]++;
    }
    placement->cores = g_new(int, needs->each.cpus);
    for (int chosen = 0; chosen < needs->each.cpus; chosen++) {
        int core = -1;
        for (int i = 0; i < needs->each.gpus && core < 0; i++)
            core = first_free(
                taken, gpu_of(host, placement->gpus[(chosen + i) % needs->each.gpus])->near_cores);
        for (int i = 0, beside = core >= 0; i < count && !beside; i++) {
            if (!taken[i] && (core < 0 || claims[i] < claims[core]))
                core = i;
        }
        g_assert(core >= 0);
        placement->cores[chosen] = core;
        taken[core]++;
    }
    g_free(claims);
    qsort(placement->cores, needs->each.cpus, sizeof(int), compare_ints);
}

void devices_choose(struct host *host, const struct job_needs *needs, struct placement *placement)
{
    prepare(host);
    if (needs->each.gpu_memory_mib)
        choose_shared(host, needs, placement);
    else if (needs->each.gpus > 0)
        choose_gpus(host, needs, placement);
    if (needs->bound)
        choose_cores(host, needs, placement);
    devices_mark(host, needs, placement, false); /* the caller takes them */
}

void devices_mark(struct host *host, const struct job_needs *needs,
                  const struct placement *placement, bool taken)
{
    prepare(host);
    for (int i = 0; placement->gpus && i < needs->each.gpus; i++) {
        if (placement->gpus[i] >= 0)
            host->gpu_taken[placement->gpus[i]] += taken ? 1 : -1;
    }
    for (int i = 0; placement->cores && i < needs->each.cpus; i++) {
        if (placement->cores[i] >= 0)
            cores_taken(host)[placement->cores[i]] += taken ? 1 : -1;
    }
}

/* The slot that stands for the card, or else a closed one that is not `taken`; or -1. */
static int slot_of_card(const struct host *host, int position, uint64_t taken)
{
    int model = kind_model_of(host->kind, gpu_of(host, position));
    int closed = -1;
    for (int slot = host->kind->slot_count - 1; slot >= 0; slot--) {
        bool is_open = slot_used_mib(&host->free, slot) > 0;
        if (is_open && host->card_of_slot[slot] == position)
            return slot;
        if (!is_open && host->kind->slot_models[slot] == model && !(taken & SLOT(slot)))
            closed = slot;
    }
    return closed;
}

void devices_count(struct host *host, const struct node_needs *needs, struct placement *placement)
{
    struct amount *taken = &placement->taken;
    *taken = (struct amount){taken->memory_mib, taken->scratch_mib, taken->cpus,
                             .share_mib = (int32_t)MIN(needs->gpu_memory_mib, INT32_MAX)};
    if (!host || !placement->gpus)
        return;
    prepare(host);
    for (const int *position = placement->gpus; position < placement->gpus + needs->gpus;
         position++) {
        if (*position < 0 || host->gpu_barred[*position])
            continue;
        int slot = needs->gpu_memory_mib ? slot_of_card(host, *position, taken->slots) : -1;
        if (slot < 0) {
            taken->gpus[kind_model_of(host->kind, gpu_of(host, *position))]++;
            continue;
        }
        host->card_of_slot[slot] = *position;
        taken->slots |= SLOT(slot);
    }
}

int devices_bar(struct host *host, int position, bool barred)
{
    prepare(host);
    int more = barred - host->gpu_barred[position];
    host->gpu_barred[position] = barred;
    host->gpu_taken[position] += more;
    return more;
}

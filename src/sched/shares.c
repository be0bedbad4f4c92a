/* Jobs that share GPUs by their memory.
 *
 * Whole GPUs are planned by number alone, so shares are planned on slots: a slot stands for some
 * card of its model. It is open while any share is on it, and then counts as one whole GPU. So
 * whatever protects a job that needs whole GPUs protects it from shares too. */
#include "base/units.h"
#include "sched/gpu_state.h"
#include "sched/state.h"

#define MIB_PER_GIB 1024
#define ROUNDING_PERCENT 2
#define MAX_CARD_MIB (1 << 30)

int64_t gpu_shareable_mib(const struct resource_gpu *gpu)
{
    int64_t memory_mib = MIN(gpu->memory_mib, MAX_CARD_MIB);
    int64_t lack_mib = (MIB_PER_GIB - memory_mib % MIB_PER_GIB) % MIB_PER_GIB;
    return memory_mib + (lack_mib * 100 <= memory_mib * ROUNDING_PERCENT ? lack_mib : 0);
}

struct amount amount_copy(const struct kind *kind, const struct amount *free)
{
    struct amount copy = *free;
    copy.shared_mib = g_memdup2(free->shared_mib, kind->slot_count * sizeof *free->shared_mib);
    return copy;
}

int64_t slot_used_mib(const struct amount *free, int slot)
{
    return free->shared_mib ? free->shared_mib[slot] : 0;
}

static int64_t slot_room_mib(const struct kind *kind, const struct amount *free, int slot)
{
    return kind->card_mib[kind->slot_models[slot]] - slot_used_mib(free, slot);
}

void shares_change(const struct kind *kind, struct amount *free, const struct amount *taken,
                   int sign)
{
    if (!free->shared_mib)
        free->shared_mib = g_new0(int64_t, kind->slot_count);
    EACH_SLOT (slot, taken->slots) {
        bool was_open = free->shared_mib[slot] > 0;
        free->shared_mib[slot] -= (int64_t)sign * taken->share_mib;
        int16_t *whole = &free->gpus[kind->slot_models[slot]];
        *whole = (int16_t)(*whole + was_open - (free->shared_mib[slot] > 0));
    }
}

bool amount_has_gpus(const struct kind *kind, const struct amount *free, const struct amount *taken)
{
    int wanted[MAX_GPU_MODELS] = {0};
    EACH_SLOT (slot, taken->slots) {
        if (slot_room_mib(kind, free, slot) < taken->share_mib)
            return false;
        wanted[kind->slot_models[slot]] += slot_used_mib(free, slot) == 0;
    }
    for (int model = 0; model < MAX_GPU_MODELS; model++) {
        wanted[model] += taken->gpus[model];
        if (wanted[model] && free->gpus[model] < wanted[model])
            return false;
    }
    return true;
}

bool shape_fits_without(const struct shape *shape, const struct kind *kind,
                        const struct amount *free, const struct amount *taken)
{
    struct amount rest = *free;
    int64_t shared_mib[MAX_SLOTS];
    for (int slot = 0; taken->slots && slot < kind->slot_count; slot++)
        shared_mib[slot] = slot_used_mib(free, slot);
    if (taken->slots)
        rest.shared_mib = shared_mib;
    amount_change(kind, &rest, taken, -1);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it has its own room for the slots. */
    return shape_fits(shape, kind, &rest, NULL);
}

static bool slot_suits(const struct shape *shape, const struct kind *kind,
                       const struct amount *free, int slot)
{
    int model = kind->slot_models[slot];
    return (shape->model_masks[kind->index] >> model & 1) &&
           (slot_used_mib(free, slot) > 0 || free->gpus[model] > 0);
}

uint64_t slots_with_room(const struct shape *shape, const struct kind *kind,
                         const struct amount *free)
{
    uint64_t slots = 0;
    for (int slot = 0; slot < kind->slot_count; slot++) {
        if (slot_suits(shape, kind, free, slot) &&
            slot_room_mib(kind, free, slot) >= shape->needs.gpu_memory_mib)
            slots |= SLOT(slot);
    }
    return slots;
}

/* An open one spares a whole GPU, and the tightest fit spares the room for a larger share. */
static int best_slot(const struct kind *kind, const struct amount *free, uint64_t slots)
{
    int best = -1;
    int64_t least = INT64_MAX;
    EACH_SLOT (slot, slots) {
        int64_t cost =
            slot_room_mib(kind, free, slot) + (slot_used_mib(free, slot) ? 0 : MAX_CARD_MIB);
        if (cost < least) {
            best = slot;
            least = cost;
        }
    }
    return best;
}

static bool take_among(const struct shape *shape, const struct kind *kind,
                       const struct amount *free, uint64_t slots, const struct spared *spared,
                       struct amount *taken)
{
    taken->slots = 0;
    int lack = shape->needs.gpus;
    for (int slot; lack > 0 && (slot = best_slot(kind, free, slots)) >= 0;) {
        slots &= ~SLOT(slot);
        taken->slots |= SLOT(slot);
        if (amount_has_gpus(kind, free, taken) &&
            (!spared || shape_fits_without(spared->shape, kind, spared->free, taken)))
            lack--;
        else
            taken->slots &= ~SLOT(slot);
    }
    return lack == 0;
}

bool shares_take(const struct shape *shape, const struct kind *kind, const struct amount *free,
                 uint64_t allowed, const struct spared *spared, struct amount *taken)
{
    uint64_t by_vendor[GPU_AMD + 1] = {0};
    allowed &= slots_with_room(shape, kind, free);
    EACH_SLOT (slot, allowed)
        by_vendor[kind->models[kind->slot_models[slot]]->vendor] |= SLOT(slot);
    taken->share_mib = (int32_t)MIN(shape->needs.gpu_memory_mib, MAX_CARD_MIB);
    return take_among(shape, kind, free, by_vendor[GPU_NVIDIA], spared, taken) ||
           take_among(shape, kind, free, by_vendor[GPU_AMD], spared, taken);
}

int64_t share_parts_of(const struct scheduler *scheduler, const struct node_needs *needs)
{
    int64_t smallest_mib = 0;
    EACH (const struct kind, kind, scheduler->kinds) {
        for (int model = 0; model < kind->model_count; model++) {
            int64_t card_mib = kind->card_mib[model];
            if (card_mib >= needs->gpu_memory_mib && (!smallest_mib || card_mib < smallest_mib) &&
                (!needs->gpu_type || gpu_is_of_type(kind->models[model], needs->gpu_type)))
                smallest_mib = card_mib;
        }
    }
    return needs->gpus *
           (smallest_mib ? needs->gpu_memory_mib * GPU_PARTS / smallest_mib : GPU_PARTS);
}

double scheduler_gpus_charged(const struct scheduler *scheduler, const struct node_needs *needs)
{
    return (double)gpu_parts_of(scheduler, needs) / GPU_PARTS;
}

struct gpu_room scheduler_gpu_room(const struct scheduler *scheduler, const struct sched_job *job)
{
    struct gpu_room room = {0};
    for (int i = 0; i < scheduler->host_count; i++) {
        const struct host *host = &scheduler->hosts[i];
        room.suffices |=
            shares_take(job->shape, host->kind, &host->free, ALL_SLOTS, NULL, &(struct amount){0});
        for (int slot = 0; slot < host->kind->slot_count; slot++) {
            if (slot_suits(job->shape, host->kind, &host->free, slot))
                room.most_mib = MAX(room.most_mib, slot_room_mib(host->kind, &host->free, slot));
        }
    }
    return room;
}

int scheduler_check_gpu_memory(const struct scheduler *scheduler, const struct node_needs *needs,
                               struct error *err)
{
    int64_t most_mib = 0;
    bool unknown = false;
    EACH (const struct kind, kind, scheduler->kinds) {
        for (int model = 0; needs->gpu_memory_mib && model < kind->model_count; model++) {
            if (needs->gpu_type && !gpu_is_of_type(kind->models[model], needs->gpu_type))
                continue;
            most_mib = MAX(most_mib, kind->card_mib[model]);
            unknown |= kind->card_mib[model] == 0;
        }
    }
    if (most_mib >= needs->gpu_memory_mib || (!most_mib && !unknown))
        return 0;
    if (unknown)
        return error_set(err, ERROR_NOT_FOUND, "the memory of the GPUs is not known");
    g_autofree char *wanted = units_format_size(needs->gpu_memory_mib);
    g_autofree char *most = units_format_size(most_mib);
    return error_set(err, ERROR_INVALID,
                     "the job needs %s of a GPU's memory, and the most that any GPU has is %s",
                     wanted, most);
}

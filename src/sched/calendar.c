/* What is free on each host from now on, if every job runs to its limit. */
#include "sched/state.h"

/* What is free from this time until the next step's. */
struct step_of_free {
    int64_t from_ms;
    struct amount free;
};

struct calendar {
    const struct scheduler *scheduler;
    GArray **steps; /* for each host; the first step reaches back for ever */
};

#define STEP(steps, i) (&g_array_index(steps, struct step_of_free, i))

int64_t calendar_end_ms(const struct sched_job *job, int64_t start_ms)
{
    return job->needs.time_ms ? start_ms + job->needs.time_ms : NEVER_MS;
}

static void step_clear(void *step)
{
    g_free(((struct step_of_free *)step)->free.shared_mib);
}

struct calendar *calendar_create(const struct scheduler *scheduler)
{
    struct calendar *calendar = g_new(struct calendar, 1);
    *calendar = (struct calendar){scheduler, g_new(GArray *, scheduler->host_count + 1)};
    for (int i = 0; i < scheduler->host_count; i++) {
        struct step_of_free step = {INT64_MIN, scheduler->hosts[i].usable};
        calendar->steps[i] = g_array_new(FALSE, FALSE, sizeof step);
        g_array_set_clear_func(calendar->steps[i], step_clear);
        g_array_append_val(calendar->steps[i], step);
    }
    for (GSequenceIter *at = g_sequence_get_begin_iter(scheduler->running);
         !g_sequence_iter_is_end(at); at = g_sequence_iter_next(at)) {
        const struct sched_job *job = g_sequence_get(at);
        calendar_book(calendar, job->placements, job->needs.nodes, INT64_MIN,
                      calendar_end_ms(job, job->start_ms), -1);
    }
    return calendar;
}

void calendar_destroy(struct calendar *calendar)
{
    if (!calendar)
        return;
    for (int i = 0; i < calendar->scheduler->host_count; i++)
        g_array_unref(calendar->steps[i]);
    g_free(calendar->steps);
    g_free(calendar);
}

static guint step_at(const GArray *steps, int64_t time_ms)
{
    guint low = 0;
    for (guint high = steps->len; high - low > 1;) {
        guint middle = (low + high) / 2;
        *(STEP(steps, middle)->from_ms <= time_ms ? &low : &high) = middle;
    }
    return low;
}

/* The position of the step that begins at that time, which is made if there is none. */
static guint split_at(const struct kind *kind, GArray *steps, int64_t time_ms)
{
    guint at = step_at(steps, time_ms);
    if (STEP(steps, at)->from_ms == time_ms)
        return at;
    struct step_of_free step = {time_ms, amount_copy(kind, &STEP(steps, at)->free)};
    g_array_insert_val(steps, at + 1, step);
    return at + 1;
}

static void merge_if_level(const struct kind *kind, GArray *steps, guint at)
{
    if (at == 0 || at >= steps->len)
        return;
    const struct amount *before = &STEP(steps, at - 1)->free;
    struct amount rise = STEP(steps, at)->free;
    amount_add(&rise, before, -1);
    bool level = !rise.cpus && !rise.memory_mib && !rise.scratch_mib;
    for (int i = 0; i < MAX_GPU_MODELS; i++)
        level &= !rise.gpus[i];
    for (int slot = 0; (rise.shared_mib || before->shared_mib) && slot < kind->slot_count; slot++)
        level &= slot_used_mib(&rise, slot) == slot_used_mib(before, slot);
    if (level)
        g_array_remove_index(steps, at);
}

void calendar_book(struct calendar *calendar, const struct placement *placements, int count,
                   int64_t from_ms, int64_t to_ms, int sign)
{
    for (const struct placement *placement = placements; placement < placements + count;
         placement++) {
        if (placement->node < 0)
            continue;
        int host = calendar->scheduler->host_of_node[placement->node];
        const struct kind *kind = calendar->scheduler->hosts[host].kind;
        GArray *steps = calendar->steps[host];
        guint first = split_at(kind, steps, from_ms);
        guint end = to_ms == NEVER_MS ? steps->len : split_at(kind, steps, to_ms);
        for (guint i = first; i < end; i++)
            amount_change(kind, &STEP(steps, i)->free, &placement->taken, sign);
        merge_if_level(kind, steps, end);
        merge_if_level(kind, steps, first);
    }
}

/* Chooses among `slots`, each of which has room in all the steps from `first` to before `end`. */
static bool share_through(const struct shape *shape, const struct kind *kind, const GArray *steps,
                          guint first, guint end, uint64_t slots, struct amount *taken)
{
    int64_t most_used_mib[MAX_SLOTS] = {0};
    struct amount least = STEP(steps, first)->free;
    least.shared_mib = most_used_mib;
    for (guint at = first; at < end; at++) {
        const struct amount *free = &STEP(steps, at)->free;
        amount_keep_least(&least, free);
        EACH_SLOT (slot, slots)
            most_used_mib[slot] = MAX(most_used_mib[slot], slot_used_mib(free, slot));
    }
    bool fits = shape_fits_but_for_gpus(shape, kind, &least, taken) &&
                shares_take(shape, kind, &least, slots, NULL, taken);
    for (guint at = first; fits && at < end; at++)
        fits = amount_has_gpus(kind, &STEP(steps, at)->free, taken);
    return fits;
}

/* Each step is asked only once which slots have room in it. */
static int64_t earliest_share(const struct kind *kind, const GArray *steps,
                              const struct sched_job *job, int64_t from_ms, int64_t before_ms,
                              struct amount *taken)
{
    const struct shape *shape = job->shape;
    guint room_from[MAX_SLOTS] = {0}; /* the step since which each has room, up to `end` */
    guint end = step_at(steps, from_ms);
    for (guint first = end; first < steps->len; first++) {
        int64_t start_ms = MAX(from_ms, STEP(steps, first)->from_ms);
        if (start_ms >= before_ms)
            break;
        uint64_t slots = 0;
        for (int slot = 0; slot < kind->slot_count; slot++)
            slots |= room_from[slot] <= first ? SLOT(slot) : 0;
        int64_t end_ms = calendar_end_ms(job, start_ms);
        for (; slots && end < steps->len && STEP(steps, end)->from_ms < end_ms; end++) {
            const struct amount *free = &STEP(steps, end)->free;
            uint64_t roomy = shape_fits_but_for_gpus(shape, kind, free, NULL)
                                 ? slots_with_room(shape, kind, free)
                                 : 0;
            for (int slot = 0; slot < kind->slot_count; slot++)
                room_from[slot] = roomy & SLOT(slot) ? room_from[slot] : end + 1;
            slots &= roomy;
        }
        if (__builtin_popcountll(slots) >= shape->needs.gpus &&
            share_through(shape, kind, steps, first, end, slots, taken))
            return start_ms;
    }
    return NEVER_MS;
}

int64_t calendar_earliest_on(const struct calendar *calendar, int host, const struct sched_job *job,
                             int64_t from_ms, int64_t before_ms, struct amount *taken)
{
    const GArray *steps = calendar->steps[host];
    const struct kind *kind = calendar->scheduler->hosts[host].kind;
    if (job->needs.each.gpu_memory_mib)
        return earliest_share(kind, steps, job, from_ms, before_ms,
                              taken ? taken : &(struct amount){0});
    for (guint first = step_at(steps, from_ms); first < steps->len; first++) {
        int64_t start_ms = MAX(from_ms, STEP(steps, first)->from_ms);
        if (start_ms >= before_ms)
            break;
        if (!shape_fits(job->shape, kind, &STEP(steps, first)->free, taken))
            continue;
        int64_t end_ms = calendar_end_ms(job, start_ms);
        struct amount least = STEP(steps, first)->free;
        guint at = first + 1;
        for (; at < steps->len && STEP(steps, at)->from_ms < end_ms; at++) {
            amount_keep_least(&least, &STEP(steps, at)->free);
            if (!shape_fits(job->shape, kind, &least, taken))
                break;
        }
        if (at == steps->len || STEP(steps, at)->from_ms >= end_ms)
            return start_ms;
        if (!shape_fits(job->shape, kind, &STEP(steps, at)->free, NULL))
            first = at;
    }
    return NEVER_MS;
}

/* What would be at that position if they were sorted. Reorders them. */
static int64_t select_time(int64_t *times, int count, int position)
{
    for (int low = 0, high = count - 1; low < high;) {
        int64_t pivot = times[position];
        int left = low, right = high;
        while (left <= right) {
            while (times[left] < pivot)
                left++;
            while (times[right] > pivot)
                right--;
            if (left > right)
                break;
            int64_t swapped = times[left];
            times[left++] = times[right];
            times[right--] = swapped;
        }
        low = right < position ? left : low;
        high = left > position ? right : high;
    }
    return times[position];
}

/* A host on which the job cannot start before this time. */
struct candidate {
    int host;
    int64_t start_ms;
};

/* No start can come before that of the host that is the last of enough. */
static int64_t time_of_enough(const struct candidate *candidates, int count, int wanted)
{
    g_assert(0 < wanted && wanted <= count);
    int64_t *starts = g_new0(int64_t, count);
    for (int i = 0; i < count; i++)
        starts[i] = candidates[i].start_ms;
    int64_t time_ms = select_time(starts, count, wanted - 1);
    g_free(starts);
    return time_ms;
}

/* Each round asks the hosts about one time, and drops those that have no start before the limit. */
static int64_t earliest_among(const struct calendar *calendar, const struct sched_job *job,
                              struct candidate *candidates, int count, int64_t from_ms,
                              int64_t before_ms, struct placement *placements)
{
    int wanted = job->needs.nodes;
    for (;; from_ms = time_of_enough(candidates, count, wanted)) {
        int found = 0, kept = 0;
        for (int i = 0; i < count; i++) {
            struct candidate one = candidates[i];
            struct amount taken = {0};
            if (one.start_ms <= from_ms)
                one.start_ms =
                    calendar_earliest_on(calendar, one.host, job, from_ms, before_ms, &taken);
            if (one.start_ms == NEVER_MS)
                continue;
            if (one.start_ms == from_ms)
                placements[found++] =
                    (struct placement){calendar->scheduler->hosts[one.host].node, .taken = taken};
            if (found == wanted)
                return from_ms;
            candidates[kept++] = one;
        }
        if (kept < wanted)
            return NEVER_MS;
        count = kept;
    }
}

int64_t calendar_earliest(const struct calendar *calendar, const struct sched_job *job,
                          int64_t from_ms, struct placement *placements)
{
    int count = calendar->scheduler->host_count;
    struct candidate *candidates = g_new(struct candidate, count);
    for (int host = 0; host < count; host++)
        candidates[host] = (struct candidate){host, from_ms};
    int64_t start_ms =
        earliest_among(calendar, job, candidates, count, from_ms, NEVER_MS, placements);
    g_free(candidates);
    return start_ms;
}

int64_t calendar_earlier(const struct calendar *calendar, struct sched_job *job, int64_t from_ms,
                         struct placement *placements)
{
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    int count = calendar->scheduler->host_count;
    for (int host = -1; (host = host_set_next(job->prospects, count, host + 1)) >= 0;) {
        struct candidate one = {
            host, calendar_earliest_on(calendar, host, job, from_ms, job->start_ms, NULL)};
        if (one.start_ms == NEVER_MS)
            host_set_put(job->prospects, host, false);
        else
            g_array_append_val(candidates, one);
    }
    return earliest_among(calendar, job, (struct candidate *)candidates->data, (int)candidates->len,
                          from_ms, job->start_ms, placements);
}

static int64_t earliest_as_placed(const struct calendar *calendar, const struct sched_job *job,
                                  int64_t from_ms, struct placement *placement)
{
    int host = calendar->scheduler->host_of_node[placement->node];
    if (job->needs.each.gpu_memory_mib)
        return calendar_earliest_on(calendar, host, job, from_ms, NEVER_MS, &placement->taken);
    const struct kind *kind = calendar->scheduler->hosts[host].kind;
    struct amount most = kind->capacity;
    for (int model = 0; model < MAX_GPU_MODELS; model++)
        most.gpus[model] = placement->taken.gpus[model];
    const GArray *steps = calendar->steps[host];
    for (guint at = step_at(steps, from_ms);
         at < steps->len && STEP(steps, at)->from_ms < calendar_end_ms(job, from_ms); at++) {
        struct amount room = STEP(steps, at)->free;
        amount_keep_least(&room, &most);
        if (shape_fits(job->shape, kind, &room, &placement->taken))
            continue;
        if (at + 1 == steps->len)
            return NEVER_MS;
        from_ms = STEP(steps, at + 1)->from_ms;
    }
    return from_ms;
}

int64_t calendar_earliest_there(const struct calendar *calendar, const struct sched_job *job,
                                int64_t from_ms, struct placement *placements)
{
    for (int agreed = 0; agreed < job->needs.nodes && from_ms != NEVER_MS;) {
        int64_t start_ms = earliest_as_placed(calendar, job, from_ms, &placements[agreed]);
        agreed = start_ms == from_ms ? agreed + 1 : 0;
        from_ms = start_ms;
    }
    return from_ms;
}

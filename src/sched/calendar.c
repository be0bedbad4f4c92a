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

struct calendar *calendar_create(const struct scheduler *scheduler)
{
    struct calendar *calendar = g_new(struct calendar, 1);
    *calendar = (struct calendar){scheduler, g_new(GArray *, scheduler->host_count + 1)};
    for (int i = 0; i < scheduler->host_count; i++) {
        struct step_of_free step = {INT64_MIN, scheduler->hosts[i].kind->capacity};
        calendar->steps[i] = g_array_new(FALSE, FALSE, sizeof step);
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
static guint split_at(GArray *steps, int64_t time_ms)
{
    guint at = step_at(steps, time_ms);
    if (STEP(steps, at)->from_ms == time_ms)
        return at;
    struct step_of_free step = {time_ms, STEP(steps, at)->free};
    g_array_insert_val(steps, at + 1, step);
    return at + 1;
}

static void merge_if_level(GArray *steps, guint at)
{
    if (at == 0 || at >= steps->len)
        return;
    struct amount rise = STEP(steps, at)->free;
    amount_add(&rise, &STEP(steps, at - 1)->free, -1);
    bool level = !rise.cpus && !rise.memory_mib && !rise.scratch_mib;
    for (int i = 0; i < MAX_GPU_MODELS; i++)
        level &= !rise.gpus[i];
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
        GArray *steps = calendar->steps[calendar->scheduler->host_of_node[placement->node]];
        guint first = split_at(steps, from_ms);
        guint end = to_ms == NEVER_MS ? steps->len : split_at(steps, to_ms);
        for (guint i = first; i < end; i++)
            amount_add(&STEP(steps, i)->free, &placement->taken, sign);
        merge_if_level(steps, end);
        merge_if_level(steps, first);
    }
}

int64_t calendar_earliest_on(const struct calendar *calendar, int host, const struct sched_job *job,
                             int64_t from_ms, int64_t before_ms, struct amount *taken)
{
    const GArray *steps = calendar->steps[host];
    const struct kind *kind = calendar->scheduler->hosts[host].kind;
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

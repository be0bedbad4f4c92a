#include "sim/world/timeline.h"

#define START_MONO_MS HOUR_MS

struct timer {
    int64_t due_ms;
    uint64_t number;
    timer_fn *run;
    void *owner;
    void *subject;
};

struct timeline *timeline_new(uint32_t seed, GString *trace)
{
    struct timeline *timeline = g_new0(struct timeline, 1);
    timeline->now_ms = START_MONO_MS;
    timeline->wall_offset_ms = START_WALL_MS - START_MONO_MS;
    timeline->trace = trace;
    timeline->chance = g_rand_new_with_seed(seed);
    timeline->timers = g_array_new(FALSE, FALSE, sizeof(struct timer));
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    g_array_unref(timeline->timers);
    g_rand_free(timeline->chance);
    g_free(timeline->violation);
    g_free(timeline);
}

struct moment timeline_moment(const struct timeline *timeline)
{
    return (struct moment){timeline->now_ms + timeline->wall_offset_ms, timeline->now_ms};
}

int64_t timeline_wall_s(const struct timeline *timeline)
{
    return timeline_moment(timeline).wall_ms / SECOND_MS;
}

static bool comes_before(const struct timer *a, const struct timer *b)
{
    return a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a->number < b->number;
}

void timeline_after(struct timeline *timeline, int64_t delay_ms, timer_fn *run, void *owner,
                    void *subject)
{
    struct timer timer = {timeline->now_ms + MAX(delay_ms, 0), timeline->timers_made++, run, owner,
                          subject};
    guint at = timeline->timers->len;
    struct timer *heap = (void *)g_array_set_size(timeline->timers, at + 1)->data;
    for (; at > 0 && comes_before(&timer, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = timer;
}

static struct timer take_first(GArray *timers)
{
    struct timer *heap = (void *)timers->data;
    struct timer first = heap[0];
    guint last = timers->len - 1;
    guint at = 0;
    for (guint child; (child = 2 * at + 1) < last; at = child) {
        child += comes_before(&heap[child + 1], &heap[child]);
        if (!comes_before(&heap[child], &heap[last]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[last];
    g_array_set_size(timers, last);
    return first;
}

void timeline_run(struct timeline *timeline, int64_t duration_ms)
{
    int64_t end_ms = timeline->now_ms + duration_ms;
    while (!timeline->violation && timeline->timers->len > 0 &&
           g_array_index(timeline->timers, struct timer, 0).due_ms <= end_ms) {
        struct timer timer = take_first(timeline->timers);
        timeline->now_ms = timer.due_ms;
        timer.run(timer.owner, timer.subject);
    }
    timeline->now_ms = end_ms;
}

int timeline_pick(struct timeline *timeline, int64_t low, int64_t high)
{
    return g_rand_int_range(timeline->chance, (int)low, (int)high + 1);
}

bool timeline_chance(struct timeline *timeline, int percent)
{
    return percent > 0 && timeline_pick(timeline, 1, 100) <= percent;
}

void *timeline_pick_from(struct timeline *timeline, const GPtrArray *items)
{
    return items->len ? items->pdata[timeline_pick(timeline, 0, items->len - 1)] : NULL;
}

bool timeline_strikes(struct timeline *timeline, enum fault fault)
{
    struct fault_rate *rate = &timeline->faults[fault];
    if (rate->next == 0)
        return timeline_chance(timeline, rate->percent);
    rate->next--;
    return true;
}

void timeline_note(struct timeline *timeline, const char *format, ...)
{
    if (!timeline->trace)
        return;
    g_string_append_printf(timeline->trace, "%9.3f ",
                           (double)(timeline->now_ms - START_MONO_MS) / SECOND_MS);
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(timeline->trace, format, arguments);
    va_end(arguments);
    g_string_append_c(timeline->trace, '\n');
}

void timeline_violate(struct timeline *timeline, const char *invariant, const char *format, ...)
{
    if (timeline->violation)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    timeline->violation = g_strdup_printf("%s: %s", invariant, detail);
    timeline_note(timeline, "VIOLATION %s", timeline->violation);
}

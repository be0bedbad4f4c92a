/* What calendar.c, which keeps a calendar, shares with calendar_search.c, which finds starts in it.
 */
#pragma once

#include "sched/room_bounds.h"

/* What is free from this time until the next step's. */
struct step_of_free {
    int64_t from_ms;
    struct amount free;
};

struct calendar {
    const struct scheduler *scheduler;
    GArray **steps; /* for each host; the first step reaches back for ever */
    struct all_room_bounds *bounds;
};

#define STEP(steps, i) (&g_array_index(steps, struct step_of_free, i))

static inline guint step_at(const GArray *steps, int64_t time_ms)
{
    guint low = 0;
    for (guint count = steps->len; count > 1; count -= count / 2)
        low += STEP(steps, low + count / 2)->from_ms <= time_ms ? count / 2 : 0;
    return low;
}

/* Of each thing, in any step from `first` to before `end`. Its shares mean nothing. */
struct amount calendar_most_free(const GArray *steps, guint first, guint end);

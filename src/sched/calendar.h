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
    for (guint high = steps->len; high - low > 1;) {
        guint middle = (low + high) / 2;
        *(STEP(steps, middle)->from_ms <= time_ms ? &low : &high) = middle;
    }
    return low;
}

/* What the models share: the virtual clock, its timers, chance, the trace and the verdict.
 * Timers run in order of time, then of creation, so a seed decides everything. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/clock.h"

#define START_WALL_MS INT64_C(1767225600000)

enum fault {
    FAULT_THROTTLED,
    FAULT_THROTTLED_TOKEN_SPENT,
    FAULT_LAUNCH_LOST,       /* the cloud never saw it */
    FAULT_LAUNCH_REPLY_LOST, /* the cloud acted */
    FAULT_LAUNCH_PENDING,
    FAULT_NEVER_BOOTS,
    FAULT_SETUP_FAILS,
    FAULT_SETUP_HANGS,
    FAULT_CONSOLE_REFUSED,
    FAULT_CONSOLE_HANGS,
    FAULT_DESCRIBE_FAILS,
    FAULT_LIST_FAILS,
    FAULT_LIST_EMPTY,
    FAULT_LIST_CUT_OFF,
    FAULT_TERMINATE_FAILS,
    FAULT_TERMINATE_IGNORED, /* accepted, with no effect */
    FAULT_PUBLISH_FAILS,
    FAULT_GROUP_FAILS, /* the making, listing or deleting of a placement group */
    FAULT_HOOK_LOST,
    FAULT_HOOK_LATE,
    FAULT_HOOK_WITHOUT_FILE,
    FAULT_READ_FAILS,
    FAULT_READ_SLOW,
    FAULT_READ_WITHOUT_JOBS,
    FAULT_CHANGE_HALF_APPLIED,
    FAULT_COMMIT_FAILS,
    FAULT_STEP_LATE, /* as in a large cluster, where the daemon lets outcomes gather */
    FAULT_KINDS,
};

struct fault_rate {
    int next;    /* strikes this many times in a row, */
    int percent; /* and then by chance */
};

struct timeline {
    int64_t now_ms; /* monotonic */
    int64_t wall_offset_ms;
    struct fault_rate faults[FAULT_KINDS];
    GString *trace;  /* borrowed; NULL for none */
    bool whole;      /* the trace is a whole transcript */
    char *violation; /* the first one, as "invariant: what happened" */
    GRand *chance;
    GArray *timers; /* a binary heap */
    uint64_t timers_made;
};

typedef void timer_fn(void *owner, void *subject);

struct timeline *timeline_new(uint32_t seed, GString *trace);
void timeline_free(struct timeline *timeline);
struct moment timeline_moment(const struct timeline *timeline);
int64_t timeline_wall_s(const struct timeline *timeline);

/* Timers cannot be cancelled, and own neither pointer. */
void timeline_after(struct timeline *timeline, int64_t delay_ms, timer_fn *run, void *owner,
                    void *subject);
/* Stops early at a violation. */
void timeline_run(struct timeline *timeline, int64_t duration_ms);

/* From `low` to `high`, both included. */
int timeline_pick(struct timeline *timeline, int64_t low, int64_t high);
bool timeline_chance(struct timeline *timeline, int percent);
/* NULL if the array is empty. */
void *timeline_pick_from(struct timeline *timeline, const GPtrArray *items);
bool timeline_strikes(struct timeline *timeline, enum fault fault);

void timeline_note(struct timeline *timeline, const char *format, ...) G_GNUC_PRINTF(2, 3);
void timeline_violate(struct timeline *timeline, const char *invariant, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* How long a replay's jobs waited, and how long they really did. */
#pragma once

#include "sim/trace/trace.h"

/* The figures are 0 if there are no jobs. */
struct waits {
    int64_t jobs;
    double mean_s;
    int64_t p95_s;
};

struct run_waits {
    struct waits all;      /* of the jobs that ran */
    struct waits real;     /* of those of them whose real start is known */
    struct waits replayed; /* of the same */
};

/* `starts_s` is a struct whatif_result's. */
struct run_waits waits_of_run(const struct trace *trace, const int64_t *starts_s);
/* The least of `values` (int64_t; not empty) that so many of them do not exceed. It sorts them. */
int64_t percentile_of(GArray *values, int percent);

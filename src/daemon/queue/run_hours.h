/* The queue's part of a cost report: for how long its jobs held cores and GPUs. */
#pragma once

#include "capacity/ledger.h"
#include "daemon/request.h"

struct run_hours {
    struct period within;
    bool each_job;       /* or else sums for each user and account will do */
    GHashTable *counted; /* a set of Slurm's numbers for jobs that their instances have told of */
    struct run_row cursor;
    bool finished;
};

/* Sets `core_ms` and `gpu_ms` in a job's charge, for what lies in both periods. */
void hours_pack(json_t *charge, struct period held, struct period within, int64_t millicores,
                int64_t milligpus);
/* The next batch of jobs' charges, which may be empty; NULL on failure. */
json_t *run_hours_next(struct run_hours *hours, const struct request *request, struct error *err);

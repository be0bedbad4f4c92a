/* How the steps of one job share its cores and GPUs, with no help from the daemon. What a step
 * takes is free again when its srun ends, however that happens. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct step_slots {
    int file;
    uint64_t key; /* of the job's present run */
};

/* `run` tells this run of this job from every other. The caller closes the file. */
int step_slots_open(struct step_slots *slots, const char *run, struct error *err);
/* 0 for the job's first step, and so on; or -1. */
int step_slots_number(const struct step_slots *slots, struct error *err);

struct slot_wish {
    int cpus, job_cpus;
    int gpus, job_gpus;
};

/* Takes all or nothing, and sets `gpus` to the positions of its GPUs among the job's. Returns
 * whether it did, which with `wait` is always; or -1. */
int step_slots_take(const struct step_slots *slots, struct slot_wish wish, bool wait, int *gpus,
                    struct error *err);

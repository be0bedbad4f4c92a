/* What the scheduler is told and asked about GPUs that are shared, or are not to be given out. */
#pragma once

#include "sched/scheduler.h"

/* From now on no job gets a GPU in `barred`, a set of struct resource_gpu; jobs that have one keep
 * it. It also reads the GPUs' memory anew. Promises are kept as nearly as there is room. The caller
 * removes the waiting jobs that scheduler_could_start() now denies, or they hold up the line. */
void scheduler_update_gpus(struct scheduler *scheduler, GHashTable *barred, int64_t now_ms);
/* Whether it would fit beside the barred GPUs if no job ran. */
bool scheduler_could_start(struct scheduler *scheduler, const struct job_needs *needs);
/* False if the next pass is sure to give out no GPU. */
bool scheduler_may_give_gpus(struct scheduler *scheduler);

/* Fails if no GPU has so much memory to share; with ERROR_NOT_FOUND if that is not known. */
int scheduler_check_gpu_memory(const struct scheduler *scheduler, const struct node_needs *needs,
                               struct error *err);

/* What its GPUs on one node count as against its user: a share is part of one. */
double scheduler_gpus_charged(const struct scheduler *scheduler, const struct node_needs *needs);

struct gpu_room {
    bool suffices;    /* on some node */
    int64_t most_mib; /* on any one GPU that suits the job */
};

/* For a waiting job that shares. */
struct gpu_room scheduler_gpu_room(const struct scheduler *scheduler, const struct sched_job *job);

/* What is shared out of a card. One that is sold as 80G reports a little less, and counts as 80G.
 */
int64_t gpu_shareable_mib(const struct resource_gpu *gpu);

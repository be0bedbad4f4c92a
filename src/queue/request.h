/* From what a submitter asked for to what the job needs on each node. */
#pragma once

#include "sched/scheduler.h"

#define MAX_REQUESTED_COUNT 1000000
#define MAX_PRIORITY 1000 /* either way */
#define MAX_RETRIES 100
#define MAX_WARNING_S 65535 /* as in Slurm */
#define TIME_UNLIMITED INT64_C(-1)

/* 0 or NULL where nothing was said. */
struct resource_request {
    int64_t nodes;
    int64_t cpus;
    int64_t gpus;
    int64_t cpus_per_node;
    int64_t gpus_per_node;
    int64_t memory_mib;
    int64_t memory_per_cpu_mib;
    int64_t scratch_mib;
    int64_t gpu_memory_mib;
    int64_t time_ms; /* or TIME_UNLIMITED, which overrides a default */
    const char *gpu_type;
    bool exclusive;
};

/* Applies the defaults and max_time. `needs` borrows the GPU type. */
int resource_request_resolve(const struct resource_request *request,
                             const struct queue_config *config, struct job_needs *needs,
                             struct error *err);

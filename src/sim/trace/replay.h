/* Replays a trace through the queue's scheduler, on a virtual clock. */
#pragma once

#include "config/config.h"
#include "sim/trace/trace.h"

#define REPLAY_MAX_NODES 1000000
#define REPLAY_MAX_GPUS_PER_NODE 1024

/* Nodes that are all alike. */
struct replay_machine {
    int nodes;
    int cpus; /* on each node, as is the next */
    int gpus;
    bool pooled; /* one node stands for a count of processors; jobs' nodes and GPUs are ignored */
};

struct replay {
    enum queue_policy policy;
    int64_t *starts_s; /* for each of the trace's jobs */
    int64_t span_s;    /* from the first submission to the last end */
    int64_t max_wait_s;
    double mean_wait_s;
    double bounded_slowdown;
    double utilization; /* of the CPUs, from 0 to 1 */
    double gpu_utilization;
};

/* What a job holds while it runs. */
struct replay_share {
    int nodes;
    int cpus; /* on each node, as is the next */
    int gpus;
};

struct replay_share replay_share_of(const struct replay_machine *machine,
                                    const struct trace_job *job);
/* Moves the jobs that could never start on the machine to the trace's skipped rows. */
void replay_skip_unfit(struct trace *trace, const struct replay_machine *machine);
/* For a trace that has been through that, and has a job left. */
struct replay *replay_run(const struct trace *trace, const struct replay_machine *machine,
                          enum queue_policy policy, int depth, struct trace_progress progress);
void replay_free(struct replay *replay);

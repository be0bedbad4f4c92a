/* Replays a trace through the daemon's own engine, between a model Slurm and a model cloud. */
#pragma once

#include "config/config.h"
#include "sim/trace/trace.h"
#include "sim/whatif/outage.h"

#define WHATIF_NEVER_STARTED INT64_MIN

/* All is borrowed. */
struct whatif_input {
    const struct config *config; /* with a nodeset, and a price for every pool */
    const struct trace *trace;
    const GArray *outages;  /* struct outage, in any order; or NULL */
    const int64_t *boot_ms; /* for each nodeset: from a launch until slurmd registers */
    /* Slurm's own */
    int64_t resume_timeout_ms;
    int64_t suspend_timeout_ms;
    /* Whether a job whose partition the configuration lacks runs in the default one. */
    bool any_partition;
    /* The engine reads Slurm and the cloud as often as the daemon does. That is far slower. */
    bool always_polls;
};

enum whatif_unrun {
    UNRUN_PARTITION, /* no nodeset is in its partition */
    UNRUN_TOO_LARGE, /* the nodesets could never hold it */
    UNRUN_STUCK,     /* it still waited when nothing more could happen */
    UNRUN_REASONS,
};

struct whatif_result {
    /* These add up to the cost. An instance that never came up counts as booting. */
    int64_t booting_micros;
    int64_t running_micros;
    int64_t idle_micros;
    int64_t instances;
    int64_t requeues;
    /* For each of the trace's jobs, of the run that finished; or WHATIF_NEVER_STARTED. */
    int64_t *starts_s;
    struct skipped_rows unrun[UNRUN_REASONS];
};

/* Fails if no node could boot in time, or the trace is longer than ten years. */
int whatif_check(const struct whatif_input *input, struct error *err);
/* The same input gives the same result. Fails as the check does. */
struct whatif_result *whatif_run(const struct whatif_input *input, struct trace_progress progress,
                                 struct error *err);
void whatif_result_free(struct whatif_result *result);

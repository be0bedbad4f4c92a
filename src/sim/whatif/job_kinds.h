/* What the model Slurm's nodes offer, and which of them each job of a trace could have. Jobs that
 * ask for the same share one kind, so that this is worked out once. */
#pragma once

#include "sim/whatif/whatif.h"
#include "sim/world/model_slurm.h"

/* The jobs that could have the same nodesets wait in one line. */
struct job_line {
    guint index;
    GArray *nodesets; /* guint: indexes in the configuration, as Slurm prefers them */
    GArray *blocks;   /* guint: all nodesets of its partitions, which wait behind its first job */
};

struct job_kind {
    const struct job_line *line; /* NULL if it can never run, for the reason that follows */
    enum whatif_unrun unrun;
    struct job_spec spec;
    struct job_request request;
    uint64_t failed_pass; /* the scheduler's last pass that had no nodes for such a job */
};

struct job_kinds;

/* Gives the nodes of `slurm` their shapes and idle times, as `freshet slurm-conf` does. */
struct job_kinds *job_kinds_new(const struct config *config, bool any_partition,
                                struct model_slurm *slurm);
void job_kinds_free(struct job_kinds *kinds);
/* It lasts as long as `kinds`. */
struct job_kind *job_kind_of(struct job_kinds *kinds, const struct trace_job *job);

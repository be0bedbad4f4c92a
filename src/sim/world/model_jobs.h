/* The model Slurm's jobs and its scheduler. */
#pragma once

#include "sim/world/model_slurm.h"

#define MODEL_BACKFILL_MS (30 * SECOND_MS)

struct model_job *model_jobs_submit(struct model_slurm *slurm, const struct job_spec *spec);
void model_job_free(struct model_job *job);
void model_job_cancel(struct model_slurm *slurm, struct model_job *job);
void model_job_hold(struct model_slurm *slurm, struct model_job *job, bool held);
bool model_job_change(struct model_slurm *slurm, struct model_job *job,
                      const struct slurm_change *change);
/* Whether it is configuring or running on the node. */
bool model_job_uses(const struct model_job *job, const struct model_node *node);
bool model_job_nodes_work(const struct model_job *job);

/* Whether it is requeued, and not killed, when that node of its fails. */
bool model_job_outlives(const struct model_slurm *slurm, const struct model_job *job,
                        const struct model_node *node);
/* Requeues the node's jobs, and kills those that cannot be requeued. */
void model_jobs_evict(struct model_slurm *slurm, struct model_node *node);

/* Live nodes are 0, booting ones 1, and those that are powered down 2. Slurm takes the lowest. */
int model_node_power_rank(const struct model_node *node);
#define MODEL_POWER_RANKS 3
/* Whether it may be given any job now, and this one. */
bool model_node_is_open(const struct model_slurm *slurm, const struct model_node *node);
bool model_node_can_take(const struct model_slurm *slurm, const struct model_node *node,
                         const struct model_job *job);
int model_job_cpus_on(const struct model_job *job, const struct model_node *node);
/* Gives a pending job the nodes that the caller has put in its `nodes`. */
void model_job_allocate(struct model_slurm *slurm, struct model_job *job);
/* One second's work for a job that is not pending, and when there next is any; or NEVER_MS. */
void model_job_advance(struct model_slurm *slurm, struct model_job *job);
int64_t model_job_due_ms(const struct model_job *job);
/* One second's work for all: starts, ends and allocations. */
void model_jobs_advance(struct model_slurm *slurm);

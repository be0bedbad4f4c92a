/* The mishaps and invariants of where jobs run: reclaims, `spot_for` and `single_pool`. */
#pragma once

#include "sim/faults/fault_state.h"

/* The cloud takes back every instance of one pool, and those that replace them for a while. */
void placement_reclaim_pool(struct run *run);
/* Warms a nodeset's nodes from two of its pools, and submits a job that needs most of them. */
void placement_mix_nodes(struct run *run);

void placement_check_start(struct world *world, const struct model_job *job);
void placement_check_job_change(struct world *world, const struct model_job *job,
                                const struct slurm_change *change);
void placement_check_store(struct world *world, const GPtrArray *rows);
/* The job that Freshet has left requeueable against its user's wish, or NULL. The caller frees it.
 */
char *placement_find_lent_job(const struct run *run);

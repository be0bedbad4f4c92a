/* A placement group for each job: its mishaps, and what must hold. */
#pragma once

#include "sim/faults/fault_state.h"

/* Gives the option to some of the pools that can have it. */
void job_groups_draw(struct timeline *timeline, struct random_cluster *cluster);
/* Now and then a group of someone else's appears, the limit on groups changes, or a pool gains or
 * loses the option. */
void job_groups_disturb(struct run *run);
/* Names an empty group of ours that Freshet could know of, or gives NULL. The caller frees it. */
char *job_groups_find_leftover(const struct run *run);

/* As a call leaves. */
void job_groups_check_call(struct world *world, const struct cloud_request *request);
/* Just before the instance registers. */
void job_groups_check_registration(struct world *world, const struct model_node *node,
                                   const struct model_instance *instance);

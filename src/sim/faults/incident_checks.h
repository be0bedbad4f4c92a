/* What must hold of the incidents, and of the messages to srun. */
#pragma once

#include "sim/faults/fault_state.h"

/* After a commit of `rows`. */
void incident_checks_store(struct world *world, const GPtrArray *rows);
/* Just before a message takes effect. */
void incident_checks_message(struct world *world, const struct model_job *job);
/* Keeps Slurm from being read for long enough to be told, with restarts meanwhile. */
void incident_checks_outage(struct run *run);
/* Once the cluster is at rest. */
void incident_checks_settle(struct run *run);

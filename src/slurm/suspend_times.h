/* How long Slurm lets each nodeset's nodes idle, which may not be what `idle` says. */
#pragma once

#include "config/config.h"
#include "slurm/conf.h"

/* For each nodeset, the longest SuspendTime among its nodes; 0 if none has one. The caller frees
 * the array. */
int64_t *slurm_suspend_times_ms(const struct slurm_conf *conf, const struct config *config);

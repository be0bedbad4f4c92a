/* The order in which Slurm is to prefer the nodesets. */
#pragma once

#include "config/config.h"

#define MAX_WEIGHT INT64_C(4294967280)

/* One for each nodeset, in their order. Those with no `weight` count up from `first`, cheapest
 * first, and stay below any given weight that leaves room for that. The caller frees them. */
int64_t *nodeset_weights(const GPtrArray *nodesets, int64_t first);

/* Slurm gives a job the nodes of least weight that fit it. */
#pragma once

#include "slurm/conf_merge.h"

#define DEFAULT_WEIGHT 1

/* One for each nodeset, in their order. Those with no `weight` come after the site's own nodes.
 * The caller frees them. */
int64_t *weights_choose(const struct conf_site *site);

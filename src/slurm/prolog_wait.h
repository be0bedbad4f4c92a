/* How long freshet-prolog may hold up a job. */
#pragma once

#include "slurm/conf.h"

/* No longer than ResumeTimeout, and short of the limit at which Slurm kills a prolog and requeues
 * its job. */
int64_t prolog_wait_ms(const struct slurm_conf *conf);

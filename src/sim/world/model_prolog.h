/* freshet-prolog, as far as it holds a job that may have to be moved. */
#pragma once

#include "sim/world/model_slurm.h"

/* For model_slurm.prolog; `owner` is the world. */
bool model_prolog_advance(void *owner, struct model_job *job, bool nodes_up);

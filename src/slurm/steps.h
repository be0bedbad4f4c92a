/* Asks squeue which jobs have steps. That is how a job whose batch shell has been stopped shows
 * that it is still saving its work. */
#pragma once

#include "base/span.h"
#include "contract/slurm_io.h"

bool slurm_steps_matter(const struct slurm_view *view);
GPtrArray *slurm_steps_words(void);
/* Sets `has_steps` of the view's jobs. */
void slurm_steps_apply(struct span output, struct slurm_view *view);

/* Tells jobs that they wait because freshetd is down. */
#pragma once

#include "config/config.h"
#include "slurm/resume_file.h"

/* Sets the AdminComment of the jobs that wait for any of `nodes` (char *), unless it holds
 * someone else's words. `file` may be NULL. */
int hook_comment_daemon_down(const struct config *config, const GPtrArray *nodes,
                             const struct resume_file *file, struct error *err);

/* Which Slurm is installed here. */
#pragma once

#include "config/config.h"

/* As conf_lines_parse_release() gives it. Blocks, and needs no controller. */
int slurm_installed_release(const struct slurm_config *config);

/* Where slurm.conf disagrees with freshet.yaml, or with what Freshet needs. */
#pragma once

#include "config/config.h"
#include "config/problems.h"
#include "slurm/conf.h"

/* `config` may be one with errors (config_inspect()). `release` is as in conf_lines.h. */
void slurm_check(const struct config *config, int release, struct problems *problems);
/* The part of it that is about nodes. */
void slurm_check_nodes(const struct config *config, const struct slurm_conf *conf,
                       struct problems *problems);

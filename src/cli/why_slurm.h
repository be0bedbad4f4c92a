/* Finds out why a Slurm job waits: from the daemon where it answers, else from Slurm alone. */
#pragma once

#include "base/error.h"
#include "config/config.h"

/* The answer as `--json` prints it, but for `job`; or NULL if Slurm cannot be asked. */
json_t *why_slurm(const struct config *config, const char *label, struct error *err);

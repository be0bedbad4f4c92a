/* The daemon's copy of freshet.yaml. The hooks go by it while the file has a mistake, so that nodes
 * keep launching. */
#pragma once

#include "config/load.h"

/* Copies the file of a configuration that the daemon has accepted into its state_dir. */
int config_keep_fallback(const struct config *config, struct error *err);
/* Whether it has a file, and the last daemon on its state_dir accepted other text or none. */
bool config_differs_from_accepted(const struct config *config);

/* For a `path` that config_load() refuses: the daemon's copy, or else what can be read of the file
 * if that says which nodes are ours, or else NULL. Of the second kind only `state_dir`, `host`,
 * `slurm` and the nodesets' nodes may be used. */
struct config *config_load_fallback(const char *path);

/* The configuration that a sandbox runs: the user's, with every cloud replaced by `local`. */
#pragma once

#include "base/error.h"

/* Its text, from the file at `path`, or the built-in cluster's for NULL. The caller frees it. */
char *rehearsal_create(const char *path, const char *slurm_bin_dir, struct error *err);

/* A rehearsal's `text` with the capacity of NODESET/POOL, or of each pool of NODESET, changed.
 * A negative capacity is no limit. The caller frees it. */
char *rehearsal_with_capacity(const char *text, const char *target, int capacity,
                              struct error *err);

/* The files that go into instances: each pool's user_data, and boot.setup. */
#pragma once

#include "config/config.h"

/* A new table from each one's path to a digest of its content, or to "" if it cannot be read. It
 * borrows the paths. */
GHashTable *launch_files_digest(const struct config *config);
/* The configuration's file or one of those, if it is not as it was; else NULL. */
const char *launch_files_changed(const struct config *config, GHashTable *digests);

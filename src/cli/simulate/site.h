/* What a replay takes from the site's slurm.conf. */
#pragma once

#include "config/config.h"

struct site {
    int64_t resume_timeout_ms; /* -1 where it is not set, as is the next */
    int64_t suspend_timeout_ms;
    bool ignores_memory; /* when it places jobs; their records then say that each had all */
};

/* Reads the site's slurm.conf, if there is one. Adds notes (char *) on what the replay goes by. */
struct site site_read(const struct config *config, GPtrArray *notes);
/* With what `freshet slurm-conf` prints for this configuration in place of each -1. */
struct site site_complete(struct site site, const struct config *config);

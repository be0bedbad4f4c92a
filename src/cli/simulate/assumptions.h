/* What a replay on clouds has to assume where a trace and the configurations do not fit together.
 * It is decided once for all the runs, so that they replay the same jobs. */
#pragma once

#include "config/config.h"
#include "sim/trace/trace.h"

struct assumptions {
    GHashTable *partitions;      /* the names that any configuration has */
    GHashTable *dear_spot_pools; /* "nodeset/pool" for those at their on-demand price */
    bool has_gpu_types;
    bool has_saved_prices;
    bool has_calendar; /* warm hours, or a monthly budget */
    bool any_partition;
};

struct assumptions *assumptions_new(bool any_partition);
void assumptions_free(struct assumptions *assumptions);
/* For each run's configuration. Fails if it has no nodeset, or a pool with no price. */
int assumptions_add_config(struct assumptions *assumptions, const struct config *config,
                           struct error *err);
/* After that: sets `any_partition`, takes from the jobs what is ignored, and adds to the notes. */
void assumptions_apply(struct assumptions *assumptions, bool ignores_memory, struct trace *trace);

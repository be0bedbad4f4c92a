/* The places where the local queue starts jobs, and whether the inventory agrees with them. */
#pragma once

#include "config/config.h"
#include "config/problems.h"
#include "machine/topology.h"

struct rank {
    int number;
    int line;
    const char *host;
    const struct topology *topology;
    int64_t scratch_mib;
};

struct ranks {
    GPtrArray *list;        /* struct rank, in the configuration's order */
    GHashTable *topologies; /* by path, or "" for this machine */
};

/* The result borrows from `configured` (struct rank_config), where none means this machine. NULL if
 * a topology cannot be read, and then `problems` has each such one. */
struct ranks *ranks_load(const GPtrArray *configured, struct problems *problems);
/* Accepts NULL. */
void ranks_free(struct ranks *ranks);

/* Maps each host of `inventory` (struct inventory_config) to its ranks (a GPtrArray). NULL if they
 * disagree about hosts, sockets or cores, and then `problems` has each difference. */
GHashTable *ranks_match(const struct ranks *ranks, const GPtrArray *inventory,
                        struct problems *problems);

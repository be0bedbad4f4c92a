/* The hardware that the local queue has: what its ranks report, or what the configuration declares.
 */
#pragma once

#include "base/error.h"
#include "config/config.h"
#include "config/problems.h"
#include "sched/resources.h"

enum inventory_source { INVENTORY_DISCOVERED, INVENTORY_DECLARED };

struct inventory {
    enum inventory_source source;
    /* struct resource_node; at least one. Names are unique, and the same at each load of the same
     * configuration: running jobs are found again by node name, GPU vendor and index, and core
     * position. Each node has at least one rank. */
    GPtrArray *nodes;
    /* char *: sentences for the log, `status`, `resources` and `check`, such as that the inventory
     * disagrees with the ranks, that nothing is bound, or that memory is not enforced. */
    GPtrArray *warnings;
};

/* NULL with `err` set if a topology cannot be read. */
struct inventory *inventory_load(const struct config *config, struct error *err);
void inventory_free(struct inventory *inventory);

/* The same for a process that runs no jobs. Each unreadable topology, and each way in which the
 * inventory disagrees, becomes an error in `problems`, which starts empty. */
struct inventory *inventory_survey(const struct queue_config *queue, struct problems *problems);
/* Completes it with what only nvidia-smi tells. That blocks, so the daemon has it done otherwise.
 */
void inventory_ask_gpu_memory(struct inventory *inventory);

/* What `freshet resources --json` prints, and the daemon's answer to the request "resources". */
json_t *inventory_json(const struct inventory *inventory);

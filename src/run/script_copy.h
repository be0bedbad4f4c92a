/* The file that a job's saved script is run from. It is a real one, since node, Python and
 * `realpath $0` would take one in memory for a file in the root folder. */
#pragma once

#include "run/order.h"

struct script_copy {
    char folder[64]; /* empty if there is none */
    char path[80];
};

/* Does nothing for an order with no script. -1 with errno set on failure, which leaves no file. */
int script_copy_make(struct script_copy *copy, const struct order *order, uint64_t mark);
void script_copy_remove(const struct script_copy *copy);
/* For one that a killed watcher left. */
void script_copy_sweep(uint64_t mark);

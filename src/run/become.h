/* Turns the watcher's child into the job. */
#pragma once

#include "run/memory_limit.h"
#include "run/order.h"

enum { STATUS_SETUP_FAULT = 125 };

/* If the job cannot start, writes why to `complaints` and exits: with STATUS_SETUP_FAULT if the
 * machine is to blame, and otherwise with 126 or 127. `script` is the path of the copy of the
 * order's, or empty. */
_Noreturn void become_job(const struct order *order, char *script, const struct memory_limit *limit,
                          uint64_t mark, int complaints, int transcript);

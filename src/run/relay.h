/* Stands in for a watcher that lives on while its files have been replaced, as by a copy. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Passes messages on to the job's watcher, waits for it, and copies the end that it records.
 * Returns true only if the job certainly had no watcher. */
bool relay_finds_job_abandoned(const char *id, uint64_t mark);

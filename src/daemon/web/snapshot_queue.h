/* The queue's part of the page. */
#pragma once

#include "daemon/queue/queue_io.h"

/* To `queue`, as the status has it, adds the first `most_jobs` in line, what is free, and the names
 * of the jobs that hold GPUs, and bounds its devices. With `most_jobs` 0, it names no job or user.
 */
void snapshot_queue_for_page(json_t *queue, struct queue_io *queue_io, int most_jobs);
/* For the status's `queue`: leaves of each GPU's job only that it is `held`. */
void snapshot_queue_hide_jobs(json_t *queue);

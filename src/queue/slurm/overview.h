/* What the page shows of a queue on Slurm beyond its status: what could be had, and who has GPUs.
 */
#pragma once

#include "contract/last_read.h"
#include "queue/queue.h"

/* Adds to the queue's status, once Slurm has been read: how many of the CPUs and GPUs are `_free`
 * on nodes that are up, and `_launchable`; and the first of the `gpu_node_count` `gpu_nodes`. */
void slurm_backend_overview(const struct queue *queue, bool with_holders, json_t *status);
struct last_read slurm_backend_last_read(const struct queue *queue, struct moment now);

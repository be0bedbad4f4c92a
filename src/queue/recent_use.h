/* What each user's jobs have held of late, for `half_life`. */
#pragma once

#include "queue/core.h"
#include "sched/fair_order.h"

void recent_use_restore(struct queue *queue, const struct recent_use_row *row);
/* Counts a run that has ended. `memory_mib` is of all its nodes. */
void recent_use_add(struct queue *queue, const struct run_row *run, int64_t memory_mib);
/* What the user has held on average, with the past weighed by the half-life; as of the last step.
 */
struct fair_use recent_use_of(const struct queue *queue, uint32_t uid);

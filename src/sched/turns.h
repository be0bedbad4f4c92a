/* Lets a user put their jobs in any order at no cost to others. Each job brings a turn, its place
 * in the order of submission; but a user's first job has the earliest of their turns, the second
 * the next, and so on. Turns are kept in a GSequence. */
#pragma once

#include "sched/scheduler.h"

/* Negative if `a` is ahead of `b`, of two jobs of one user. */
int own_order_compare(const struct sched_job *a, const struct sched_job *b);
/* What of its priority counts against other users. */
int priority_over_all(const struct sched_job *job);

GSequence *turns_new(void);
void turns_add(GSequence *turns, int64_t turn);
/* For a job that leaves without using a turn. If another has used its own, the next one goes. */
void turns_give_up(GSequence *turns, int64_t own_turn);
int64_t turn_at(GSequenceIter *place);

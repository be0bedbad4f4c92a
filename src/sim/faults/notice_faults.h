/* Spot notices and maintenance in a seeded run, and what must hold of them. */
#pragma once

#include "sim/world/world.h"

/* Gives one of our instances a notice, or calls its maintenance off. */
void notice_happens(struct world *world);
/* Only the database tells a job that we stopped from one that its user did. */
void notice_continue_forgotten_jobs(struct world *world);

/* Whether the cloud is about to take the node's instance, for all that a read begun at `seen_ms`
 * could show. */
bool notice_is_near(const struct world *world, const struct model_node *node, int64_t seen_ms);
void notice_check_eviction(struct world *world, const struct flight *flight,
                           const struct model_job *job);
void notice_check_termination(struct world *world, const struct model_node *node);

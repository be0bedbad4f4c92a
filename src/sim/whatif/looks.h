/* Decides when the engine reads Slurm. The daemon does so every few seconds, in case something has
 * happened. In a replay that is known, so the engine is kept quiet, and is nudged when there is
 * news that it could act on: about as soon as the daemon would have seen it. */
#pragma once

#include "sim/world/world.h"

/* What a second of Slurm's work has left. */
struct slurm_news {
    bool requeued_job_changed;
    bool jobs_are_kept_out; /* some wait while nodes are out of service, or after a requeue */
};

struct looks;

/* With `always_polls` the engine is never quiet. */
struct looks *looks_new(struct world *world, bool always_polls);
void looks_free(struct looks *looks);
/* For what only a cloud's listing shows: the engine polls as usual until then. */
void looks_poll_until(struct looks *looks, int64_t until_ms);
void looks_note_change(struct looks *looks, const struct slurm_change *change);
void looks_note_registration(struct looks *looks, const struct model_node *node);
void looks_note_tick(struct looks *looks, struct slurm_news news);

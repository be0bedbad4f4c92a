/* A cloud's notice to an instance, and the watcher there that passes it on to Slurm. */
#pragma once

#include "sim/world/world.h"

/* The instance ends `lead_ms` from now. Only a spot notice replaces another. */
void model_notice_give(struct world *world, struct model_instance *instance, enum notice_kind kind,
                       int64_t lead_ms);
/* Calls its maintenance off, if it has any. */
void model_notice_withdraw(struct world *world, struct model_instance *instance);

/* Works out when each pool was out, from the launches that it granted and refused. */
#pragma once

#include <jansson.h>

#include "sim/trace/stockouts.h"

struct history_pools *history_pools_new(const struct config *config);
void history_pools_free(struct history_pools *pools);
/* Items of the daemon's answer. */
void history_pools_add_instance(struct history_pools *pools, const json_t *instance);
void history_pools_add_refusal(struct history_pools *pools, const json_t *refusal);
/* Adds the stockouts and reclaims, and notes (char *) on them. */
void history_pools_finish(struct history_pools *pools, struct stockouts *stockouts,
                          GPtrArray *notes);

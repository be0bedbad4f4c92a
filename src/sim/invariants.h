/* What must hold in every world. A check records a violation on the world's timeline. Each judges
 * by what is true in the models, not by what the engine believes. */
#pragma once

#include "sim/world.h"

/* What changes between a read of Slurm and a write cannot be seen. It is excused only if the write
 * lands this soon after the read began. */
#define BLIND_MS (3 * SECOND_MS)

/* Before a commit, and after it. */
void invariants_check_rows(struct world *world, const GPtrArray *rows);
void invariants_check_store(struct world *world, const GPtrArray *rows);
/* As a call leaves. */
void invariants_check_call(struct world *world, const struct call *call);
/* Just before each takes effect. */
void invariants_check_request(struct world *world, const struct flight *flight);
void invariants_check_change(struct world *world, const struct flight *flight, guint index);
/* Just after a cloud has made instances. */
void invariants_check_spending(struct world *world);
void invariants_check_registration(struct world *world, const struct model_node *node,
                                   const struct model_instance *instance);

bool invariants_is_ours(const struct world *world, const struct model_instance *instance);

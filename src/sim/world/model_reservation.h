/* The model Slurm's one reservation. It is made with NodeCnt, so it moves off nodes that go out of
 * service whenever enough others are free. No job runs in it. */
#pragma once

#include "sim/world/model_slurm.h"

/* Replaces the last one, and takes fewer nodes if too few are free. With 0 there is none. */
void model_reservation_make(struct model_slurm *slurm, int count, bool begun);
/* One second's work. */
void model_reservation_advance(struct model_slurm *slurm);
void model_reservation_read(const struct model_slurm *slurm, struct slurm_view *view);
/* Applies a change of a fence to its target number `index`. */
void model_fence_change(struct model_slurm *slurm, const struct slurm_change *change, guint index);

/* Plays the outages in the model cloud: refuses launches, and takes instances back. */
#pragma once

#include "sim/whatif/outage.h"
#include "sim/world/world.h"

struct supply;

/* `outages` (struct outage, or NULL) is borrowed. `offset_ms` turns their times into the
 * timeline's. `reclaiming` is told until when instances are being taken back. */
struct supply *supply_new(struct world *world, const GArray *outages, int64_t offset_ms,
                          void (*reclaiming)(struct world *world, int64_t until_ms));
void supply_free(struct supply *supply);
/* The last end of an outage that is not after `latest_ms`, or 0. */
int64_t supply_last_end_ms(const struct supply *supply, int64_t latest_ms);

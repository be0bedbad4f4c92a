/* What each instance of a replay cost: the engine's own row, split by `freshet cost`'s ledger. */
#pragma once

#include "capacity/ledger.h"
#include "sim/whatif/whatif.h"
#include "sim/world/world.h"

struct bills;

struct bills *bills_new(const struct world *world);
void bills_free(struct bills *bills);
void bills_note_rows(struct bills *bills, const GPtrArray *rows);
void bills_note_registration(struct bills *bills, const struct model_instance *instance);
void bills_note_node(struct bills *bills, const struct model_node *node);
/* Fills in the cost and the instances, by the wall clock from the start of `jobs` on. An instance
 * that is still up at `until_ms` is kept up whether jobs want it or not, and is paid for only until
 * the end of `jobs`. */
void bills_add_up(const struct bills *bills, struct period jobs, int64_t until_ms,
                  struct whatif_result *result);

/* Failed boots in the fault simulation: a mishap, and what must hold. The setups that fail or hang
 * and the consoles that are refused or hang are among the timeline's faults. */
#pragma once

#include "sim/faults/fault_state.h"

/* A user reports that some instance has failed to boot. */
void boot_faults_forge_report(struct run *run);

/* For the invariants of the same names. */
void boot_check_store(struct world *world, const GPtrArray *rows);
void boot_check_call(struct world *world, const struct call *call);
void boot_check_registration(struct world *world, const struct model_instance *instance);

/* A boot.setup that fails or hangs, the script's report of that, and instances' consoles. */
#pragma once

#include "engine/boot_failure.h"
#include "sim/world/world.h"

/* In every report and on every console, and for nobody but administrators. */
#define MODEL_BOOT_OUTPUT "mount.nfs: access denied"
#define MODEL_CONSOLE_HANG_MS (5 * MINUTE_MS)

/* The instance has been told its name for its setup. `ask_again` is called if that ends well. */
void model_boot_set_up(struct world *world, struct model_instance *instance, timer_fn *ask_again);
/* Someone at `address` says that the instance has failed to boot. */
enum report_answer model_boot_forge_report(struct world *world,
                                           const struct model_instance *instance,
                                           const char *address);
/* Answers CLOUD_CONSOLE. */
struct cloud_reply *model_boot_console(struct world *world, const struct cloud_request *request);

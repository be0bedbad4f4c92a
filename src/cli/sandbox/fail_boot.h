/* `freshet sandbox fail-boot`: the command, and the boot that it stages. */
#pragma once

#include "cli/command.h"

/* Returns the exit status. */
int fail_boot_switch(struct invocation *invocation);

/* For a local instance that has its name. If its boot is to fail, this reports that as the boot
 * script would, waits until the instance is told to end, and returns true. */
bool fail_boot_if_staged(const char *config_path, const char *id, const char *node);

/* freshet sandbox reclaim: the sandbox's cloud takes a node's instance back. */
#pragma once

#include "cli/command.h"

/* `notice` is the option's text, or NULL. Returns the exit status. */
int sandbox_reclaim(struct invocation *invocation, const char *notice);

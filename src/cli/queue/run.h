/* `freshet run`, for other commands too. */
#pragma once

#include "cli/command.h"

/* Does as `freshet run` with a whole "submit" request whose output is NO_OUTPUT_FILE. The
 * configuration must be loaded. Returns the exit status. */
int run_attached(struct invocation *invocation, json_t *request, bool wants_terminal);

/* --export: which variables a job or a step gets. */
#pragma once

#include "cli/slurm_path/tool.h"

/* Takes `own`, the caller's environment, and returns the new one. `list` is the option's value, or
 * NULL. With `from_login`, it starts from what the user's login shell sets up. */
char **export_apply(struct tool_call *call, char **own, const char *list, bool from_login);
/* Whether `list` passes all of the caller's variables on. */
bool export_is_all(const char *list);

/* Slurm's commands for the local queue, which are names of the `freshet` program. */
#pragma once

#include "cli/command.h"

struct slurm_tool;

extern const struct command slurm_path_command;

/* NULL if `name` is none of them. */
const struct slurm_tool *slurm_tool_find(const char *name);
/* `words` are its arguments. Returns the exit status. */
int slurm_tool_run(const struct slurm_tool *tool, char **words);

/* From srun's options to the tasks of a step, with their variables and files. */
#pragma once

#include "cli/slurm_path/tool.h"

/* Runs the call's command as a step of the job that this process is in. Returns as step_run(). */
int step_plan_run(struct tool_call *call);

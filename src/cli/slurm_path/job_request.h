/* From the options of sbatch or srun to a "submit" request. */
#pragma once

#include "cli/slurm_path/tool.h"

/* `usual_name` counts without --job-name. The request still lacks a script. NULL on failure. */
json_t *job_request_make(struct tool_call *call, const char *usual_name, char **arguments);
/* Fails unless --nodelist and --exclude allow every one of `nodes`, a list of objects with a
 * "name": the queue cannot choose among them. */
int job_request_check_hosts(struct tool_call *call, const json_t *nodes);

/* Runs the tasks of a step as children of this process. */
#pragma once

#include "cli/slurm_path/tool.h"

struct step_task {
    char **environment;
    int streams[3]; /* for its standard input, output and error */
};

struct step {
    const char *node;
    char **command;
    struct step_task *tasks;
    int count;
    bool copies_input; /* every task gets all that comes on this process's own */
    bool labels;       /* each line of output starts with its task's number */
    bool ends_on_failure;
    int64_t time_ms; /* 0 for no limit, as is the next */
    int64_t wait_ms; /* for the other tasks, once one has ended */
};

/* Returns the highest exit status, where a signal counts as 128 more than its number; or -1. No
 * process of the step is left by then. */
int step_run(struct tool_call *call, const struct step *step);

/* The options of `freshet submit`, in Freshet's spellings and sbatch's. */
#pragma once

#include "cli/command.h"

/* Parses the invocation's words, of which the first that is no option begins the command. Returns
 * an object with "wishes", "slurm", "conduct", "array", the dependencies and "wait" as far as they
 * were given, or NULL with the error set. */
json_t *submit_options_parse(struct invocation *invocation, char **texts);

/* What need not be UTF-8 is put in `texts` instead, for the caller to free. */
enum submit_text {
    SUBMIT_DIRECTORY,
    SUBMIT_OUTPUT,
    SUBMIT_NAME,
    SUBMIT_SCRIPT,
    SUBMIT_ERROR,
    SUBMIT_INPUT,
    SUBMIT_LINES,
    SUBMIT_TEXTS
};

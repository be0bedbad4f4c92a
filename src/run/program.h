/* The last step in becoming a job. */
#pragma once

#include "run/contract.h"

/* Runs argv[0] or, unless that is empty, the file `script` with the other arguments. Returns
 * only on failure: an errno, with the cause in words. */
int program_run(char **argv, char *script, char cause[static MAX_DETAIL_BYTES]);

/* A batch script's #SBATCH lines. */
#pragma once

#include "base/error.h"

#define MAX_SCRIPT_BYTES (4 << 20) /* as in Slurm */

/* Fails, and names the cause, where Slurm would not take the script. */
int directives_check_script(const GString *script, struct error *err);

struct directives {
    GPtrArray *words;  /* of all the lines that count; ends with NULL */
    int late_line;     /* the first #SBATCH that follows a command, or 0 */
    int indented_line; /* the first that is only a comment for the spaces before it, or 0 */
    int foreign_line;  /* the first #PBS or #BSUB, or 0 */
};

/* The caller releases `words`, even after a failure. */
int directives_read(const char *script, struct directives *found, struct error *err);

/* Looks at the file that a command names, for what would surprise its submitter. */
#pragma once

#include "base/error.h"

/* Remarks on #SBATCH lines. Changes the arguments so as to run a script in `directory` that is not
 * in PATH or not executable. Fails for a script that cannot work as it was saved. A file that is
 * not there is left alone, as it may be by the time that the job starts. */
int submit_program_prepare(char ***arguments, const char *directory, struct error *err);

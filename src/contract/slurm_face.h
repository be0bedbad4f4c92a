/* How a job of the local queue looks to programs that were written for Slurm. */
#pragma once

#include "contract/job_name.h"

#define FACE_CLUSTER "freshet"
#define FACE_PARTITION "local"
#define MAX_SBATCH_BYTES 16384 /* of a submission's `sbatch`, as is the next */
#define MAX_SBATCH_VALUES 32

/* SLURM_JOB_ID: 7 for f7. Each task of an array has a number of its own, as in Slurm. */
int64_t slurm_face_number(struct job_name name);
/* The reverse. */
struct job_name slurm_face_name(int64_t number);

/* These change an environment in the manner of g_environ_setenv(). */

/* Removes the variables that describe a job or a step. */
char **slurm_face_forget(char **environment);
/* Sets what is known only when the job starts. FRESHET_NODELIST and the GPUs' variables must be
 * there already. A job that sbatch did not submit only loses those of the job that submitted it. */
char **slurm_face_describe(char **environment, const struct submission_row *submission, int task,
                           int attempt, int64_t limit_ms, int64_t now_ms);

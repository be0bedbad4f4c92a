/* Where a job's output goes, and where its input comes from. A job of our sbatch has Slurm's
 * patterns, in which any text is allowed. */
#pragma once

#include "base/error.h"
#include "contract/rows.h"

#define DEFAULT_OUTPUT "freshet-%j.out"

/* Fails if the pattern is empty, or has a % that stands for nothing in `freshet submit`. */
int output_check(const char *pattern, struct error *err);
/* Checks each of its patterns. */
int output_check_submission(const struct submission_row *submission, struct error *err);

/* The absolute path that one of a checked submission's patterns gives for one of its jobs; NULL for
 * no pattern. The caller frees it. */
char *output_expand(const struct submission_row *submission, const char *pattern, int task);
/* That of its `output`. */
char *output_path(const struct submission_row *submission, int task);

/* Whether other jobs may write to that file too. */
bool output_pattern_is_shared(const struct submission_row *submission, const char *pattern);
bool output_is_shared(const struct submission_row *submission);

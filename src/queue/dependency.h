/* What a submission is to run after. An array counts as a whole: it succeeds if all its tasks do.
 */
#pragma once

#include "contract/job_name.h"

struct queue;

enum dependency_kind { AFTER_OK, AFTER_ANY, AFTER_NOT_OK, DEPENDENCY_KINDS };

struct dependency {
    struct job_name name;
    enum dependency_kind kind;
    bool awaited; /* the core's own */
};

enum dependency_state {
    DEPENDENCY_UNKNOWN, /* the queue no longer has the job's submission, or never had it */
    DEPENDENCY_OPEN,
    DEPENDENCY_MET,
    DEPENDENCY_IMPOSSIBLE,
};

/* As struct dependency. NULL with `err` set if one names no job. */
GArray *dependencies_parse(const struct submission_row *row, struct error *err);
/* From how many jobs of its name have yet to end, and how many ended without success. */
enum dependency_state dependency_judge(enum dependency_kind kind, int unfinished, int unsuccessful);
enum dependency_state dependency_state(const struct queue *queue, struct dependency dependency);

/* Why one is impossible, as the detail of the jobs that it cancels. The caller frees it. */
char *dependency_describe_impossible(struct dependency dependency);
/* Whether the job was cancelled since another did not succeed; if so, `cause` is set to that. */
bool dependency_cancelled_job(const struct task_row *job, struct job_name *cause);

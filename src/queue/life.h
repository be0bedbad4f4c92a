/* What the core's own files offer each other. A back end uses only core.h. */
#pragma once

#include "queue/core.h"
#include "queue/dependency.h"

/* queue.c. After changing jobs, call submission_admit_or_remove(), and at the very end
 * dependencies_cancel_impossible(). */

/* Takes it from the back end, and drops its `running` row. */
void job_withdraw(struct queue *queue, struct queued_job *job);
/* For a job that the back end does not have: it is pending, as its fields now say. */
void job_wait_again(struct queue *queue, struct queued_job *job);
/* Stores `row`, which is its `running` one with changes, together with what its fields now say. */
void job_amend(struct queue *queue, struct queued_job *job, struct task_row row);
/* Does nothing to one that has ended. */
void job_cancel(struct queue *queue, struct queued_job *job, const char *detail, struct moment now);
/* It frees a submission whose jobs have all ended. */
void submission_admit_or_remove(struct queue *queue, struct submission *submission);
/* Frees it, and stores nothing. */
void submission_drop(struct queue *queue, struct submission *submission);
int queue_check_room(const struct queue *queue, uint32_t uid, int more_jobs, struct error *err);

/* dependency.c */
void dependencies_init(struct queue *queue);
/* Has it wait for those of its dependencies that the queue knows not to be met. */
void dependencies_await(struct queue *queue, struct submission *submission);
void dependencies_note_end(struct queue *queue, const struct queued_job *job);
/* It may free any submission. */
void dependencies_cancel_impossible(struct queue *queue, struct moment now);
void dependencies_explain(const struct submission *submission, struct explanation *out);

/* job_events.c */
void job_events_start(struct queue *queue, const struct queued_job *job);
/* `row` is the end of the job, whose state is set. */
void job_events_end(struct queue *queue, const struct queued_job *job, const struct task_row *row);
void job_events_retry(struct queue *queue, const struct queued_job *job,
                      const struct task_row *row);

/* report.c: such as "has failed with exit code 3". The caller frees it. */
char *job_describe_state(const struct task_row *job);

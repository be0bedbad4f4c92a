/* What the core's own files offer each other. A back end uses only core.h. */
#pragma once

#include "queue/dependency.h"
#include "queue/work.h"

/* queue.c. After changing jobs, call submission_admit_or_remove(), and at the very end
 * dependencies_cancel_impossible(). */

/* NULL if the queue does not have it. */
struct submission *submission_find(const struct queue *queue, int64_t id);
/* Fills in a blank submission. Its jobs count as ended until they are given their states. */
void submission_init(struct queue *queue, struct submission *submission,
                     const struct submission_row *row);
/* Makes its next job, and returns that. The jobs after it must not be read. */
struct queued_job *submission_next_job(struct submission *submission);
/* From now on the queue has it. */
void submission_enter(struct queue *queue, struct submission *submission);
/* Stores nothing. */
void job_set_state(struct queue *queue, struct queued_job *job, enum job_state state);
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
/* Of unfinished jobs. */
int queue_count_of_user(const struct queue *queue, uint32_t uid);

/* admission.c */
void job_set_admitted(struct queued_job *job, bool admitted);
/* As queue_admit(), for work on very many submissions: all of it counts as effort. */
void submission_admit_in_work(struct queue *queue, struct submission *submission);
/* For a job that is pending again: the back end gets it now, or when its submission has room. */
void job_admit_again(struct queue *queue, struct queued_job *job);
/* Takes it from the back end if it has not started, to be admitted again. */
void job_withdraw_waiting(struct queue *queue, struct queued_job *job);

/* submit.c */
int queue_check_room(const struct queue *queue, uint32_t uid, int more_jobs, struct error *err);

/* reserve.c */
/* A blank submission with room for so many jobs. */
struct submission *submission_allocate(int count);
/* The same, from the memory that is ready for it if there is any. */
struct submission *reserve_take(struct queue *queue, int count);
/* Once in each step. Returns when it needs the next. */
int64_t reserve_step(struct queue *queue, struct moment now);

/* dependency.c */
void dependencies_init(struct queue *queue);
void dependencies_clear(struct queue *queue);
/* Has it wait for those of its dependencies that the queue knows not to be met. */
void dependencies_await(struct queue *queue, struct submission *submission);
void dependencies_note_end(struct queue *queue, const struct queued_job *job);
/* Has its waiting jobs cancelled by the next function. `why` is copied. */
void dependencies_note_impossible(struct queue *queue, struct submission *submission,
                                  const char *why);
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

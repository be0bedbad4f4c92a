/* The queue: every decision about its jobs, with no I/O and no clock.
 *
 * It is driven as the engine is: feed it, call queue_step(), commit the step's rows, and only then
 * perform its calls. It holds just the submissions that have a job left to end, and of those only
 * what decisions need; the rest, commands included, is read from the stored rows.
 * A reload is a restart: create a new queue, and restore it. */
#pragma once

#include "contract/queue_calls.h"
#include "queue/request.h"

#define JOB_MEMORY_MS (HOUR_MS * 24 * 8) /* how long the rows of ended jobs are kept */
#define MAX_JOBS_PER_USER 2000000        /* that have not ended */
#define ROWS_PER_STEP 2048 /* about so many at most, so that no commit keeps anyone waiting */
#define HOLD_EVENT "node-wait"

struct queue;
struct queue_backend;

/* All of it outlives the queue. */
struct queue_options {
    const struct queue_backend *backend; /* from local/backend.h or slurm/backend.h */
    const struct queue_config *config;
    const GPtrArray *nodes; /* struct resource_node */
    const char *boot;       /* stored with each intent to start */
    int64_t last_id;        /* of any submission so far */
    uint64_t seed;          /* on Slurm, which needs no nodes: random, for the jobs' marks */
    int64_t held_ms;        /* on Slurm: the time of the last HOLD_EVENT, or 0 */
    uint32_t uid;           /* on Slurm: the daemon's */
};

struct queue_step {
    GPtrArray *rows;  /* struct row * */
    GPtrArray *calls; /* struct job_call *, or on Slurm struct queue_call * */
    int64_t wake_mono_ms;
};

struct queue *queue_create(const struct queue_options *options, struct moment now);
void queue_destroy(struct queue *queue);
/* Frees some of its jobs, and returns whether any are left. It is then fit only to be destroyed. */
bool queue_destroy_part(struct queue *queue);
/* Before the first step: each unfinished submission's row in order, followed by its jobs' rows.
 * Later, the same for one that has ended, with the last row just before queue_rerun(). Steps, and
 * the rows of others, may then come in between. */
void queue_restore(struct queue *queue, const struct row *row);
/* After the last of those rows, so that the first pass sees the whole line: puts more of the jobs
 * of large arrays in line, and returns whether any are left. */
bool queue_admit_restored(struct queue *queue, struct moment now);
/* Whether it has some of the submission's rows, and lacks others. `missing` (optional) is then set.
 */
bool queue_is_restoring(const struct queue *queue, int64_t id, struct job_range *missing);
/* Forgets those that it has. It does nothing to another submission. */
void queue_abandon_restoring(struct queue *queue, int64_t id);
/* After that: fails if jobs are under way that another `run_on` started. */
int queue_check_restored(const struct queue *queue, struct error *err);

/* With `may_start` false it only records. The caller unrefs both arrays. */
struct queue_step queue_step(struct queue *queue, bool may_start, struct moment now);

/* Whether a submit, a control or what follows from one needs more steps. */
bool queue_is_busy(const struct queue *queue);

struct order {
    struct resource_request request;
    /* Set: uid, user, name, directory, output, after, and what is for Slurm. The queue fills in the
     * rest. */
    struct submission_row submission;
    struct command_row command;
    const char *array; /* or NULL */
    int priority;
    bool outranks; /* an administrator gave that priority */
    bool held;
    const char *failed_need; /* why one of its dependencies is impossible, or NULL */
};

enum reserving { RESERVING_BEGINS, RESERVING_GOES_ON, RESERVING_DONE };
/* Has the next steps make a large array's memory ready, so that its submit is quick. Take a step
 * when that begins, and ask again after each until it is done. `asker` is only compared. */
enum reserving queue_reserve(struct queue *queue, const struct order *order, const void *asker);
/* For an asker that will not submit after all. Returns whether it was its turn, and is now free. */
bool queue_end_turn(struct queue *queue, const void *asker);
/* The new submission's id, or -1. A dependency on a submission that it does not hold counts as met.
 */
int64_t queue_submit(struct queue *queue, const struct order *order, struct moment now,
                     struct error *err);
/* Whether it is a large array whose rows need more steps. Until then, a crash undoes the submit. */
bool queue_is_storing(const struct queue *queue, int64_t id);
/* Undoes the submit, if that is so. */
void queue_abandon_storing(struct queue *queue, int64_t id);
/* Cancels the submission's waiting jobs. `detail` says why one of its dependencies is impossible.
 */
void queue_cancel_for_need(struct queue *queue, int64_t id, const char *detail, struct moment now);
/* Whether that is under way, which for a large array takes several steps. */
bool queue_is_cancelling_for_need(const struct queue *queue, int64_t id);
/* Does nothing to a job that has ended. `detail` says why, and is a literal or NULL. */
void queue_cancel(struct queue *queue, struct job_name name, const char *detail, struct moment now);

/* No later submission gets this number or a lower one. */
void queue_skip_ids(struct queue *queue, int64_t last_id);

/* Whether any job of that name has yet to end; if so, `uid` (optional) is set to its owner. */
bool queue_holds(const struct queue *queue, struct job_name name, uint32_t *uid);
/* Whether it has the submission at all, which it can for a few steps after its last job's end. */
bool queue_has_submission(const struct queue *queue, int64_t id);
bool queue_has_pending(const struct queue *queue, struct job_name name);
/* Whether the job is meant to run, and has not been cancelled since. */
bool queue_wants_running(const struct queue *queue, struct job_name name);
/* The user's first unfinished submission, or 0. */
int64_t queue_oldest_of(const struct queue *queue, uint32_t uid);
/* It changes whenever a job that had ended waits again. */
int64_t queue_rerun_count(const struct queue *queue);
int64_t queue_last_id(const struct queue *queue);
int queue_count(const struct queue *queue, enum job_state pending_or_running);

/* Whether the back end is about to learn its nodes, which is worth waiting for. */
bool queue_is_opening(const struct queue *queue, struct moment now);

/* After a step: why the first pending job of that name waits, as `freshet why --json` prints it.
 * NULL if none is pending. */
json_t *queue_explain(struct queue *queue, struct job_name name, struct moment now);
/* Of an array, a task that runs; otherwise `name`. */
struct job_name queue_most_telling(const struct queue *queue, struct job_name name);
/* For a job that is stored as pending, while nothing can be committed. */
json_t *queue_explain_unrecorded(struct job_name name, const char *failure);
/* The explanation for a job that is not pending. */
json_t *queue_explain_row(const struct task_row *job);
/* The queue's part of `freshet status --json`. */
json_t *queue_status(const struct queue *queue);
/* Appends a sentence for each thing that keeps jobs from starting. */
void queue_warn(const struct queue *queue, struct moment now, json_t *warnings);
/* A stored allocation as `freshet jobs --json` prints it. */
json_t *queue_allocation_to_json(const char *allocation);

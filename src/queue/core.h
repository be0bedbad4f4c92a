/* The core's structs, which anyone under src/queue may read and only the top level writes, and the
 * functions through which a back end changes them. */
#pragma once

#include "contract/explanation.h"
#include "queue/queue.h"
#include "sched/sorted.h"

#define FEW_JOBS 64 /* what concerns no more is never put off */

struct queued_job {
    struct sched_job sched; /* its owner is the submission; lent to the back end */
    int task;
    enum job_state state;
    bool admitted;      /* nothing but resources holds it back, or it runs: the back end has it */
    enum job_hold held; /* this and the next five are as in its row */
    int losses;
    int attempts;
    int retried;
    int reruns;
    int64_t time_ms;
    const struct task_row *running; /* from the intent to start it, or to give it to Slurm */
};

struct submission {
    int64_t id;
    int64_t submitted_ms;
    const char *user;
    char *gpu_type;
    char *partition;
    char *features;
    char *job_name;
    char *account;
    char *unfit_reason; /* why no node can hold its jobs any more, or NULL */
    /* No GArray: older GLib holds on to the pages of their headers, which fragments the heap. */
    struct dependency *after;
    guint after_count;
    int awaited;
    int limit; /* of admitted jobs; 0 for none */
    int admitted;
    int next;  /* no job before this position is left to admit */
    int reach; /* no job from this position on is in line */
    int unfinished;
    int in_state[JOB_STATE_CANCELLED + 1];
    int retries;
    bool attached;
    bool start_told; /* by an event */

    /* While work on it takes several steps. */
    bool unstored;        /* its own row is stored last, after those of its jobs */
    bool admits_later;    /* the rest of the jobs that are due */
    bool withdraws_later; /* the rest of the jobs that it must not have in line */
    int pauses;           /* it admits nothing, and is not freed */
    char *impossible;     /* why its waiting jobs are being cancelled, or NULL */
    int passed;           /* how many jobs that has dealt with */
    int made;             /* how many jobs have been given their tasks */

    int count;
    struct queued_job jobs[]; /* by task */
};

struct reserve {
    struct submission *memory; /* or NULL */
    const void *owner;
    int count; /* of jobs */
    int ready;
};

struct queue {
    struct queue_options options;
    void *backend;               /* the state of options.backend */
    GHashTable *submissions;     /* by id */
    struct sorted *oldest_first; /* the same submissions */
    GHashTable *running;         /* a set of jobs */
    GHashTable *dependents;      /* by struct dependency: what waits for it */
    GHashTable *count_by_user;
    GStringChunk *users;
    GHashTable *recent_use; /* by uid: struct recent_use_row, which recent_use.c writes */
    int64_t stepped_ms;     /* by the wall clock */
    int counts[JOB_STATE_RUNNING + 1];
    GHashTable *restoring;   /* by id: submissions that lack some of their jobs' rows */
    GArray *impossibilities; /* the ids of dependents to cancel: long chains need no recursion */
    guint next_impossibility;
    bool cancels_impossible; /* there is work for that */
    int withdrawals;         /* pieces of work that no job may start during */
    int64_t unreviewed;      /* the id from which a review goes on, or 0 */
    GQueue work;             /* this and the next two are work.c's */
    int64_t looked_at;
    int64_t effort_limit;
    struct reserve reserve; /* reserve.c's */
    GArray *returned; /* struct job_name: back in the back end's line, where they may not stay */
    int64_t reruns;   /* so far */
    GPtrArray *rows;
    GPtrArray *calls;

    bool misplaced; /* a restored job was started under another `run_on` */
};

static inline struct submission *submission_of(const struct queued_job *job)
{
    return job->sched.owner;
}

static inline struct job_name name_of(const struct queued_job *job)
{
    return (struct job_name){submission_of(job)->id, job->task};
}

/* From 0 for the oldest; NULL past the last. */
struct submission *queue_submission_at(const struct queue *queue, int position);
/* Of the first submission whose id is not lower. */
int queue_position_of(const struct queue *queue, int64_t id);
/* The jobs of that name, and their number; 0 if the queue holds none. */
int queue_find(const struct queue *queue, struct job_name name, struct queued_job **first);

struct task_row queue_pending_row(const struct queued_job *job);
/* Stores a copy of `row` as the `running` row, and takes its state: a start counts as an attempt.
 * The text of the one before is freed. With NULL the job is plainly pending. */
void queue_job_record(struct queue *queue, struct queued_job *job, const struct task_row *row);
/* Counts a run that ended with its nodes, and returns how many there have been. */
int queue_job_count_loss(struct queued_job *job);
/* Ends a job that has a `running` row, or puts it back in line. It may free the submission. */
void queue_job_ended(struct queue *queue, struct queued_job *job, const struct job_end *end,
                     struct moment now);

/* Gives the back end those of its jobs that only resources hold back. Very many take several steps.
 */
void queue_admit(struct queue *queue, struct submission *submission);
/* For one that a dependency or the back end now blocks: takes back those that have not started.
 * Very many take several steps, in which no job starts. */
void queue_withdraw_waiting(struct queue *queue, struct submission *submission);
/* The back end may block other submissions than it did. Does one of those two for each. */
void queue_review_blocks(struct queue *queue);

/* These three add to the next step. The row is copied, and the call is taken. */
struct row *queue_add_row(struct queue *queue, enum row_kind kind, const void *fields);
void queue_add_event(struct queue *queue, struct moment now, const char *kind, bool warning,
                     const char *format, ...) G_GNUC_PRINTF(5, 6);
void queue_add_call(struct queue *queue, void *call);

struct prospect {
    int place;               /* in line, from 1; 0 if it has none, as is the next */
    int64_t start_ms;        /* by the wall clock */
    struct job_name blocker; /* a job that is in its way */
};

/* All that depends on where jobs run. `state` is what `create` returned. */
struct queue_backend {
    void *(*create)(struct queue *queue, struct moment now);
    void (*destroy)(void *state);
    GDestroyNotify call_free;

    /* Fails if the job of a new submission could never start. */
    int (*check)(void *state, const struct job_needs *needs, const struct submission_row *row,
                 struct error *err);
    /* The job is admitted. */
    void (*add)(void *state, struct queued_job *job);
    /* The same for a restored job with a `running` row, which `started` has said is its own. */
    void (*resume)(void *state, struct queued_job *job);
    bool (*started)(const struct task_row *running);
    /* A job with a `running` row is to be ended. */
    void (*cancel)(void *state, struct queued_job *job);
    /* Sends a signal to a job that runs: to all its processes, or only to the first. */
    void (*signal)(void *state, struct queued_job *job, int signal, bool leader_only);
    /* The job is no longer admitted. */
    void (*remove)(void *state, struct queued_job *job);
    /* Starts what it can, and returns when to step again. */
    int64_t (*step)(void *state, struct moment now);

    /* For an admitted job that is pending. */
    struct prospect (*explain)(void *state, struct queued_job *job, struct moment now,
                               struct explanation *out);
    /* The same cause and sentence, at less cost: `place` is its own in line, or 0. */
    void (*explain_at)(void *state, struct queued_job *job, int place, struct moment now,
                       struct explanation *out);
    /* An admitted, pending job's place in line, from 1; 0 if it has none. */
    int (*place)(void *state, const struct queued_job *job);
    /* Visits the jobs that have a place in line, from the first, while `visit` returns true. */
    void (*walk_line)(void *state, enum line_walk walk,
                      bool (*visit)(const struct sched_job *job, void *arg), void *arg);
    /* Adds the hardware, and who holds it, to the queue's status. */
    void (*report)(const void *state, json_t *status);
    void (*warn)(const void *state, struct moment now, json_t *warnings);

    /* The rest may be NULL. */

    /* Visits the pending jobs that have left the line, and have their nodes. */
    void (*walk_starting)(void *state, void (*visit)(const struct queued_job *job, void *arg),
                          void *arg);
    /* Gives a job that runs, and its needs, the limit that its row now has; 0 for none. */
    void (*retime)(void *state, struct queued_job *job, int64_t time_ms);
    /* The same to what srun has started in it. NULL where `signal` does that anyway. */
    void (*signal_steps)(void *state, struct queued_job *job, int signal);
    /* Before the request of a new submission is resolved: gives its tasks nodes and CPUs. */
    void (*spread)(void *state, struct resource_request *request, const struct submission_row *row);
    /* Sees each job's row as it is restored. */
    void (*restore)(void *state, const struct task_row *row);
    /* Fails if a restored submission no longer fits. */
    int (*recheck)(void *state, const struct submission *submission, struct error *err);
    /* Whether its jobs are not to be admitted; the back end calls queue_admit() when they are. */
    bool (*blocks)(const void *state, const struct submission *submission);
    /* False, with nothing said, unless that is why they wait. */
    bool (*explain_block)(const void *state, const struct submission *submission, struct moment now,
                          struct explanation *out);
    /* The submission is about to be freed. */
    void (*forget)(void *state, const struct submission *submission);
    /* What a job's GPUs on one node count as against its user, where that is not their number. */
    double (*gpus_charged)(const void *state, const struct node_needs *needs);
    bool (*is_opening)(const void *state, struct moment now);
};

/* On each of its nodes. A share counts as part of a GPU. */
static inline double gpus_charged_for(const struct queue *queue, const struct queued_job *job)
{
    const struct queue_backend *backend = queue->options.backend;
    const struct node_needs *needs = &job->sched.needs.each;
    return backend->gpus_charged ? backend->gpus_charged(queue->backend, needs) : needs->gpus;
}

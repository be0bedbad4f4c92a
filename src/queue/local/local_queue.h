/* The local back end's state, and what its files offer each other. A function that takes it as
 * `void *state` is an entry of struct queue_backend, and is described there. */
#pragma once

#include "queue/core.h"
#include "queue/local/looks.h"
#include "sched/gpu_state.h"

/* Starts that have failed through no fault of the jobs. */
struct fault {
    char *cause; /* NULL if there is none */
    int count;
    int64_t until_ms; /* monotonic: when to try again */
    int64_t latest_wall_ms;
    bool set_aside; /* its submission is, until then */
};

/* A wish for a look is met only by one that begins after it. */
enum look_wish { WISH_NONE, WISH_MADE, WISH_BEING_MET };

/* Its times are monotonic. */
struct looks {
    bool enabled;
    bool for_memory; /* the GPUs' memory is still to be told */
    enum look_wish wish;
    int64_t patient_until_ms;
    bool under_way;
    bool is_fresh; /* a wish was met since the last step */
    int64_t began_ms;
    int64_t ended_ms;
    int64_t interval_ms;
    int64_t retry_ms;
    char *problem; /* of the last one, or NULL */
    int jobs_on_gpus;
};

struct local_backend {
    struct queue *queue;
    struct scheduler *scheduler;
    int64_t epoch_ms; /* added to monotonic time, so that the scheduler's never jumps */
    bool changed;     /* the scheduler's jobs or GPUs have, since its last pass */
    int64_t wake_ms;  /* monotonic: when that wanted the next */

    struct looks looks;

    /* outsiders.c */
    GPtrArray *outsiders; /* struct gpu_process */
    GHashTable *left_ms;  /* by struct resource_gpu: when a job last ended on it, monotonic */

    /* drain.c */
    int64_t drained_ms; /* since when the machine is, by the wall clock; or 0 */
    GHashTable *drains; /* a set: the names of the settings of the GPUs that are */

    /* cards.c */
    GHashTable *barred;   /* a set of struct resource_gpu */
    GHashTable *withheld; /* a set of submissions */

    /* allocation.c */
    GHashTable *node_by_name; /* a position plus 1 */
    guint *next_rank;         /* for each node, among its ranks */

    /* promises.c */
    GPtrArray *old_promises;       /* json_t, from their restoring until the first pass */
    GHashTable *recorded_promises; /* by admitted job: the promise that its row has */

    /* blockers.c */
    struct fault fault;     /* that any job would meet */
    GHashTable *faults;     /* by submission: one of its own */
    GHashTable *unknown;    /* a set of names: running jobs whose GPUs are not on record */
    int64_t next_return_ms; /* of one that is set aside; 0 to bring back every submission now */
};

/* allocation.c */
/* Its position, or -1. `name` may be NULL. */
int allocation_node_named(const struct local_backend *backend, const char *name);
/* Takes again what its row says that it has. */
void allocation_adopt(struct local_backend *backend, struct queued_job *job);
/* For a job that starts: fills in the call, and returns the allocation to store. */
char *allocation_describe(struct local_backend *backend, const struct queued_job *job,
                          struct job_call *call);

/* promises.c: a restored row's promise is renewed before a pass, and changes are stored after. */
void promises_restore(void *state, const struct task_row *row);
void promises_renew(struct local_backend *backend, struct moment now);
void promises_record(struct local_backend *backend);

/* looks.c */
/* False while a look is waited for. `is_due` says whether a pass could start anything. */
bool looks_allow_pass(struct local_backend *backend, bool is_due, struct moment now);
/* Returns when to step again. */
int64_t looks_after_step(struct local_backend *backend, struct moment now);
void looks_note_start(struct local_backend *backend, const struct queued_job *job);
void looks_note_end(struct local_backend *backend, const struct queued_job *job);
bool looks_is_opening(const void *state, struct moment now);
/* Why it is not known who is on the GPUs, or NULL. */
const char *looks_trouble(const struct local_backend *backend, struct moment now);

/* outsiders.c */
/* Takes the processes of a look, and keeps the outsiders. */
void outsiders_sort_out(struct local_backend *backend, GPtrArray *processes);
void outsiders_note_end(struct local_backend *backend, const struct queued_job *job,
                        struct moment now);

/* drain.c */
bool drain_has(const struct local_backend *backend, const struct resource_gpu *gpu);

/* cards.c; the caller unrefs what the first two return */
/* Of a running job: struct resource_gpu. */
GPtrArray *cards_of_job(const struct local_backend *backend, const struct queued_job *job);
/* By struct resource_gpu: its running jobs (GPtrArray), the oldest first. */
GHashTable *cards_holders(const struct local_backend *backend);
/* After the outsiders or the drains may have changed. With `replan`, the scheduler is told even if
 * no bar has: the GPUs' memory is new, or its promises are overdue. */
void cards_apply_bars(struct local_backend *backend, bool replan, struct moment now);
/* If it cannot start without barred GPUs, it is noted, and admitted once it can. */
bool cards_withhold(const struct local_backend *backend, const struct submission *submission);
int cards_check_memory(const struct local_backend *backend, const struct job_needs *needs,
                       struct error *err);
/* Both are false, with nothing said, unless bars, shares or a look are why the job waits. */
bool cards_explain_block(const struct local_backend *backend, const struct submission *submission,
                         struct explanation *out);
bool cards_explain_wait(const struct local_backend *backend, const struct sched_job *job,
                        const struct outlook *outlook, struct explanation *out);

/* blockers.c */
void fault_free(struct fault *fault);
/* `end` is about to put the job back in line. */
void blockers_note_fault(struct local_backend *backend, struct queued_job *job,
                         const struct job_end *end, struct moment now);
/* The job, which is about to end, met no fault. */
void blockers_note_run(struct local_backend *backend, struct queued_job *job);
void blockers_add_unknown(struct local_backend *backend, const char *name);
void blockers_remove_unknown(struct local_backend *backend, const char *name);
/* Admits the submissions that have waited long enough. */
void blockers_bring_back(struct local_backend *backend, struct moment now);
bool blockers_block(const void *state, const struct submission *submission);
bool blockers_explain(const void *state, const struct submission *submission, struct moment now,
                      struct explanation *out);
void blockers_warn(const void *state, struct moment now, json_t *warnings);
void blockers_forget(void *state, const struct submission *submission);

/* report.c */
void local_explain_at(void *state, struct queued_job *job, int place, struct moment now,
                      struct explanation *out);
struct prospect local_explain(void *state, struct queued_job *job, struct moment now,
                              struct explanation *out);
void local_report(const void *state, json_t *status);

/* obstacles.c */
/* Adds them to the explanation, and returns the one that is next in the way, or an id of 0. */
struct job_name obstacles_say(struct local_backend *backend, const struct queued_job *job,
                              int64_t now_ms, struct explanation *out);

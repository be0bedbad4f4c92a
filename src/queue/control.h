/* What people do to jobs after submitting them. Each job is changed if it can be, whatever becomes
 * of the others. */
#pragma once

#include "queue/queue.h"
#include "queue/selection.h"

enum control_kind {
    CONTROL_CANCEL,
    CONTROL_SIGNAL,
    CONTROL_HOLD,
    CONTROL_RELEASE,
    CONTROL_UPDATE,
    CONTROL_REQUEUE, /* ends a job that runs, which then waits again */
    CONTROL_RERUN,
};

struct control {
    enum control_kind kind;
    uint32_t uid; /* who asks */
    bool is_administrator;

    /* For an update, a requeue or a rerun. */
    bool sets_priority;
    int priority;
    int64_t time_ms; /* 0 to leave it, or TIME_UNLIMITED */
    bool hold;       /* not for an update */

    const char *detail; /* for a cancel by the owner: a literal, or NULL */

    int signal;
    bool leader_only;
    bool steps_only;

    /* Fails if a job that runs can be given no signal and no new limit. It may be NULL. */
    int (*check_steerable)(const void *arg, struct job_name name, struct error *err);
    const void *arg;
};

/* Some jobs, and a sentence about the first of them. */
struct job_remark {
    int count;
    char text[sizeof(struct error)];
};

struct control_outcome {
    int changed;
    struct job_remark passed;   /* their state left nothing to do */
    struct job_remark refused;  /* it could not be done */
    struct job_remark in_doubt; /* among the changed: it may not have the effect that was meant */
};

/* Counts `count` more jobs. The sentence is `name`, followed by the rest. */
void job_remark_add(struct job_remark *remark, struct job_name name, int count, const char *format,
                    ...) G_GNUC_PRINTF(4, 5);

/* Fails if it could be done to no job, as with a time above max_time. Call it before the others. */
int queue_check_control(const struct queue *queue, const struct control *control,
                        struct error *err);

/* A control that is carried out. One of many jobs takes several steps, and goes on if it is freed.
 */
struct change;
/* NULL until it is done. */
const struct control_outcome *change_outcome(const struct change *change);
/* Accepts NULL. The queue may be gone. */
void change_free(struct change *change);

/* For the selected jobs that have not ended, and any kind but a rerun. */
struct change *queue_control(struct queue *queue, const struct job_selection *selection,
                             const struct control *control, struct moment now);
/* Those of one submission's `tasks` (int, ascending) that have ended wait again; or none does, and
 * it returns NULL. The queue has the submission, or it has just been restored. `command` is stored
 * in place of the one before. Before the next step, call queue_renew_dependencies(). */
struct change *queue_rerun(struct queue *queue, const struct command_row *command,
                           const GArray *tasks, const struct control *control, struct moment now,
                           struct error *err);
/* Jobs that have not started wait for the reruns of what they are to run after. */
void queue_renew_dependencies(struct queue *queue);

/* Brings back jobs that have ended, from their stored rows. */
#pragma once

#include "daemon/request.h"
#include "queue/control.h"

struct rerun {
    struct request *request; /* while the stored rows agree with the queue */
    struct queue *queue;
    const struct job_selection *selection;
    const struct control *control;
    bool only_failed;
    const char *environment; /* the caller's, packed; or NULL */

    struct control_outcome *outcome;
    struct job_remark new_environment; /* jobs that got the caller's */
    struct job_remark left_cancelled;  /* submissions that were cancelled for their failure */
};

/* A failure of the store ends it, and what was done before that stands. */
int rerun_selected(struct rerun *rerun, struct error *err);

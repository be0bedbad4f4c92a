/* Brings back jobs that have ended, from their stored rows, a batch at a time. */
#pragma once

#include "daemon/request.h"
#include "queue/control.h"

/* What it borrows, and what it has to tell. */
struct rerun_order {
    struct request *request;
    const struct job_selection *selection;
    const struct control *control;
    bool only_failed;
    const char *environment; /* the caller's, packed; or NULL */

    struct control_outcome outcome;
    struct job_remark new_environment; /* jobs that got the caller's */
    struct job_remark left_cancelled;  /* submissions that were cancelled for their failure */
};

struct rerun;

struct rerun *rerun_new(struct rerun_order *order, struct error *err);
/* Accepts NULL. What was done stands. */
void rerun_free(struct rerun *rerun);
/* Does the next batch, while the stored rows agree with the queue. Returns 1 if there is more to do
 * after the driver's next turn, or 0, or -1. */
int rerun_proceed(struct rerun *rerun, struct queue *queue, struct error *err);

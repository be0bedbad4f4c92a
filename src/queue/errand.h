/* What control.c does to one job, for change.c, which goes through the jobs. */
#pragma once

#include "queue/control.h"
#include "queue/life.h"

#define KEEPS_LOW_PRIORITY "has a low priority from an administrator, so only one may change it"

struct errand {
    struct queue *queue;
    const struct control *control;
    struct control_outcome *outcome;
    struct moment now;
};

/* For a job that has not ended; for a rerun, one that has. True if it was changed. */
bool errand_change(const struct errand *errand, struct queued_job *job);
/* Whether the job could start with the limit that the control gives it, or else with its own. */
int errand_check_fit(struct queue *queue, const struct queued_job *job,
                     const struct control *control, struct error *err);
bool errand_undoes_low_priority(const struct queued_job *job, const struct control *control);

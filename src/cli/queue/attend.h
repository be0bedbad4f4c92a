/* Stays with a job of `freshet run` from its start to its end: see run/attachment.h. */
#pragma once

#include "base/error.h"
#include "run/attachment.h"
#include "run/contract.h"

struct attendance {
    int listener;
    bool wants_terminal; /* if this process has one */
    bool discards_output;

    /* What came of it. */
    bool attached;                  /* the job had the streams */
    int stopped_by;                 /* the signal for which this process had the job ended, or 0 */
    char end[2 * MAX_DETAIL_BYTES]; /* "HOW STATUS DETAIL"; empty if the watcher said nothing */
};

/* Returns once the watcher on `lifeline` has had its last word. */
int attend(struct attendance *attendance, int lifeline, struct error *err);

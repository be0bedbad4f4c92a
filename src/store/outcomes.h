/* How the queue's jobs ended, and which of those ends their owners have been told of. */
#pragma once

#include "store/jobs.h"

struct job_tally {
    int count;
    int unsuccessful;      /* ended, and not completed */
    struct job_name worst; /* one of those, and a cancelled one only if all are */
    bool worst_was_cancelled;
};

/* For the jobs of one name, however many they are: `count` stops at 2, and `unsuccessful` at 1. */
int store_tally_roughly(struct store *store, struct job_name name, struct job_tally *tally,
                        struct error *err);
/* Adds the jobs in the range, but for those that their owner had cancelled, or been told of, by
 * `since_ms`. It reads each of them. */
int store_add_to_tally(struct store *store, struct job_range range, int64_t uid, int64_t since_ms,
                       struct job_tally *tally, struct error *err);

/* The user's first submission up to `last` with a job that did not complete, and of which they do
 * not know: they neither cancelled it, nor was it marked as reported. 0 if there is none. */
int store_first_unreported(struct store *store, int64_t last, int64_t uid, int64_t *id,
                           struct error *err);
/* Marks the user's jobs in the range that did not complete. */
int store_mark_reported(struct store *store, struct job_range range, int64_t uid, int64_t now_ms,
                        struct error *err);

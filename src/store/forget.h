/* Deletes the rows of the queue's jobs that ended long ago, a part at a time. */
#pragma once

#include "store/store.h"

/* One walk through the database and then its journal. The last two fields start as zero. */
struct forgetting {
    int64_t before_ms;
    bool (*is_in_use)(int64_t id, void *arg); /* such a submission is left alone */
    void *arg;

    int64_t next_id;
    bool in_journal;
};

/* Deletes submissions whose last job ended before then, and the jobs of none, which a submit that
 * was cut short has left. The newest submission stays but for its command, so that no number is
 * used twice. Returns 1 if there is more to do, or 0, or -1. */
int store_forget_jobs(struct store *store, struct forgetting *forgetting, struct error *err);

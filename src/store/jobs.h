/* Reads the queue's rows. They are written like any others, by store_commit(). */
#pragma once

#include "contract/job_name.h"
#include "store/store.h"

#define ANY_USER INT64_C(-1)

struct job_tally {
    int count;
    int unsuccessful;      /* ended, and not completed */
    struct job_name worst; /* one of those, and a cancelled one only if all are */
};

int store_last_submission(struct store *store, int64_t *id, struct error *err);
/* Passes on, one at a time, the rows that queue_restore() needs. */
int store_load_queue(struct store *store, void (*each)(const struct row *row, void *arg), void *arg,
                     struct error *err);
/* The same for one submission, whether or not it has ended. */
int store_load_submission(struct store *store, const struct row *submission,
                          void (*each)(const struct row *row, void *arg), void *arg,
                          struct error *err);

/* Gets a ROW_SUBMISSION. It may read the store, and ends the walk by failing. */
typedef int (*submission_visitor)(const struct row *submission, void *arg, struct error *err);
/* Those with the numbers from `first` to `last`, in order. */
int store_visit_submissions(struct store *store, int64_t first, int64_t last,
                            submission_visitor visit, void *arg, struct error *err);
/* Those from `first` on that were to run after the success of others. */
int store_visit_dependents(struct store *store, int64_t first, submission_visitor visit, void *arg,
                           struct error *err);

/* A ROW_SUBMISSION or ROW_COMMAND; NULL with ERROR_NOT_FOUND if there is none. */
struct row *store_read_by_id(struct store *store, enum row_kind kind, int64_t id,
                             struct error *err);
/* The first `limit` ROW_TASK rows in the range, as struct row *. Moves its start past them. */
GPtrArray *store_read_tasks(struct store *store, struct job_range *range, int limit,
                            struct error *err);
int store_tally(struct store *store, struct job_range range, int64_t uid, struct job_tally *tally,
                struct error *err);
/* The same without the jobs that their owner had cancelled, or been told of, by `since_ms`. */
int store_tally_news(struct store *store, struct job_range range, int64_t uid, int64_t since_ms,
                     struct job_tally *tally, struct error *err);

/* The user's first submission in the range with a job that did not complete, and of which they do
 * not know: they neither cancelled it, nor was it marked as reported. 0 if there is none. */
int store_first_unreported(struct store *store, struct job_range range, int64_t uid, int64_t *id,
                           struct error *err);
/* Marks the user's jobs in the range that did not complete. */
int store_mark_reported(struct store *store, struct job_range range, int64_t uid, int64_t now_ms,
                        struct error *err);

/* Deletes the submissions whose last job ended before then. The newest stays but for its
 * command, so that no number is used twice. */
int store_forget_jobs(struct store *store, int64_t before_ms, struct error *err);
/* Empties the write-ahead log, where copies of deleted environments would linger. */
int store_scrub(struct store *store, struct error *err);

/* The engine's link to Slurm: the last view of it, and the change in flight. */
#pragma once

#include "engine/core.h"

struct slurm_link {
    OWNED_BY(slurm) struct {
        struct slurm_view *view; /* the last good one, or NULL */
        uint64_t reads;          /* begun so far */
        uint64_t good_read;      /* the number of the one that gave `view` */
        bool reading;
        bool want_read;
        bool hinted; /* someone who may be anyone has asked for one */
        bool just_read;
        int64_t read_sent_ms;
        int64_t read_done_ms;
        int64_t good_read_sent_ms;
        int64_t good_read_ms;
        int64_t fresh_until_ms; /* changes decided on `view` may be sent until then */
        int slow_reads;         /* in a row */
        int64_t quickest_slow_read_ms;
        struct retry read;
        char *error;             /* why the last read failed */
        int64_t expect_until_ms; /* read often until then: something is about to happen */
        bool watch_boots;

        GQueue changes;            /* struct slurm_change, decided on the last read */
        struct slurm_change *sent; /* targets and kind of the change in flight */
        struct retry change;
        struct retry addressing;
        struct retry fencing;
        struct retry describing;
        bool changed_since_read;
    };
};

#define EACH_JOB(job, view) \
    for (const struct slurm_job *job = (const struct slurm_job *)(void *)(view)->jobs->data, \
                                *job##_end = job ? job + (view)->jobs->len : NULL; \
         job != job##_end; job++)

/* read.c */
void slurm_link_create(struct engine *engine);
void slurm_link_destroy(struct engine *engine);
void slurm_request_read(struct engine *engine);
void slurm_expect_change(struct engine *engine, int64_t within_ms);
bool slurm_read_is_due(const struct engine *engine);
/* Whether one has been asked for, and nothing decided on the last is waiting or being sent. */
bool slurm_read_is_next(const struct engine *engine);
void slurm_read_if_due(struct engine *engine);
/* Whether the last read succeeded, and is recent. */
bool slurm_view_is_current(const struct engine *engine);
/* Whether it is so recent that what could disturb a job may be decided on it. */
bool slurm_view_is_fresh_or_request_read(struct engine *engine);
/* Whether a read of Slurm or a cloud that was sent then is taking unusually long. */
bool call_overdue(const struct engine *engine, int64_t sent_ms);

/* write.c */
/* Adds a target to the change of that kind and text. For an address, `text` is the address. */
void batch_add(struct batch *batch, enum slurm_change_kind kind, const char *target,
               const char *text, int64_t start_s);
void slurm_write_if_due(struct engine *engine);
struct slurm_change *slurm_change_new(enum slurm_change_kind kind, const char *text,
                                      int64_t start_s);
void slurm_change_free(struct slurm_change *change);

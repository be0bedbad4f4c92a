/* Which jobs a command such as `cancel` is for. */
#pragma once

#include "contract/job_name.h"

#define MAX_SELECTED_RANGES 250000
#define SELECT_STATE(state) (1u << (state))
#define SELECT_HELD SELECT_STATE(JOB_STATE_CANCELLED + 1)

/* It owns its arrays, and borrows its text. */
struct job_selection {
    GArray *ranges;   /* struct job_range: ascending and apart */
    GArray *named;    /* struct job_name: those that were named, and so must exist */
    const char *name; /* NULL for any, as is the next */
    const char *user; /* a name or a uid */
    int64_t uid;      /* only this user's jobs; negative for everyone's */
    unsigned states;  /* of SELECT_STATE() and SELECT_HELD; 0 for any */
};

/* Sets the ranges and the states, each from a list with commas: f7, f7_3, f3-f9, f[3-9,12],
 * f1_2-5 or f1_[1,8-20:4], and pending or held. An empty list or NULL stands for all. Clear the
 * selection even if this fails. */
int job_selection_parse(struct job_selection *selection, const char *jobs, const char *states,
                        struct error *err);
void job_selection_clear(struct job_selection *selection);
typedef struct job_selection job_selection_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(job_selection_t, job_selection_clear)

/* Apart from the ranges. */
bool job_selection_takes_submission(const struct job_selection *selection, int64_t uid,
                                    const char *user, const char *name);
bool job_selection_takes_state(const struct job_selection *selection, enum job_state state,
                               bool held);
/* The ranges that reach into one submission, and their number. */
guint job_selection_ranges_in(const struct job_selection *selection, int64_t id,
                              const struct job_range **first);

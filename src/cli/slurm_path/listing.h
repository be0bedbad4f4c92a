/* Asks the daemon for jobs by Slurm's ids. */
#pragma once

#include "cli/slurm_path/tool.h"

#define ANY_STATE ((1U << (JOB_STATE_CANCELLED + 1)) - 1)
#define UNFINISHED_STATES (1U << JOB_STATE_PENDING | 1U << JOB_STATE_RUNNING)

struct listed_job {
    const json_t *item; /* as the daemon sent it */
    struct job_name name;
    enum job_state state;
    const char *tasks; /* such as "1-5,8%2" if it stands for several; else NULL */
};

struct listing_query {
    json_t *filter;      /* keys of the "jobs" request, or NULL */
    const GArray *names; /* struct job_name; NULL or empty for all. Unknown ones are left out */
    bool folds;          /* the tasks of an array that wait come as one */
};

typedef void (*listing_visit_fn)(const struct listed_job *job, void *arg);

/* Visits the jobs in the order of their ids. Returns how many visits there were, or -1. */
int listing_visit(struct tool_call *call, const struct listing_query *query, listing_visit_fn visit,
                  void *arg);

/* 7, 7_3, or a task's own number. */
int listing_parse_id(const char *text, struct job_name *name, struct error *err);
/* Appends the struct job_name of a list such as "7,8_3,9_[1-4,6]". NULL has none. */
int listing_parse_ids(const char *list, GArray *names, struct error *err);
/* The ids of such a list, for g_strfreev(). */
char **listing_split_ids(const char *list);

/* From "PD,running" or "all": a bit for each enum job_state. */
int listing_parse_states(const char *list, unsigned *states, struct error *err);
/* A filter for those states, and for the options --name, --user and --me. */
json_t *listing_filter(struct tool_call *call, unsigned states);
/* Whether the job passes the options --partition, --account, --qos, --wckey and --nodelist. */
bool listing_admits(const struct tool_call *call, const struct listed_job *job);

/* Sends a request such as "hold" about `ids`, which ends with NULL, or about what its own filters
 * select if that is NULL. Prints each error, and returns the exit status. */
int listing_control(struct tool_call *call, json_t *request, char **ids, bool may_be_unknown);

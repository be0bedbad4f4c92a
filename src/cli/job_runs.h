/* Sorts the runs in a cost report into jobs. A requeued job keeps its number, but so does another
 * that Slurm gives the number again. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* For how long, times how many. */
struct held_time {
    int64_t gpu_ms;
    int64_t core_ms;
};

/* Of a job's share, as the daemon sends it. */
struct held_time held_time_of(const json_t *share);
void held_time_add(struct held_time *sum, struct held_time more);

struct job_run {
    const char *job; /* its number, as Slurm shows it */
    const char *name;
    const char *user;
    const char *account;
    int64_t start_s;
    int restarts; /* -1 if that was not recorded */
    int64_t micros;
    struct held_time held;
};

struct job_runs;

struct job_runs *job_runs_new(void);
/* Accepts NULL. */
void job_runs_free(struct job_runs *runs);
/* One run's share of one instance, as the daemon sends it. */
void job_runs_add(struct job_runs *runs, const json_t *share);
/* For each job its first run (struct job_run), with the cost of all. The caller unrefs the array,
 * whose texts last as long as `runs`. */
GArray *job_runs_total(struct job_runs *runs);

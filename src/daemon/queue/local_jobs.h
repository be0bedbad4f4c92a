/* Performs the queue's calls on this machine. It lasts through reloads, as its jobs do. */
#pragma once

#include "engine/queue/queue.h"
#include "machine/runner.h"
#include "store/store.h"

struct local_jobs;

/* Called from the event loop, or from inside local_jobs_perform(). */
typedef void (*job_ended_fn)(struct job_name name, const struct job_end *end, void *arg);

/* `store` and `spawner`, which may be NULL, outlive it. */
struct local_jobs *local_jobs_create(struct event_base *events, const char *state_dir,
                                     struct store *store, struct spawner *spawner,
                                     job_ended_fn ended, void *arg, struct error *err);
/* Leaves the jobs running. */
void local_jobs_destroy(struct local_jobs *jobs);

const char *local_jobs_boot(const struct local_jobs *jobs);
/* `calls` (struct job_call *) are those of a step of `queue` that is committed. */
void local_jobs_perform(struct local_jobs *jobs, const struct queue *queue, const GPtrArray *calls);

/* For whatever is run for a submitter. Fails if it could not have their identity. */
int submitter_check(bool has_spawner, const struct submission_row *submission, struct error *err);
/* gid_t; the caller unrefs it. */
GArray *submitter_groups(const struct command_row *command);

/* Takes a waiting job out of the line once its `freshet run` has gone. A job that has started is
 * its watcher's to end. */
#pragma once

#include <event2/event.h>

#include "queue/queue.h"
#include "store/store.h"

struct attached_jobs;

/* `fed` is called each time that it has changed the queue. */
struct attached_jobs *attached_jobs_new(struct event_base *events, struct store *store,
                                        void (*fed)(void *arg), void *arg);
/* Accepts NULL. */
void attached_jobs_free(struct attached_jobs *attached);

/* `queue` may be NULL. */
void attached_jobs_serve(struct attached_jobs *attached, struct queue *queue);
/* Safe to repeat, and before the submission is committed. */
void attached_jobs_add(struct attached_jobs *attached, int64_t id);

/* The token of the command's `freshet run`, for the caller to free. */
char *attached_jobs_token(const struct command_row *command);

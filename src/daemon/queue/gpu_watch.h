/* Looks at this machine's GPUs, in a child, when the local queue wants that. */
#pragma once

#include <event2/event.h>

#include "queue/queue.h"

struct gpu_watch;

/* NULL if no node has a GPU of this machine. All that is passed outlives it. It completes what is
 * known of the GPUs of `nodes`, and calls `fed` each time that the queue has got an answer. */
struct gpu_watch *gpu_watch_create(struct event_base *events, struct queue *queue,
                                   const GPtrArray *nodes, const char *state_dir,
                                   void (*fed)(void *arg), void *arg);
/* Both accept NULL. */
void gpu_watch_destroy(struct gpu_watch *watch);
/* After anything that may have changed when the queue wants a look. */
void gpu_watch_plan(struct gpu_watch *watch);

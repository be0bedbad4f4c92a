/* An administrator's order to start nothing new on this machine, or on some of its GPUs. */
#pragma once

#include "queue/queue.h"

#define DRAIN_SETTING "queue-drain" /* begins the names of the settings that store it */

/* After the jobs: `settings` (struct row *) are those. */
void drain_restore(struct queue *queue, const GPtrArray *settings, struct moment now);
/* `gpus` is such as "0,2-3" or "amd:1". With NULL it drains the machine, or ends every drain. If it
 * fails, nothing has changed. */
int drain_set(struct queue *queue, const char *gpus, bool drained, struct moment now,
              struct error *err);
/* {"drained": BOOLEAN, "drained_gpus": [{"index", "vendor"}], "running": COUNT}, where the count is
 * of the jobs that are still on what is drained. */
json_t *drain_to_json(const struct queue *queue);

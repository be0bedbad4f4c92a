/* The back end that hands jobs to Slurm; and what its driver tells it and asks it. */
#pragma once

#include "engine/engine.h"
#include "queue/queue.h"

extern const struct queue_backend queue_backend_slurm;

/* The engine outlives the queue's next call. */
void slurm_backend_use_engine(struct queue *queue, struct engine *engine);

/* Takes `survey`, which is NULL after a failure. */
void slurm_backend_surveyed(struct queue *queue, struct survey *survey, const struct error *err,
                            struct moment now);
/* Of a submit or an adopt. One that is not awaited is ignored. */
void slurm_backend_submitted(struct queue *queue, const char *mark, const struct receipt *receipt,
                             struct moment now);
/* Of a withdraw or a cancel. `err` is NULL on success. */
void slurm_backend_changed(struct queue *queue, const struct error *err, struct moment now);
/* Takes `records`, which has no nodes, and its sightings oldest first; perhaps none. `err` is NULL
 * if accounting answered. `records` is NULL if the controller did not. */
void slurm_backend_recalled(struct queue *queue, struct survey *records, const struct error *err,
                            struct moment now);
/* `indices` is an object with an array for each node's name; NULL if they could not be had. */
void slurm_backend_devices_read(struct queue *queue, uint32_t id, const json_t *indices);

/* As `freshet resources --json` prints it. NULL with `err` set if Slurm has not been read yet. */
json_t *slurm_backend_resources(const struct queue *queue, struct error *err);
/* `err` is NULL on success. */
void slurm_backend_signalled(struct queue *queue, const struct error *err, struct moment now);
/* `usages` (struct job_usage) is NULL if accounting did not answer. */
void slurm_backend_usage_read(struct queue *queue, const GArray *usages, struct moment now);

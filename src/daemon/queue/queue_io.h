/* The queue with what performs its calls, and the upkeep of its stored rows. It belongs
 * to one configuration, and a reload replaces it. */
#pragma once

#include <event2/event.h>

#include "engine/engine.h"
#include "machine/inventory.h"
#include "queue/queue.h"
#include "store/forget.h"
#include "store/jobs.h"

struct gpu_watch;
struct local_jobs;
struct slurm_jobs;

struct queue_io {
    const struct config *config;
    struct queue *queue;         /* NULL until queue_io_restore() */
    struct inventory *inventory; /* NULL on Slurm */

    struct store *store;
    struct local_jobs *local_jobs; /* one of the two is NULL */
    struct slurm_jobs *slurm_jobs;
    struct gpu_watch *gpu_watch; /* NULL unless it serves GPUs of this machine */
    bool serving;
    /* While the next queue is built from the stored rows, this one only answers questions. What it
     * is fed meanwhile, the next learns as it would after a crash. */
    bool frozen;
    enum { RESTORING_ROWS, RESTORING_LINE, RESTORING_DEPENDENTS } restoring;
    struct queue_cursor restored;
    GPtrArray *dependents; /* ROW_SUBMISSION: restored ones, each freed as it is checked */
    guint checked;
    GPtrArray *calls; /* of the step that is not yet performed, as is the next */
    bool deletes_command;
    int64_t unscrubbed_since_ms; /* 0 while the disk has no trace of a deleted command */
    struct event *scrub;
    struct event *prune;
    enum { PRUNING_RESTS, PRUNING_FORGETS, PRUNING_SHRINKS } pruning;
    struct forgetting forgetting;
    int most_jobs; /* since memory was last given back */
};

/* Finds the hardware. All that is passed outlives it. */
struct queue_io *queue_io_create(struct event_base *events, const struct config *config,
                                 struct store *store, struct local_jobs *local_jobs,
                                 struct slurm_jobs *slurm_jobs, struct error *err);
/* Creates the queue from the stored rows, a part in each call. Returns 1 if there is more to do. */
int queue_io_restore(struct queue_io *io, struct error *err);
/* It takes over, once the one before has ended. `engine` is NULL where there is no Slurm.
 * `fed` is called when the queue has learned who is on the GPUs. */
void queue_io_begin(struct queue_io *io, struct engine *engine, void (*fed)(void *arg), void *arg);
/* For the one that serves. It accepts NULL. */
void queue_io_freeze(struct queue_io *io, bool frozen);
/* After that it is fit only for queue_destroy_part(), and to be destroyed. It accepts NULL. */
void queue_io_end(struct queue_io *io);
void queue_io_destroy(struct queue_io *io);

/* Adds the queue's rows, and its time to wake, to `step`. */
void queue_io_step(struct queue_io *io, bool may_start, struct step *step);
/* Once those rows are committed. A repeat does nothing. */
void queue_io_perform(struct queue_io *io);
/* Leaves no copy on disk of an ended job's environment. It happens by itself within seconds. */
void queue_io_scrub(struct queue_io *io);

/* Has it look at who is on the GPUs. A report is worth putting off while that is awaited, and a
 * turn of the driver follows when it no longer is. */
void queue_io_look(struct queue_io *io);
bool queue_io_awaits_look(const struct queue_io *io);
/* Sets "queue" in what `freshet status --json` prints, and adds to its "warnings". */
void queue_io_report(const struct queue_io *io, json_t *status);

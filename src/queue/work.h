/* Work on more jobs than one step may take. It is done a part in each step, in turn with any other,
 * and each part leaves rows that are right by themselves. So a crash only cuts it short. */
#pragma once

#include "queue/core.h"

/* The first field of what work_new() makes. */
struct work {
    /* Does a part, for as long as work_has_room(). True once nothing is left. */
    bool (*proceed)(struct queue *queue, struct work *work, struct moment now);
    void (*clear)(struct work *work); /* may be NULL */
    bool resumed;                     /* this is not its first part */
    bool done;
};

/* A copy of the `size` bytes that begin with `work`, with one reference. */
void *work_new(const struct work *work, size_t size);
void *work_ref(struct work *work);
void work_unref(struct work *work);

/* Takes the reference. A small piece of work is done when this returns, whatever else there is. */
void work_begin(struct queue *queue, struct work *work, struct moment now);
/* The same, but it does nothing before the next step. */
void work_add(struct queue *queue, struct work *work);
/* Once in each step. */
void work_resume(struct queue *queue, struct moment now);
/* After a step, and before the first. */
void work_reset_effort(struct queue *queue);

/* Counts one more job that is looked at. False if this step has had enough. */
bool work_has_room(struct queue *queue);
/* Whether work that begins now would be done at once, if it stores so many rows. */
bool work_fits(const struct queue *queue, int rows);

/* How the local back end learns who is on this machine's GPUs. It says when to look, and its driver
 * asks the GPUs' drivers. */
#pragma once

#include "queue/queue.h"

/* It owns its parts. */
struct gpu_process {
    GPtrArray *gpus; /* struct resource_gpu: it is on one of these, as far as its driver tells */
    int pid;
    int64_t memory_mib; /* -1 if not known */
    char *program;      /* these two may be NULL */
    char *user;
    struct job_name job; /* from which it descends; or an id of 0 */
    bool visible;        /* false if it has ended, or is hidden from the daemon */
    bool contained;      /* a job may have had a container's daemon start it */
};

void gpu_process_free(struct gpu_process *process);

/* Call it before the first step, if there are GPUs to look at. With `for_memory`, the first look is
 * also to tell their memory, and the queue is opening until then. */
void looks_enable(struct queue *queue, bool for_memory, struct moment now);
/* When to begin one, by the monotonic clock, or NEVER_MS. Ask after each step. */
int64_t looks_next_ms(const struct queue *queue);
void looks_began(struct queue *queue, struct moment now);
/* Takes `processes` (struct gpu_process), which frees them. `problem` says why they may not be all,
 * or is NULL. `learned_memory` is set if the nodes' GPUs have got their memory. */
void looks_ended(struct queue *queue, GPtrArray *processes, const char *problem,
                 bool learned_memory, struct moment now);

/* For one who wants to know how things stand: has a look begin, which is worth waiting for while
 * looks_are_awaited(). A step follows when that changes. */
void looks_request(struct queue *queue, struct moment now);
bool looks_are_awaited(const struct queue *queue, struct moment now);
/* For one who does not wait: has a look begin if an outsider on record may be long gone. */
void looks_refresh(struct queue *queue, struct moment now);

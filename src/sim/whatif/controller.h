/* Paces the model Slurm: it has a second's work done only when there is any, and only for the nodes
 * and jobs that have some. So a replay takes time by its jobs, and not by its length. */
#pragma once

#include "sim/whatif/job_kinds.h"
#include "sim/whatif/looks.h"

struct controller_listener {
    /* The node may have begun or ceased to run jobs. */
    void (*node_changed)(void *owner, const struct model_node *node);
    /* The job that was submitted as `number` has ended, and is about to be freed. */
    void (*job_ended)(void *owner, guint number, const struct model_job *job);
    /* After each second in which Slurm had work. */
    void (*ticked)(void *owner, struct slurm_news news);
    void *owner;
};

struct controller;

struct controller *controller_new(struct model_slurm *slurm, const struct config *config,
                                  struct controller_listener listener);
void controller_free(struct controller *controller);
/* `kind` must have a line. */
void controller_submit(struct controller *controller, guint number, struct job_kind *kind,
                       const struct trace_job *job);
int64_t controller_requeues_of_those_left(const struct controller *controller);
/* When a job last ran, which is now if one does. */
int64_t controller_last_run_ms(const struct controller *controller);

/* The options that sbatch and srun share, and what they ask of one node. */
#pragma once

#include <stdint.h>

#include "cli/slurm_path/options.h"

extern const struct tool_option job_options[];

/* Puts the options of one source, such as the script, over those of weaker ones. */
int job_options_overlay(GHashTable *given, GHashTable *stronger, struct error *err);

/* 0 where nothing was said. */
struct job_shape {
    int tasks;
    int cpus_per_task;
    int cpus; /* in all */
    int gpus; /* in all; -1 if nothing was said */
    int gpus_per_task;
    char gpu_type[128];
    int64_t time_ms; /* or TIME_UNLIMITED */
};

/* `usual_tasks` may be 0, and counts where the options give no number of tasks. */
int job_shape_read(GHashTable *given, int usual_tasks, struct job_shape *shape, struct error *err);
/* A time limit, or TIME_UNLIMITED. As in Slurm, it is rounded up to minutes. */
int job_time_parse(const char *text, int64_t *time_ms, struct error *err);

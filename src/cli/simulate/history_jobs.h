/* Puts jobs together from the records of their runs on single instances. */
#pragma once

#include <jansson.h>

#include "capacity/ledger.h"
#include "config/config.h"
#include "sim/trace/trace.h"

struct history_jobs *history_jobs_new(const struct config *config);
void history_jobs_free(struct history_jobs *jobs);
/* An item of the daemon's answer. */
void history_jobs_add_instance(struct history_jobs *jobs, const json_t *instance);
/* Adds to the trace the jobs whose last run began within the period, and notes on them. */
void history_jobs_finish(struct history_jobs *jobs, struct period period, struct trace *trace);

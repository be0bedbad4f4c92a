/* Makes a replay's inputs from the daemon's records of instances, their jobs, and refusals. */
#pragma once

#include "cli/simulate/boot_times.h"
#include "sim/trace/stockouts.h"

/* What is filled in. The first two start empty. */
struct history {
    struct trace *trace;
    struct stockouts *stockouts;
    struct boot_times *boot_times;
};

/* Fails if no job has started since then. */
int history_ask(const struct config *config, int64_t since_ms, struct history history,
                struct trace_progress progress, struct error *err);

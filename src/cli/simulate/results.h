/* What `freshet simulate` prints and writes without --cloud. */
#pragma once

#include <stdio.h>

#include "sim/trace/replay.h"

struct results {
    const char *name; /* of the trace's file */
    const struct trace *trace;
    struct replay_machine machine;
    int depth;
    GPtrArray *replays; /* struct replay; at least one */
};

void results_print(const struct results *results);
void results_print_json(const struct results *results);
void results_write_jobs(const struct results *results, FILE *out);
void results_write_plot(const struct results *results, FILE *out);

/* What `freshet simulate --cloud` prints and writes. */
#pragma once

#include <stdio.h>

#include "cli/simulate/variants.h"
#include "cli/simulate/waits.h"
#include "sim/whatif/whatif.h"

struct what_if_row {
    struct whatif_result result; /* has its starts only for what_if_write_jobs() */
    struct run_waits waits;
};

struct what_if_results {
    const char *name; /* of the trace */
    const struct trace *trace;
    bool has_lines; /* the trace is a file */
    const struct variants *variants;
    struct what_if_row *rows; /* for each variant */
};

/* For each run in turn, from the first. */
void what_if_write_jobs(const struct what_if_results *results, int run, FILE *out);
/* Adds notes (char *) on what a comparison of the rows could hide. */
void what_if_note_runs(const struct what_if_results *results, GPtrArray *notes);
void what_if_print(const struct what_if_results *results);
void what_if_print_json(const struct what_if_results *results);
void what_if_write_plot(const struct what_if_results *results, FILE *out);

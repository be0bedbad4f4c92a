/* The files that --jobs-out and --plot name. */
#pragma once

#include <stdio.h>

#include "base/error.h"

enum { JOBS_OUT, PLOT, OUTPUTS };

struct output {
    char *path; /* NULL if it is not wanted */
    FILE *file;
};

/* A file that an output must not replace. */
struct input_file {
    const char *path; /* may be NULL, or "-" */
    const char *what; /* such as "the trace" */
};

/* Call it before the replays, so that a wrong path does not cost a long run. */
int outputs_open(struct output outputs[OUTPUTS], const struct input_file *inputs,
                 size_t input_count, struct error *err);
/* Fails if something was not written. */
int outputs_close(struct output outputs[OUTPUTS], struct error *err);
void outputs_clear(struct output outputs[OUTPUTS]);

/* How a watcher whose job was short gets another: see run/contract.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "run/contract.h"

/* The memory that /proc shows as this process's command line. */
struct title {
    char *start;
    size_t size;
};

struct next_job {
    int argc;
    char *argv[MAX_HANDED_BYTES / 2 + 1];
    char words[MAX_HANDED_BYTES];
    int order; /* the caller closes it */
};

struct title title_of(int argc, char **argv);
/* Lets go of the last job's files, and waits for the next job until `wait_ms` have passed or a
 * signal on `signals` says to stop. With true, the descriptors and the title are the new job's. */
bool next_job_await(struct next_job *job, struct title title, int signals, int64_t wait_ms);

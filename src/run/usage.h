/* What the processes below this one have used. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

struct usage {
    int64_t cpu_micros;
    int64_t max_rss_kib;
};

/* Raises the peak to what they hold together now. Returns how long to wait for the next sample. */
int64_t usage_sample(struct usage *usage, int64_t elapsed_ms);
/* Adds a reaped process's CPU time, and its peak, which no sample may have caught. */
void usage_add(struct usage *usage, const struct rusage *used);

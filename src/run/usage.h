/* What the processes below this one have used. */
#pragma once

#include <stdint.h>

struct usage {
    int64_t cpu_micros;
    int64_t max_rss_kib;
};

/* Raises the peak to what they hold together now. Returns how long to wait for the next sample. */
int64_t usage_sample(struct usage *usage, int64_t elapsed_ms);
/* Once all are reaped: adds their CPU time, and the peak of one that no sample caught. */
void usage_finish(struct usage *usage);

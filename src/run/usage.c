/* The kernel keeps the peak of each process, but not of their sum, so that is sampled. A sample
 * reads only the job's own processes, and only files that do not wait for one that hangs. */
#include "run/usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "run/family.h"
#include "run/tree.h"

#define SHORTEST_WAIT_MS 100
#define LONGEST_WAIT_MS 10000
#define SAMPLES_IN_ELAPSED_TIME 10

/* Libraries and shared memory are mostly the same pages in each process, so they count once. */
static int64_t resident_pages(void)
{
    struct family family;
    int64_t own_sum = 0, most_shared = 0;
    family_glance(&family);
    for (int i = 0; i < family.count; i++) {
        char path[64], text[256], *at;
        snprintf(path, sizeof path, "/proc/%d/statm", family.members[i]);
        if (!process_read(AT_FDCWD, path, text, sizeof text) || strtoll(text, &at, 10) == 0)
            continue;
        int64_t resident = strtoll(at, &at, 10), shared = strtoll(at, &at, 10);
        own_sum += resident - shared;
        most_shared = shared > most_shared ? shared : most_shared;
    }
    return own_sum + most_shared;
}

static void raise_peak(struct usage *usage, int64_t rss_kib)
{
    if (rss_kib > usage->max_rss_kib)
        usage->max_rss_kib = rss_kib;
}

int64_t usage_sample(struct usage *usage, int64_t elapsed_ms)
{
    if (elapsed_ms >= SHORTEST_WAIT_MS)
        raise_peak(usage, resident_pages() * (sysconf(_SC_PAGESIZE) / 1024));
    int64_t wait_ms = elapsed_ms / SAMPLES_IN_ELAPSED_TIME;
    return wait_ms < SHORTEST_WAIT_MS  ? SHORTEST_WAIT_MS
           : wait_ms > LONGEST_WAIT_MS ? LONGEST_WAIT_MS
                                       : wait_ms;
}

void usage_add(struct usage *usage, const struct rusage *used)
{
    usage->cpu_micros += (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * INT64_C(1000000) +
                         used->ru_utime.tv_usec + used->ru_stime.tv_usec;
    raise_peak(usage, used->ru_maxrss);
}

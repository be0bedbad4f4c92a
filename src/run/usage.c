/* The kernel keeps the peak of each process, but not of their sum, so that is sampled. A sample
 * reads only the job's own processes, and only files that do not wait for one that hangs. */
#include "run/usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "run/tree.h"

#define MAX_SAMPLED 4096
#define SHORTEST_WAIT_MS 100
#define LONGEST_WAIT_MS 10000
#define SAMPLES_IN_ELAPSED_TIME 10

struct family {
    pid_t members[MAX_SAMPLED];
    int count;
};

static void add_children(struct family *family, pid_t parent)
{
    char path[NAME_MAX + sizeof "/children"], text[4096];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    DIR *threads = opendir(path);
    if (!threads)
        return;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        snprintf(path, sizeof path, "%s/children", thread->d_name);
        if (*thread->d_name == '.' || !process_read(dirfd(threads), path, text, sizeof text))
            continue;
        for (char *at = text; family->count < MAX_SAMPLED;) {
            long child = strtol(at, &at, 10);
            if (child <= 0 || *at != ' ')
                break;
            family->members[family->count++] = (pid_t)child;
        }
    }
    closedir(threads);
}

/* Libraries and shared memory are mostly the same pages in each process, so they count once. */
static int64_t resident_pages(void)
{
    struct family family = {0};
    int64_t own_sum = 0, most_shared = 0;
    add_children(&family, getpid());
    for (int i = 0; i < family.count; i++) {
        char path[64], text[256], *at;
        add_children(&family, family.members[i]);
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

void usage_finish(struct usage *usage)
{
    struct rusage used;
    if (getrusage(RUSAGE_CHILDREN, &used) < 0)
        return;
    usage->cpu_micros = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * INT64_C(1000000) +
                        used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    raise_peak(usage, used.ru_maxrss);
}

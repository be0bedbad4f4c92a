#include "run/memory_limit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void memory_limit_locate(struct memory_limit *limit, const char *parent, uint64_t mark)
{
    limit->folder[0] = '\0';
    if (*parent)
        snprintf(limit->folder, sizeof limit->folder, "%s/job-%" PRIx64, parent, mark);
}

static FILE *open_setting(const struct memory_limit *limit, const char *name, const char *mode)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", limit->folder, name);
    return fopen(path, mode);
}

static int set(const struct memory_limit *limit, const char *name, int64_t value, const char *unit)
{
    FILE *file = open_setting(limit, name, "we");
    if (!file)
        return -1;
    fprintf(file, "%" PRId64 "%s\n", value, unit);
    return fclose(file) == 0 ? 0 : -1;
}

int memory_limit_enter(const struct memory_limit *limit, int64_t memory_mib)
{
    if (!limit->folder[0])
        return 0;
    if (mkdir(limit->folder, 0755) < 0 || set(limit, "memory.max", memory_mib, "M") < 0)
        return -1;
    /* Not every kernel has these two. */
    set(limit, "memory.swap.max", 0, "");
    set(limit, "memory.oom.group", 1, "");
    return set(limit, "cgroup.procs", getpid(), "");
}

bool memory_limit_has_killed(const struct memory_limit *limit)
{
    FILE *file = limit->folder[0] ? open_setting(limit, "memory.events", "re") : NULL;
    if (!file)
        return false;
    bool killed = false;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, "oom_kill ", strlen("oom_kill ")) == 0)
            killed = strcmp(line, "oom_kill 0\n") != 0;
    fclose(file);
    return killed;
}

void memory_limit_remove(const struct memory_limit *limit)
{
    if (limit->folder[0])
        rmdir(limit->folder);
}

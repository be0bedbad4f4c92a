/* The control group (version 2) that holds one job to its memory. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct memory_limit {
    char folder[PATH_MAX]; /* empty for no limit, and then each call here does nothing */
};

/* Only names the group. `parent` is empty where memory is not enforced. */
void memory_limit_locate(struct memory_limit *limit, const char *parent, uint64_t mark);
/* Makes the group and moves this process into it. -1 with errno set on failure. */
int memory_limit_enter(const struct memory_limit *limit, int64_t memory_mib);
bool memory_limit_has_killed(const struct memory_limit *limit);
void memory_limit_remove(const struct memory_limit *limit);

/* Finds the part of the cgroup v2 tree, if any, that was delegated to the daemon. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The folder in which groups with a memory limit can be made, or NULL. The caller frees it. It may
 * move this process into a group of its own, since one that has subgroups cannot hold processes. */
char *cgroup_claim(void);
/* Whether cgroup_claim() has succeeded or should. With `by_root`, root makes the jobs' groups. */
bool cgroup_limits_memory(bool by_root);
/* The lowest limit on this process's group and those above it, or INT64_MAX. */
int64_t cgroup_memory_ceiling_mib(void);

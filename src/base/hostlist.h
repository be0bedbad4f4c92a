/* Slurm's hostlists, such as gpu-[001-016],login. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define HOSTLIST_MAX_NAMES 1000000

/* The names in order, duplicates kept; the array owns them. NULL with `err` set if the list is
 * malformed or past the limit, which is found before anything large is allocated. */
GPtrArray *hostlist_expand(const char *list, struct error *err);
/* How many names come before the first problem, if any, without making them. */
uint64_t hostlist_count(const char *list);

/* A hostlist that expands to exactly `names` (char *), in that order. The caller frees it. */
char *hostlist_compress(const GPtrArray *names);

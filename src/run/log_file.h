/* Opens a file for a job's output, as the job's user. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* For appending. `kept_since_ms` is as in the order. -1 with errno set on failure. */
int log_file_open(const char *path, int64_t kept_since_ms, mode_t mode, bool makes_folders);

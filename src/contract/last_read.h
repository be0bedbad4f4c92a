/* How much is known of Slurm or of a cloud. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct last_read {
    int64_t wall_ms; /* of the last good one since the start or the reload; 0 if none */
    bool current;    /* none has failed or become overdue since */
};

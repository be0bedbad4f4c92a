/* A time when pools could launch nothing, or lost instances. */
#pragma once

#include <stdint.h>

enum outage_kind {
    OUTAGE_STOCKOUT, /* launches are refused for lack of capacity */
    OUTAGE_RECLAIM,  /* that too, and at its start the cloud takes running instances back */
};

struct outage {
    enum outage_kind kind;
    int64_t start_s; /* on the trace's clock */
    int64_t end_s;   /* not included; a reclaim of one instant has its start here */
    /* These choose the pools, by their names in the configuration. NULL matches any. */
    const char *nodeset;
    const char *pool;
    int count; /* the most instances that a reclaim takes; 0 for all */
};

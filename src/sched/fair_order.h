/* Which user goes first under `order: fair`, in the local scheduler and in the queue on Slurm. */
#pragma once

#include <stdint.h>

struct fair_amount {
    int64_t cores;
    int64_t gpus;
    int64_t memory_mib;
};

/* The same as an average over time. */
struct fair_use {
    double cores;
    double gpus;
    double memory_mib;
};

struct fair_user {
    struct fair_amount held;
    int64_t last_turn; /* higher for one who has had a job start more recently */
    struct fair_use recent;
};

/* Negative if `a` goes first, and 0 if that is left to the order of submission. */
int fair_order_compare(struct fair_user a, struct fair_user b, struct fair_amount total);

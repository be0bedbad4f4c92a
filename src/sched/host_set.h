/* A set of the scheduler's hosts, one bit for each. Private to src/sched. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define HOST_SET_BITS 64

static inline bool host_set_has(const uint64_t *set, size_t host)
{
    return set[host / HOST_SET_BITS] >> (host % HOST_SET_BITS) & 1;
}

static inline void host_set_put(uint64_t *set, size_t host, bool member)
{
    uint64_t bit = UINT64_C(1) << (host % HOST_SET_BITS);
    uint64_t *word = &set[host / HOST_SET_BITS];
    *word = member ? *word | bit : *word & ~bit;
}

static inline void host_set_fill(uint64_t *set, int host_count)
{
    int last = host_count / HOST_SET_BITS;
    for (int word = 0; word < last; word++)
        set[word] = UINT64_MAX;
    set[last] = (UINT64_C(1) << (host_count % HOST_SET_BITS)) - 1;
}

/* Of all hosts, or of none. Free it with g_free(). */
static inline uint64_t *host_set_new(int host_count, bool all)
{
    uint64_t *set = g_new0(uint64_t, host_count / HOST_SET_BITS + 1);
    if (all)
        host_set_fill(set, host_count);
    return set;
}

static inline int host_set_count(const uint64_t *set, int host_count)
{
    int count = 0;
    for (int word = 0; word <= host_count / HOST_SET_BITS; word++)
        count += set[word] ? __builtin_popcountll(set[word]) : 0;
    return count;
}

/* The first member from `from` on, or -1. */
static inline int host_set_next(const uint64_t *set, int host_count, int from)
{
    for (int word = from / HOST_SET_BITS; word <= host_count / HOST_SET_BITS; word++) {
        uint64_t bits = set[word];
        if (word == from / HOST_SET_BITS)
            bits &= UINT64_MAX << (from % HOST_SET_BITS);
        if (bits)
            return word * HOST_SET_BITS + __builtin_ctzll(bits);
    }
    return -1;
}

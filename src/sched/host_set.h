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

/* Of all hosts, or of none. Free it with g_free(). */
static inline uint64_t *host_set_new(int host_count, bool all)
{
    int last = host_count / HOST_SET_BITS;
    uint64_t *set = g_new(uint64_t, last + 1);
    for (int word = 0; word < last; word++)
        set[word] = all ? UINT64_MAX : 0;
    set[last] = all ? (UINT64_C(1) << (host_count % HOST_SET_BITS)) - 1 : 0;
    return set;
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

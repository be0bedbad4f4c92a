/* A pool's record of refusals, which sets how many instances it may be asked for now. */
#pragma once

#include <limits.h>

#include "base/cause.h"
#include "base/clock.h"
#include "config/config.h"

#define UNLIMITED INT_MAX

/* The numbers are stored. */
enum breaker_state {
    BREAKER_OK,
    BREAKER_LIMITED,     /* a large request was refused; smaller ones may go */
    BREAKER_UNAVAILABLE, /* nothing may go until the next try */
    BREAKER_PROBING,     /* one job may try */
    BREAKER_RECOVERING,  /* the allowance doubles with each success */
    BREAKER_HELD,        /* someone has to mend the credentials or the configuration */
};

/* All zeros is a pool that has never refused. A time of 0 is unset. */
struct breaker {
    enum breaker_state state;
    enum cause cause;
    int allowance; /* means nothing while the state is ok */
    int level;     /* how often the cooldown has doubled */
    int attempts;  /* refusals since `since_ms` */
    int refused;   /* the smallest size that was refused, less what was granted since */
    int64_t since_ms;
    int64_t refusing_since_ms; /* the first refusal since the last success */
    int64_t changed_ms;
    int64_t next_try_ms;
    int64_t probe_sent_ms;
};

/* As the JSON interface spells it. */
const char *breaker_state_name(enum breaker_state state);
int breaker_allowance(const struct breaker *breaker);
/* Whether one job may go whatever its size. */
bool breaker_admits_any_job(const struct breaker *breaker);
/* Whether it is sitting out a cooldown. */
bool breaker_waits(const struct breaker *breaker);

/* The pool has fewer than `size` instances to give. `jitter` is random, from -1 to 1. */
void breaker_refuse(struct breaker *breaker, const struct breaker_config *config, enum cause cause,
                    int size, double jitter, int64_t now_ms);
void breaker_launch_sent(struct breaker *breaker, int64_t now_ms);
/* `count` instances came, of the `full_size` that the nodeset could ever use. */
void breaker_succeed(struct breaker *breaker, int count, int full_size, int64_t now_ms);
/* Ends the wait now. */
void breaker_probe(struct breaker *breaker, int64_t now_ms);
/* Applies the timers, and returns when it has to be called again. */
int64_t breaker_advance(struct breaker *breaker, const struct breaker_config *config,
                        int64_t probe_timeout_ms, int64_t now_ms);

/* Splits what an instance cost between the parts of its life, and each part between the jobs that
 * caused it. No millionth is lost: the parts add up to the whole, and for every figure, so do
 * adjoining periods. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum life_part { LIFE_BOOTING, LIFE_RUNNING, LIFE_IDLE, LIFE_DISCARDED, LIFE_PARTS };

/* From `start_ms` up to, and not including, `end_ms`. */
struct period {
    int64_t start_ms;
    int64_t end_ms;
};

struct life {
    int64_t price_micros; /* an hour, since its past prices ended */
    struct period period;
    int64_t ready_ms; /* when its node came up; NEVER_MS while it boots; 0 if it never will */
    const char *past_prices; /* or NULL */
    bool for_job;            /* its node was powered up for a job */
};

/* Past prices are text, newest first: "AGE:PRICE AGE:PRICE", each an hourly price that held until
 * the instance was AGE ms old. NULL has none. The caller frees the longer list. */
char *past_prices_add(const char *past_prices, int64_t until_age_ms, int64_t price_micros);
/* The age at which the last of them ended, or 0. */
int64_t past_prices_end_ms(const char *past_prices);

/* One job's time on the instance. */
struct stay {
    struct period period;
    int share;       /* of the node; only the ratios between jobs count */
    int64_t idle_ms; /* for which the node stays up after it: 0 if kept up anyway, <0 if unknown */
    /* The result: its running time, and the booting and idle time that it caused. */
    int64_t part_micros[LIFE_PARTS];
};

/* Counts only what lies `within`. A stay that lasts only outside the life costs nothing.
 * `part_micros` is the whole of each part, with what the stays caused. */
void ledger_split(const struct life *life, struct period within, struct stay *stays, size_t count,
                  int64_t part_micros[LIFE_PARTS]);

/* As `freshet cost` spells it. */
const char *life_part_name(enum life_part part);

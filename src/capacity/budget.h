/* The arithmetic of the spending caps. Money is in millionths of the prices' currency. */
#pragma once

#include "capacity/breaker.h"

#define NO_CAP INT64_MAX

/* What an hourly price comes to over a time, rounded down. */
int64_t money_over(int64_t price_micros, int64_t duration_ms);

/* Whether launches have to be paid for out of a budget at all. */
bool budget_is_set(const struct budget_config *budget);
/* How much more an hour may be launched, or NO_CAP. */
int64_t budget_room(const struct budget_config *budget, int64_t committed_micros,
                    int64_t month_spent_micros);
bool budget_month_is_spent(const struct budget_config *budget, int64_t month_spent_micros);
/* How many instances that room pays for, or UNLIMITED. */
int budget_buys(int64_t room_micros, int64_t price_micros);

/* The calendar month in UTC that holds a moment. */
struct month {
    int64_t start_ms;
    int64_t end_ms;
};

struct month month_of(int64_t wall_ms);

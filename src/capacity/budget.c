#include "capacity/budget.h"

int64_t money_over(int64_t price_micros, int64_t duration_ms)
{
    if (price_micros <= 0 || duration_ms <= 0)
        return 0;
    int64_t product;
    if (!__builtin_mul_overflow(price_micros, duration_ms, &product))
        return product / HOUR_MS;
    __extension__ __int128 money = (__int128)price_micros * duration_ms / HOUR_MS;
    return money < NO_CAP ? (int64_t)money : NO_CAP;
}

bool budget_is_set(const struct budget_config *budget)
{
    return budget->per_hour_micros != PRICE_UNSET || budget->per_month_micros != PRICE_UNSET;
}

bool budget_month_is_spent(const struct budget_config *budget, int64_t month_spent_micros)
{
    return budget->per_month_micros != PRICE_UNSET &&
           month_spent_micros >= budget->per_month_micros;
}

int64_t budget_room(const struct budget_config *budget, int64_t committed_micros,
                    int64_t month_spent_micros)
{
    if (budget_month_is_spent(budget, month_spent_micros))
        return 0;
    return budget->per_hour_micros == PRICE_UNSET
               ? NO_CAP
               : MAX(0, budget->per_hour_micros - committed_micros);
}

int budget_buys(int64_t room_micros, int64_t price_micros)
{
    if (room_micros == NO_CAP || price_micros <= 0)
        return UNLIMITED;
    return (int)CLAMP(room_micros / price_micros, 0, UNLIMITED);
}

struct month month_of(int64_t wall_ms)
{
    g_autoptr(GDateTime) now = g_date_time_new_from_unix_utc(wall_ms / SECOND_MS);
    g_autoptr(GDateTime) start =
        g_date_time_new_utc(g_date_time_get_year(now), g_date_time_get_month(now), 1, 0, 0, 0);
    g_autoptr(GDateTime) end = g_date_time_add_months(start, 1);
    return (struct month){g_date_time_to_unix(start) * SECOND_MS,
                          g_date_time_to_unix(end) * SECOND_MS};
}

/* Each start and end is made one instant, so that the hour which autumn repeats ends nothing twice.
 * A time that spring skips becomes the moment of the change. */
#include "capacity/schedule.h"

#include "base/clock.h"

static int64_t instant_s(GTimeZone *zone, GDate day, int minute)
{
    g_date_add_days(&day, minute / MINUTES_A_DAY);
    g_autoptr(GDateTime) time =
        g_date_time_new(zone, g_date_get_year(&day), g_date_get_month(&day), g_date_get_day(&day),
                        minute % MINUTES_A_DAY / 60, minute % 60, 0);
    return time ? g_date_time_to_unix(time) : 0;
}

static bool hours_begun_on_cover(const struct warm_hours *hours, GTimeZone *zone, GDate day,
                                 int64_t time_s)
{
    int end = hours->to_minute + (hours->to_minute < hours->from_minute ? MINUTES_A_DAY : 0);
    return (hours->days & (1U << (g_date_get_weekday(&day) - G_DATE_MONDAY))) &&
           instant_s(zone, day, hours->from_minute) <= time_s && time_s < instant_s(zone, day, end);
}

int schedule_count(const GArray *hours, GTimeZone *zone, int64_t wall_ms)
{
    int64_t time_s = wall_ms / SECOND_MS;
    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(time_s);
    g_autoptr(GDateTime) local = utc ? g_date_time_to_timezone(utc, zone) : NULL;
    if (!local)
        return 0;
    GDate day;
    g_date_clear(&day, 1);
    g_date_set_dmy(&day, g_date_time_get_day_of_month(local), g_date_time_get_month(local),
                   g_date_time_get_year(local));
    int count = 0;
    /* Yesterday's hours may run past midnight. */
    for (int days_back = 0; days_back <= 1; days_back++, g_date_subtract_days(&day, 1)) {
        for (guint i = 0; i < hours->len; i++) {
            const struct warm_hours *each = &g_array_index(hours, struct warm_hours, i);
            if (each->count > count && hours_begun_on_cover(each, zone, day, time_s))
                count = each->count;
        }
    }
    return count;
}

#include "base/clock.h"

#include <glib.h>
#include <time.h>

struct moment clock_now(void)
{
    return (struct moment){g_get_real_time() / 1000, g_get_monotonic_time() / 1000};
}

struct timeval clock_timeval(int64_t duration_ms)
{
    return (struct timeval){duration_ms / SECOND_MS, duration_ms % SECOND_MS * 1000};
}

char *clock_rfc3339(int64_t wall_ms)
{
    time_t seconds = wall_ms / SECOND_MS;
    struct tm parts;
    char text[64] = "";
    if (gmtime_r(&seconds, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return g_strdup(text);
}

char *clock_time_of_day(int64_t wall_ms)
{
    time_t seconds = wall_ms / SECOND_MS;
    struct tm parts = {0};
    localtime_r(&seconds, &parts);
    return g_strdup_printf("%02d:%02d", parts.tm_hour, parts.tm_min);
}

char *clock_time_seen_from(int64_t wall_ms, int64_t now_ms)
{
    return ABS(wall_ms - now_ms) < 12 * HOUR_MS ? clock_time_of_day(wall_ms)
                                                : clock_day_and_time(wall_ms);
}

int64_t clock_parse_rfc3339(const char *text)
{
    g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    if (!time)
        return 0;
    return g_date_time_to_unix(time) * SECOND_MS + g_date_time_get_microsecond(time) / 1000;
}

char *clock_day_and_time(int64_t wall_ms)
{
    time_t seconds = wall_ms / SECOND_MS;
    struct tm parts = {0};
    localtime_r(&seconds, &parts);
    return g_strdup_printf("%d-%02d-%02d at %02d:%02d", parts.tm_year + 1900, parts.tm_mon + 1,
                           parts.tm_mday, parts.tm_hour, parts.tm_min);
}

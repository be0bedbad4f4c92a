#include "base/zoned_time.h"

#include <glib.h>
#include <time.h>

#include "base/clock.h"

/* Takes `time`. */
static char *with_zone(char *time, int64_t wall_ms)
{
    g_autofree char *taken = time;
    time_t seconds = wall_ms / SECOND_MS;
    struct tm parts = {0};
    const char *zone = localtime_r(&seconds, &parts) ? parts.tm_zone : "UTC";
    /* Many zones have only an offset, such as "+04", for a name. */
    return g_strconcat(taken, g_ascii_isalpha(*zone) ? " " : " UTC", zone, NULL);
}

char *zoned_day_and_time(int64_t wall_ms)
{
    return with_zone(clock_day_and_time(wall_ms), wall_ms);
}

char *zoned_time_seen_from(int64_t wall_ms, int64_t now_ms)
{
    return with_zone(clock_time_seen_from(wall_ms, now_ms), wall_ms);
}

#include "cli/when.h"

#include "base/clock.h"
#include "base/protocol.h"
#include "base/units.h"

char *when_describe(const json_t *object, const char *key)
{
    int64_t time_ms = clock_parse_rfc3339(protocol_get_text(object, key));
    if (!time_ms)
        return NULL;
    int64_t ahead_ms = time_ms - clock_now().wall_ms;
    int64_t unit_ms = ABS(ahead_ms) < 10 * MINUTE_MS ? SECOND_MS : MINUTE_MS;
    g_autofree char *time = clock_time_of_day(time_ms);
    g_autofree char *distance = units_format_duration(MAX(ABS(ahead_ms) / unit_ms, 1) * unit_ms);
    return g_strdup_printf(ahead_ms > 0 ? "%s (in %s)" : "%s (%s ago)", time, distance);
}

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
    g_autofree char *time = clock_time_seen_from(time_ms, time_ms - ahead_ms);
    g_autofree char *distance = units_format_duration(MAX(ABS(ahead_ms) / unit_ms, 1) * unit_ms);
    return g_strdup_printf(ahead_ms > 0 ? "%s (in %s)" : "%s (%s ago)", time, distance);
}

int when_parse(const char *option, const char *text, int64_t now_ms, int64_t *time_ms,
               struct error *err)
{
    static const char *const endings[] = {"", "Z", ":00Z", "T00:00:00Z", "-01T00:00:00Z"};
    int64_t ago_ms;
    if (units_parse_duration(text, &ago_ms, NULL) == 0) {
        *time_ms = now_ms - MIN(ago_ms, now_ms);
        return 0;
    }
    bool starts_with_month = g_regex_match_simple("^\\d{4}-\\d\\d(-|$)", text, G_REGEX_RAW, 0);
    for (size_t i = 0; starts_with_month && i < G_N_ELEMENTS(endings); i++) {
        g_autofree char *whole = g_strconcat(text, endings[i], NULL);
        g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, NULL);
        if (time) {
            *time_ms = g_date_time_to_unix(time) * SECOND_MS;
            return 0;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "--%s needs a time such as 2026-12-01, 2026-12-01T08:30 or 7d, not '%s'",
                     option, text);
}

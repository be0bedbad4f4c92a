/* Times are integer milliseconds. Only clock_now() reads a clock; pure code is handed a moment. */
#pragma once

#include <stdint.h>
#include <sys/time.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define NEVER_MS INT64_MAX

struct moment {
    int64_t wall_ms; /* since the Unix epoch; may jump */
    int64_t mono_ms; /* never jumps */
};

struct moment clock_now(void);
struct timeval clock_timeval(int64_t duration_ms);

/* "2026-12-25T10:43:00Z". The caller frees it. */
char *clock_rfc3339(int64_t wall_ms);
/* "10:43" in the local time zone, for sentences. The caller frees it. */
char *clock_time_of_day(int64_t wall_ms);
/* "2026-12-25 at 10:43", likewise. */
char *clock_day_and_time(int64_t wall_ms);
/* The first of those within half a day of now, and otherwise the second. */
char *clock_time_seen_from(int64_t wall_ms, int64_t now_ms);
/* Reads RFC 3339; returns 0 if the text is none. */
int64_t clock_parse_rfc3339(const char *text);

/* Times for freshetd's sentences. Those are read on login nodes, in browsers and in chat rooms, so
 * each time names its zone. The caller frees them. */
#pragma once

#include <stdint.h>

/* "2026-12-25 at 10:43 CET" */
char *zoned_day_and_time(int64_t wall_ms);
/* "10:43 CET" within half a day of now, and otherwise with its day. */
char *zoned_time_seen_from(int64_t wall_ms, int64_t now_ms);

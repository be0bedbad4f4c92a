#include "cloud/oci/pace.h"

#include <glib.h>

#include "base/clock.h"

#define FASTEST_PER_SECOND 20.0
#define SLOWEST_PER_SECOND 2.0
#define RECOVERY_PER_REPLY 0.1

struct oci_pace oci_pace_new(int64_t now_ms)
{
    return (struct oci_pace){FASTEST_PER_SECOND, FASTEST_PER_SECOND, now_ms, now_ms - SECOND_MS};
}

int64_t oci_pace_take(struct oci_pace *pace, int64_t now_ms)
{
    double earned = (double)(now_ms - pace->counted_ms) * pace->per_second / SECOND_MS;
    pace->saved = MIN(pace->saved + earned, pace->per_second);
    pace->counted_ms = now_ms;
    if (pace->saved < 1)
        return 1 + (int64_t)((1 - pace->saved) * SECOND_MS / pace->per_second);
    pace->saved--;
    return 0;
}

void oci_pace_throttled(struct oci_pace *pace, int64_t now_ms)
{
    pace->saved = 0;
    pace->counted_ms = now_ms;
    /* Requests that were in flight together are throttled together, and count once. */
    if (now_ms < pace->slowed_ms + SECOND_MS)
        return;
    pace->slowed_ms = now_ms;
    pace->per_second = MAX(pace->per_second / 2, SLOWEST_PER_SECOND);
}

void oci_pace_served(struct oci_pace *pace)
{
    pace->per_second = MIN(pace->per_second + RECOVERY_PER_REPLY, FASTEST_PER_SECOND);
}

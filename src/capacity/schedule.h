/* What a nodeset's `warm` hours ask for at a time. */
#pragma once

#include "config/config.h"

/* The most that any of `hours` (struct warm_hours) asks for then, or 0. */
int schedule_count(const GArray *hours, GTimeZone *zone, int64_t wall_ms);

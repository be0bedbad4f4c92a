/* A nodeset's `warm` hours, and the time zone that they are in. */
#pragma once

#include "config/fields.h"

field_reader read_warm;      /* into a GArray of struct warm_hours */
field_reader read_time_zone; /* into a GTimeZone * */

/* Once the nodeset has its nodes. */
void warm_check(struct reader *reader, const struct nodeset_config *nodeset);

/* An event as `freshet events --json` prints it. */
#pragma once

#include <jansson.h>

#include "contract/rows.h"

/* A copy with "(hidden)" for each id such as f7 or f7_3. */
char *without_queue_jobs(const char *text);
/* With `hide_jobs`, its summary names no job (PrivateData=jobs). */
json_t *event_to_json(const struct event_row *event, bool hide_jobs);

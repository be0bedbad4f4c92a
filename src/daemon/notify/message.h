/* What a receiver gets. */
#pragma once

#include "daemon/parts.h"

/* One line of JSON, cleaned as the page's events are. `number` is the event's, or 0. For a chat it
 * has `text`, and names no job that Slurm keeps private. The caller frees it. */
char *message_format(const struct daemon *daemon, const struct event_row *event, int64_t number,
                     bool for_chat);

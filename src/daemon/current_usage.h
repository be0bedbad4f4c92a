/* For the requests that report on jobs' runs, and so wait for the newest to be recorded. */
#pragma once

#include "daemon/request.h"

void current_usage_ask(const struct request *request, struct moment asked);
/* For a deferral's `turned`: whether the wait is over. `*stale` is then set if it was in vain. */
bool current_usage_is_settled(const struct request *request, struct moment asked,
                              const struct error *failure, bool *stale);

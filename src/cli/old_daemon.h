/* A daemon runs on after an upgrade. It passes over fields that it does not know, but refuses an
 * unknown request. So a request that says more than release 0.1.0's did goes by another name. */
#pragma once

#include "base/protocol.h"
#include "config/config.h"

/* What to send for `request`. The caller releases it. */
json_t *old_daemon_guard(const json_t *request);
/* If `err` is the refusal of an unknown request, makes it say what to do. */
void old_daemon_advise(const struct config *config, struct error *err);

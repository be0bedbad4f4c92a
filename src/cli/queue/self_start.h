/* Starts the caller's own freshetd in the background. */
#pragma once

#include "base/error.h"
#include "config/config.h"

#define DAEMON_LOG_FILE "freshetd.log"

/* Not where the daemon is an administrator's to run; nor in one of its own jobs, whose cores, GPUs
 * and end it would share. */
bool self_start_is_allowed(const struct config *config);
/* After a daemon has answered: nobody reloads one that started itself, so say if it is due. */
void self_start_warn_if_outdated(const struct config *config);
/* Returns once a daemon listens. Of many callers at once, one starts it and the others wait. */
int self_start(const struct config *config, struct error *err);

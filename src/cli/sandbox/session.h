/* What a sandbox's first process does: start the daemons, run the command, and reap. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Returns the command's exit status, 128 + a signal that came before it began, or -1. `greeting`,
 * if not NULL, is printed once the daemons answer. */
int session_run(char **command, const char *greeting, struct error *err);

/* From any process in the sandbox: has freshetd read its configuration again. */
int session_reload_daemon(struct error *err);

/* The namespaces that make a sandbox private: processes, mounts, network, host name, and users for
 * a caller who is not root. The kernel ends them all when the first process inside ends. */
#pragma once

#include <signal.h>

#include "base/error.h"

/* Returns 0 as process 1 of the sandbox, with an empty /run, only loopback, and the signals of
 * isolation_signals() blocked. The calling process stays outside, passes signals in, and exits with
 * that one's status; if it is killed, so is the sandbox. */
int isolation_enter(struct error *err);

/* Shows the file `source` in place of `target`, inside only. */
int isolation_replace_file(const char *target, const char *source, struct error *err);

/* SIGCHLD, and those that end a sandbox. */
sigset_t isolation_signals(void);
/* Passes on a signal, unless it is SIGCHLD or the terminal has sent it to `child` too. */
void isolation_forward(const siginfo_t *signal, pid_t child);
/* A wait status as a shell reports it. */
int isolation_exit_status(int wait_status);

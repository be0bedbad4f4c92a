/* The process behind a local instance: `freshet local-instance`, detached from the daemon.
 *
 * It is known by a FIFO that it holds open, never by a pid, which could be reused: it lives while
 * the FIFO has a reader; see base/local_switch.h. Its files are in `folder`. */
#pragma once

#include "base/error.h"
#include "config/config.h"

int local_process_start(const struct config *config, const char *folder, const char *id,
                        struct error *err);
/* The file that has its output. The caller frees it. */
char *local_process_log(const char *folder, const char *id);
/* 1 if it runs, 0 if it has ended, -1 if that cannot be told. */
int local_process_runs(const char *folder, const char *id, struct error *err);
/* Removes the files of one that has ended. */
void local_process_forget(const char *folder, const char *id);

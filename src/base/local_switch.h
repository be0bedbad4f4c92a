/* How the `local` provider and the sandbox reach a local instance: by a FIFO that it holds open.
 * A byte written there ends it, unless the byte is SWITCH_NOTICE. Its files are in `folder`. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define SWITCH_END '\n'
#define SWITCH_NOTICE 'n' /* it is to look up when it is reclaimed */

/* The caller frees these three. */
char *local_folder(const char *state_dir);
char *local_switch_path(const char *folder, const char *id);
char *local_reclaim_path(const char *folder, const char *id);

/* Does nothing to an instance that has ended. */
int local_switch_send(const char *folder, const char *id, char byte, struct error *err);
/* Gives it notice that it ends then, by the wall clock. A second notice is refused. */
int local_switch_reclaim(const char *folder, const char *id, int64_t end_ms, struct error *err);
/* When it is or was reclaimed, or 0. */
int64_t local_reclaim_ms(const char *folder, const char *id);

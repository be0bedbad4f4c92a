/* Which output files running jobs have, and have had of late, so that no job empties another's. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct shared_outputs;

struct shared_outputs *shared_outputs_new(void);
/* Accepts NULL. */
void shared_outputs_free(struct shared_outputs *outputs);

/* Notes that the run writes to `path`. `kept_since_ms` is the time of its submission, or KEEP_ALL.
 * Returns the same, or an earlier time for the sake of other jobs. */
int64_t shared_outputs_open(struct shared_outputs *outputs, const char *run, const char *path,
                            int64_t kept_since_ms);
/* Safe for a run that has opened nothing. */
void shared_outputs_close(struct shared_outputs *outputs, const char *run, int64_t now_ms);

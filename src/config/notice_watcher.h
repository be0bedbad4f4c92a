/* The shell script that watches for a cloud's notice on a node, and tells Slurm. */
#pragma once

#include "config/config.h"

/* Its body. What comes before must set $node, $id, $url, $memory to a file for the last notice,
 * and $ask_notice to a function that sets $notice to "", "spot:TIME" or "maintenance:TIME", or
 * fails and leaves it. */
extern const char notice_watcher_text[];

/* Adds to a boot script the lines that leave the watcher behind, if `cloud` gives notices; with
 * NULL, if any does. They belong just before the start of slurmd. */
void notice_watcher_add(GString *script, const struct config *config,
                        const struct cloud_config *cloud);

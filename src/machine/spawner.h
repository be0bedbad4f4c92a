/* The runner's side of the spawner, which runner.h starts and stops. */
#pragma once

#include "machine/runner.h"
#include "machine/watcher.h"

/* Hands the files over. If the spawner then refuses or fails, it says so in the record. */
int spawner_send(struct spawner *spawner, const struct watcher_request *request,
                 const struct watcher_files *files, struct error *err);

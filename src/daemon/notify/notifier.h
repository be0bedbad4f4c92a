/* The receivers of `notify`. They outlast a reload, so that it repeats no delivery. An observer has
 * none. */
#pragma once

#include "daemon/parts.h"

/* Reads the receivers' stored places. */
struct notifier *notifier_create(struct daemon *daemon, struct error *err);
/* Waits for no receiver. Accepts NULL. */
void notifier_destroy(struct notifier *notifier);

/* Takes up daemon->config. A receiver that is new gets only events from now on, and one that fails
 * is tried at once. */
void notifier_configure(struct notifier *notifier);
/* After each turn of the driver, with the reason if its commit failed. */
void notifier_turned(struct notifier *notifier, const struct error *failure);
/* Adds `receivers` to a status, and to its `warnings`. */
void notifier_report(const struct notifier *notifier, json_t *status);

/* Tells systemd how the daemon is doing, as sd_notify(3) describes. With no $NOTIFY_SOCKET, each of
 * these does nothing. */
#pragma once

#include <event2/event.h>

struct systemd;

/* Takes systemd's variables out of the environment, so that no child speaks in our name. */
struct systemd *systemd_create(void);
void systemd_destroy(struct systemd *systemd);

/* Once started, and after each reload. From then on the watchdog is fed by a timer of `events`, and
 * so only while that loop turns. */
void systemd_ready(struct systemd *systemd, struct event_base *events);
void systemd_reloading(struct systemd *systemd);
/* Before the event loop is freed. */
void systemd_stopping(struct systemd *systemd);

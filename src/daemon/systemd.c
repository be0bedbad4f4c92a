/* The protocol is one datagram for each message. libsystemd is not used for that, because Debian
 * cannot install its headers without upgrading the running systemd to match. */
#include "daemon/systemd.h"

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define SEND_TIMEOUT_MS (2 * SECOND_MS)
#define PINGS_PER_PERIOD 3

struct systemd {
    int fd; /* -1 if nobody listens */
    struct sockaddr_un address;
    socklen_t address_length;
    int64_t ping_interval_ms; /* 0 with no watchdog */
    struct event *ping;
    bool failing;
};

static void open_socket(struct systemd *systemd, const char *name)
{
    size_t length = strlen(name);
    if ((*name != '/' && *name != '@') || length >= sizeof systemd->address.sun_path) {
        log_warning("NOTIFY_SOCKET is not the name of a local socket, so systemd is told nothing");
        return;
    }
    systemd->address.sun_family = AF_UNIX;
    memcpy(systemd->address.sun_path, name, length);
    if (*name == '@')
        systemd->address.sun_path[0] = '\0';
    systemd->address_length = offsetof(struct sockaddr_un, sun_path) + length;
    systemd->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct timeval timeout = clock_timeval(SEND_TIMEOUT_MS);
    if (systemd->fd < 0)
        log_warning("cannot notify systemd: %s", g_strerror(errno));
    else
        setsockopt(systemd->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
}

/* 0 if it is unset or no number. */
static int64_t number_in(const char *variable)
{
    const char *text = g_getenv(variable);
    gint64 number = 0;
    return text && g_ascii_string_to_signed(text, 10, 1, G_MAXINT64, &number, NULL) ? number : 0;
}

struct systemd *systemd_create(void)
{
    struct systemd *systemd = g_new0(struct systemd, 1);
    systemd->fd = -1;
    const char *name = g_getenv("NOTIFY_SOCKET");
    if (name && *name)
        open_socket(systemd, name);
    int64_t period_us = number_in("WATCHDOG_USEC");
    if (period_us && (!g_getenv("WATCHDOG_PID") || number_in("WATCHDOG_PID") == getpid()))
        systemd->ping_interval_ms = MAX(period_us / 1000 / PINGS_PER_PERIOD, 1);
    g_unsetenv("NOTIFY_SOCKET");
    g_unsetenv("WATCHDOG_USEC");
    g_unsetenv("WATCHDOG_PID");
    return systemd;
}

void systemd_destroy(struct systemd *systemd)
{
    if (systemd && systemd->fd >= 0)
        close(systemd->fd);
    g_free(systemd);
}

static void tell(struct systemd *systemd, const char *message, int flags)
{
    if (systemd->fd < 0)
        return;
    bool failed = sendto(systemd->fd, message, strlen(message), flags,
                         (const struct sockaddr *)&systemd->address, systemd->address_length) < 0;
    if (failed && !systemd->failing)
        log_warning("cannot notify systemd: %s", g_strerror(errno));
    systemd->failing = failed;
}

static void on_ping(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    tell(arg, "WATCHDOG=1", MSG_DONTWAIT);
}

void systemd_ready(struct systemd *systemd, struct event_base *events)
{
    tell(systemd, "READY=1", 0);
    if (systemd->ping || !systemd->ping_interval_ms)
        return;
    struct timeval interval = clock_timeval(systemd->ping_interval_ms);
    systemd->ping = event_new(events, -1, EV_PERSIST, on_ping, systemd);
    event_add(systemd->ping, &interval);
}

void systemd_reloading(struct systemd *systemd)
{
    g_autofree char *message =
        g_strdup_printf("RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, g_get_monotonic_time());
    tell(systemd, message, 0);
}

void systemd_stopping(struct systemd *systemd)
{
    g_clear_pointer(&systemd->ping, event_free);
    tell(systemd, "STOPPING=1", 0);
}

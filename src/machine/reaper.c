#include "machine/reaper.h"

#include <glib.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "run/contract.h"

#define ROUND_MS 250
/* After the last end: long enough for a watcher to stop waiting for a job, and to exit. */
#define ROUNDS (4 * WATCHER_REUSE_MS / ROUND_MS)

struct reaper {
    GArray *watchers; /* pid_t */
    struct event *timer;
    int rounds_left;
};

static void on_round(evutil_socket_t file G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct reaper *reaper = arg;
    for (guint i = reaper->watchers->len; i-- > 0;) {
        if (waitpid(g_array_index(reaper->watchers, pid_t, i), NULL, WNOHANG) != 0)
            g_array_remove_index_fast(reaper->watchers, i);
    }
    if (--reaper->rounds_left == 0 || reaper->watchers->len == 0)
        evtimer_del(reaper->timer);
}

struct reaper *reaper_create(struct event_base *events)
{
    struct reaper *reaper = g_new(struct reaper, 1);
    *reaper = (struct reaper){g_array_new(FALSE, FALSE, sizeof(pid_t)),
                              event_new(events, -1, EV_PERSIST, on_round, reaper)};
    return reaper;
}

void reaper_destroy(struct reaper *reaper)
{
    g_array_unref(reaper->watchers);
    event_free(reaper->timer);
    g_free(reaper);
}

void reaper_add(struct reaper *reaper, pid_t watcher)
{
    g_array_append_val(reaper->watchers, watcher);
}

void reaper_note_end(struct reaper *reaper)
{
    struct timeval round = clock_timeval(ROUND_MS);
    reaper->rounds_left = ROUNDS;
    if (!evtimer_pending(reaper->timer, NULL))
        evtimer_add(reaper->timer, &round);
}

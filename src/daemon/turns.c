#include "daemon/turns.h"

#include <glib.h>

#include "base/clock.h"

#define LONG_TURN_MS 20
#define LONGEST_REST_MS SECOND_MS

struct turns {
    void (*serve)(void *item);
    struct event *next;
    GHashTable *lines; /* uid -> GQueue of items */
    int64_t began_ms;  /* of the last turn, which includes the commit that it led to; or 0 */
};

static void come_back(struct turns *turns, int64_t delay_ms)
{
    struct timeval delay = clock_timeval(delay_ms);
    evtimer_add(turns->next, &delay);
}

static gboolean serve_first(void *uid G_GNUC_UNUSED, void *line, void *arg)
{
    const struct turns *turns = arg;
    if (!g_queue_is_empty(line))
        turns->serve(g_queue_pop_head(line));
    return g_queue_is_empty(line);
}

static void on_next(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct turns *turns = arg;
    int64_t now_ms = clock_now().mono_ms;
    int64_t took_ms = turns->began_ms ? now_ms - turns->began_ms : 0;
    turns->began_ms = 0;
    if (took_ms > LONG_TURN_MS) {
        come_back(turns, MIN(took_ms / 2, LONGEST_REST_MS));
    } else if (g_hash_table_size(turns->lines) > 0) {
        turns->began_ms = now_ms;
        g_hash_table_foreach_remove(turns->lines, serve_first, turns);
        come_back(turns, 0);
    }
}

struct turns *turns_create(struct event_base *events, void (*serve)(void *item))
{
    struct turns *turns = g_new0(struct turns, 1);
    turns->serve = serve;
    turns->next = evtimer_new(events, on_next, turns);
    turns->lines = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free);
    return turns;
}

void turns_destroy(struct turns *turns)
{
    if (!turns)
        return;
    event_free(turns->next);
    g_hash_table_unref(turns->lines);
    g_free(turns);
}

void turns_join(struct turns *turns, uid_t uid, void *item)
{
    if (!g_hash_table_contains(turns->lines, GUINT_TO_POINTER(uid)))
        g_hash_table_insert(turns->lines, GUINT_TO_POINTER(uid), g_queue_new());
    g_queue_push_tail(g_hash_table_lookup(turns->lines, GUINT_TO_POINTER(uid)), item);
    if (!evtimer_pending(turns->next, NULL))
        come_back(turns, 0);
}

void turns_leave(struct turns *turns, uid_t uid, void *item)
{
    g_queue_remove(g_hash_table_lookup(turns->lines, GUINT_TO_POINTER(uid)), item);
}

/* The requests that list things, in the shape that `--json` prints. */
#include "base/each.h"
#include "daemon/event_json.h"
#include "daemon/handlers.h"
#include "daemon/instance_json.h"

#define EVENTS_PER_BATCH 256

int handle_instances(struct request *request, struct error *err G_GNUC_UNUSED)
{
    const struct engine *engine = daemon_engine(request->daemon);
    g_autoptr(GPtrArray) instances = engine ? engine_instances(engine) : g_ptr_array_new();
    EACH (const struct instance_row, instance, instances)
        request_send_item(request, instance_to_json(engine, instance));
    request_reply(request, NULL);
    return 0;
}

struct event_cursor {
    int64_t sent; /* the number of the last event */
    bool follow;
};

/* Whoever may not list the queue's jobs learns nothing of them here either. */
static void send_event(struct request *request, const struct event_row *event)
{
    bool only_own = request_sees_only_own_jobs(request);
    bool sees_queue =
        request->access == ACCESS_ADMIN || (request->daemon->config->queue.multi_user && !only_own);
    if (!event->job || sees_queue || event->uid == request->uid)
        request_send_item(request, event_to_json(event, only_own && !event->job));
}

static void send_events(struct request *request)
{
    struct event_cursor *cursor = request->state;
    struct store *store = request->daemon->store;
    if (cursor->sent >= store_last_event(store)) {
        if (!cursor->follow)
            request_reply(request, NULL);
        return;
    }
    struct error err;
    g_autoptr(GPtrArray) rows = store_read_events(store, &cursor->sent, EVENTS_PER_BATCH, &err);
    if (!rows) {
        request_fail(request, &err);
        return;
    }
    EACH (const struct row, row, rows)
        send_event(request, &row->as.event);
    if (rows->len == EVENTS_PER_BATCH)
        request_keep_going(request); /* all of them may have been hidden */
    else if (!cursor->follow)
        request_reply(request, NULL);
}

static void send_new_events(struct request *request, const struct error *failure G_GNUC_UNUSED)
{
    if (!request_is_backed_up(request))
        send_events(request);
}

int handle_events(struct request *request, struct error *err)
{
    json_int_t last = store_last_event(request->daemon->store);
    int follow = 0;
    if (json_unpack(request->body, "{s?I, s?b}", "last", &last, "follow", &follow) < 0 || last < 0)
        return error_set(err, ERROR_INVALID, "`last` must be a count, and `follow` a boolean");
    struct event_cursor *cursor = g_new0(struct event_cursor, 1);
    *cursor = (struct event_cursor){store_last_event(request->daemon->store) - last, follow};
    cursor->sent = MAX(cursor->sent, 0);
    request->state = cursor;
    request_defer(request, &(struct deferral){send_new_events, send_events, request_free_state});
    send_events(request);
    return 0;
}

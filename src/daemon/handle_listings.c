/* The requests that list things, in the shape that `--json` prints. */
#include "base/each.h"
#include "daemon/event_json.h"
#include "daemon/handlers.h"

#define EVENTS_PER_BATCH 256

static json_t *pack_instance(const struct engine *engine, const struct instance_row *instance)
{
    json_t *item = json_object();
    json_object_set_new(item, "id", protocol_text(instance->id));
    json_object_set_new(item, "node", protocol_text(instance->node));
    json_object_set_new(item, "nodeset", protocol_text(instance->nodeset));
    json_object_set_new(item, "pool", protocol_text(instance->pool));
    json_object_set_new(item, "cloud", protocol_text(instance->cloud));
    json_object_set_new(item, "type", protocol_text(instance->type));
    json_object_set_new(item, "price", protocol_money(instance->price_micros));
    json_object_set_new(item, "price_kind",
                        instance->price_micros == PRICE_UNSET
                            ? json_null()
                            : json_string(price_kind_name(instance->price_kind)));
    json_object_set_new(item, "zone", protocol_text(instance->zone));
    json_object_set_new(item, "state", protocol_text(instance_state_name(instance->state)));
    json_object_set_new(item, "address", protocol_text(instance->address));
    json_object_set_new(item, "launched",
                        protocol_time(engine_wall_ms(engine, instance->launched_ms)));
    return item;
}

int handle_instances(struct request *request, struct error *err G_GNUC_UNUSED)
{
    const struct engine *engine = daemon_engine(request->daemon);
    g_autoptr(GPtrArray) instances = engine ? engine_instances(engine) : g_ptr_array_new();
    EACH (const struct instance_row, instance, instances)
        request_send_item(request, pack_instance(engine, instance));
    request_reply(request, NULL);
    return 0;
}

struct event_cursor {
    int64_t sent; /* the number of the last event */
    bool follow;
};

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
        request_send_item(request,
                          event_to_json(&row->as.event, request_sees_only_own_jobs(request)));
    if (rows->len < EVENTS_PER_BATCH && !cursor->follow)
        request_reply(request, NULL);
}

static void send_new_events(struct request *request, const struct error *failure G_GNUC_UNUSED)
{
    if (!request_is_backed_up(request))
        send_events(request);
}

int handle_events(struct request *request, struct error *err)
{
    json_int_t last = STORE_EVENTS_KEPT;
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

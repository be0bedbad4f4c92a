#include "daemon/web/activity.h"

#include "base/protocol.h"
#include "daemon/event_json.h"

#define HOURS 24
#define EVENTS_PER_BATCH 256

enum outcome { LAUNCHED, REFUSED, BOOT_FAILED, LOST, NOTICED, OUTCOMES };
static const char *const event_kinds[OUTCOMES] = {"launched", "refused", "boot-failed",
                                                  "instance-lost", "notice"};

struct hour {
    int64_t number; /* since the epoch */
    json_int_t counts[OUTCOMES];
};

struct activity {
    struct store *store;
    int64_t read;         /* the number of the last event taken in */
    int64_t totals_after; /* likewise of the last that the totals leave out */
    struct hour hours[HOURS];
    GQueue recent;      /* struct row *, newest first */
    GHashTable *totals; /* "nodeset/pool" -> json_int_t[OUTCOMES] */
};

struct activity *activity_create(struct store *store)
{
    struct activity *activity = g_new0(struct activity, 1);
    activity->store = store;
    activity->totals_after = store_last_event(store);
    activity->totals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return activity;
}

void activity_destroy(struct activity *activity)
{
    if (!activity)
        return;
    g_queue_clear_full(&activity->recent, (GDestroyNotify)row_free);
    g_hash_table_unref(activity->totals);
    g_free(activity);
}

static void add_to_hour(struct activity *activity, const struct event_row *event,
                        enum outcome outcome)
{
    int64_t number = MAX(event->time_ms, 0) / HOUR_MS;
    struct hour *hour = &activity->hours[number % HOURS];
    if (hour->number != number)
        *hour = (struct hour){number};
    hour->counts[outcome] += event->count;
}

static char *pool_key(const char *nodeset, const char *pool)
{
    return g_strconcat(nodeset, "/", pool, NULL);
}

static void add_to_totals(struct activity *activity, const struct event_row *event,
                          enum outcome outcome)
{
    g_autofree char *key = pool_key(event->nodeset, event->pool);
    json_int_t *totals = g_hash_table_lookup(activity->totals, key);
    if (!totals) {
        totals = g_new0(json_int_t, OUTCOMES);
        g_hash_table_insert(activity->totals, g_steal_pointer(&key), totals);
    }
    totals[outcome] += event->count;
}

static void take(struct activity *activity, struct row *row, int64_t number)
{
    const struct event_row *event = &row->as.event;
    if (event->job) {
        row_free(row);
        return;
    }
    for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++) {
        if (g_strcmp0(event->kind, event_kinds[outcome]) != 0)
            continue;
        add_to_hour(activity, event, outcome);
        if (number > activity->totals_after && event->nodeset && event->pool)
            add_to_totals(activity, event, outcome);
    }
    g_queue_push_head(&activity->recent, row);
    if (activity->recent.length > RECENT_EVENTS)
        row_free(g_queue_pop_tail(&activity->recent));
}

int activity_update(struct activity *activity, struct error *err)
{
    while (activity->read < store_last_event(activity->store)) {
        int64_t last = activity->read;
        g_autoptr(GPtrArray) rows =
            store_read_events(activity->store, &last, EVENTS_PER_BATCH, err);
        if (!rows)
            return -1;
        gsize count = 0;
        g_autofree void **taken = g_ptr_array_steal(rows, &count);
        for (gsize i = 0; i < count; i++)
            take(activity, taken[i], last - (int64_t)(count - 1 - i));
        activity->read = count > 0 ? last : store_last_event(activity->store);
    }
    return 0;
}

json_t *activity_hours(const struct activity *activity, int64_t now_ms)
{
    json_t *hours = json_array();
    int64_t present = MAX(now_ms / HOUR_MS, HOURS);
    for (int64_t number = present - HOURS + 1; number <= present; number++) {
        struct hour hour = activity->hours[number % HOURS];
        if (hour.number != number)
            hour = (struct hour){number};
        json_array_append_new(
            hours, json_pack("{s:o, s:I, s:I}", "start", protocol_time(number * HOUR_MS),
                             "launched", hour.counts[LAUNCHED], "refused", hour.counts[REFUSED]));
    }
    return hours;
}

json_t *activity_recent(const struct activity *activity, bool hide_jobs)
{
    json_t *events = json_array();
    for (const GList *link = activity->recent.head; link; link = link->next) {
        const struct row *row = link->data;
        json_array_append_new(events, event_to_json(&row->as.event, hide_jobs));
    }
    return events;
}

json_t *activity_totals(const struct activity *activity, const char *nodeset, const char *pool)
{
    g_autofree char *key = pool_key(nodeset, pool);
    const json_int_t *totals = g_hash_table_lookup(activity->totals, key);
    json_t *result = json_object();
    for (enum outcome outcome = 0; outcome < OUTCOMES; outcome++)
        json_object_set_new(result, event_kinds[outcome],
                            json_integer(totals ? totals[outcome] : 0));
    return result;
}

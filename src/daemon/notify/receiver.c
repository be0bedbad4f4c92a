#include "daemon/notify/receiver.h"

#include "base/event_kind.h"
#include "base/log.h"
#include "base/protocol.h"
#include "base/text.h"
#include "daemon/notify/delivery.h"

#define EVENTS_PER_BATCH 256
#define FIRST_RETRY_MS SECOND_MS
#define LONGEST_RETRY_MS (5 * MINUTE_MS)
/* Past any of these the oldest message is dropped, so that it holds up no others for ever. */
#define MAX_WAITING 1000
#define MAX_AGE_MS (24 * HOUR_MS)
#define MAX_REJECTIONS 3
#define DROPS_SHOWN_MS (24 * HOUR_MS)

struct letter {
    struct row *row;
    int64_t number; /* 0 if it is not stored */
    int64_t place;  /* the receiver's, until this one is delivered */
    int rejections;
};

struct receiver {
    struct daemon *daemon;
    const struct receiver_config *config;
    char *setting;
    int64_t read;              /* the number of the last event that was looked at */
    int64_t saved;             /* the place, as it was last stored */
    GQueue waiting;            /* struct letter */
    struct delivery *delivery; /* of the first of those */
    struct event *reading;
    struct event *retry;
    int64_t retry_ms;
    char *problem; /* why the last attempt failed */
    int delivered;
    int dropped;
    int64_t dropped_ms; /* on the monotonic clock */
};

static void letter_free(void *data)
{
    struct letter *letter = data;
    row_free(letter->row);
    g_free(letter);
}

static bool wants(const struct receiver *receiver, const char *name)
{
    GPtrArray *kinds = receiver->config->kinds;
    const struct event_kind *kind = event_kind_find(name);
    return kind && (kinds->len ? g_ptr_array_find_with_equal_func(kinds, name, g_str_equal, NULL)
                               : kind->needs_person);
}

/* It goes with the next commit, and asks for none. */
static void save_place(struct receiver *receiver)
{
    const struct letter *first = g_queue_peek_head(&receiver->waiting);
    int64_t place = first ? first->place : receiver->read;
    if (place == receiver->saved)
        return;
    receiver->saved = place;
    driver_save(receiver->daemon->driver,
                row_new(ROW_SETTING, &(struct setting_row){receiver->setting, place}));
}

static bool has_dropped_lately(const struct receiver *receiver)
{
    return receiver->dropped > 0 && clock_now().mono_ms - receiver->dropped_ms < DROPS_SHOWN_MS;
}

static void drop(struct receiver *receiver, guint index, const char *why)
{
    if (!has_dropped_lately(receiver))
        log_warning("notify: dropping messages for %s: %s", receiver_name(receiver->config), why);
    letter_free(g_queue_pop_nth(&receiver->waiting, index));
    receiver->dropped++;
    receiver->dropped_ms = clock_now().mono_ms;
}

static void drop_hopeless(struct receiver *receiver)
{
    int64_t oldest_ms = clock_now().wall_ms - MAX_AGE_MS;
    for (const struct letter *first; (first = g_queue_peek_head(&receiver->waiting));) {
        if (first->rejections >= MAX_REJECTIONS)
            drop(receiver, 0, "it keeps rejecting one");
        else if (first->row->as.event.time_ms < oldest_ms)
            drop(receiver, 0, "they are over a day old");
        else
            break;
    }
}

static void note_problem(struct receiver *receiver, const char *problem, const char *said)
{
    const char *name = receiver_name(receiver->config);
    if (problem && g_strcmp0(problem, receiver->problem) != 0)
        log_warning("notify: cannot tell %s: %s%s%s", name, problem, *said ? ": " : "", said);
    else if (!problem && receiver->problem)
        log_info("notify: %s can be told again", name);
    text_replace(&receiver->problem, problem);
}

static void on_delivered(enum delivery_end end, const char *problem, const char *said, void *arg)
{
    struct receiver *receiver = arg;
    receiver->delivery = NULL;
    note_problem(receiver, problem, said);
    if (end == DELIVERY_DONE) {
        letter_free(g_queue_pop_head(&receiver->waiting));
        receiver->delivered++;
        receiver->retry_ms = 0;
        driver_wake(receiver->daemon->driver);
    } else {
        struct letter *first = g_queue_peek_head(&receiver->waiting);
        first->rejections += end == DELIVERY_REJECTED;
        drop_hopeless(receiver);
        receiver->retry_ms = CLAMP(2 * receiver->retry_ms, FIRST_RETRY_MS, LONGEST_RETRY_MS);
        struct timeval delay = clock_timeval(receiver->retry_ms);
        evtimer_add(receiver->retry, &delay);
    }
    save_place(receiver);
    /* After the commit, so that a crash repeats one event at most. */
    receiver_wake(receiver);
}

static void send_next(struct receiver *receiver)
{
    const struct letter *first = g_queue_peek_head(&receiver->waiting);
    if (first && !receiver->delivery && !evtimer_pending(receiver->retry, NULL))
        receiver->delivery =
            delivery_start(receiver->daemon, receiver->config, &first->row->as.event, first->number,
                           on_delivered, receiver);
}

static void add_if_wanted(struct receiver *receiver, const struct event_row *event, int64_t number)
{
    if (!wants(receiver, event->kind))
        return;
    struct letter *letter = g_new(struct letter, 1);
    *letter =
        (struct letter){row_new(ROW_EVENT, event), number, number ? number - 1 : receiver->read};
    g_queue_push_tail(&receiver->waiting, letter);
    if (receiver->waiting.length > MAX_WAITING)
        drop(receiver, receiver->delivery ? 1 : 0, "too many are waiting");
}

/* One batch for each turn of the loop, however far behind it is. */
static void read_events(struct receiver *receiver)
{
    struct store *store = receiver->daemon->store;
    int64_t last = receiver->read;
    if (last >= store_last_event(store))
        return;
    struct error err;
    g_autoptr(GPtrArray) rows = store_read_events(store, &last, EVENTS_PER_BATCH, &err);
    if (!rows) {
        note_problem(receiver, err.text, "");
        return;
    }
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];
        add_if_wanted(receiver, &row->as.event, last - (rows->len - 1 - i));
    }
    receiver->read = last;
    save_place(receiver);
    if (rows->len == EVENTS_PER_BATCH)
        receiver_wake(receiver);
}

static void on_due(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    read_events(arg);
    send_next(arg);
}

void receiver_wake(struct receiver *receiver)
{
    evtimer_add(receiver->reading, &(struct timeval){0});
}

void receiver_offer(struct receiver *receiver, const struct event_row *event)
{
    add_if_wanted(receiver, event, 0);
    receiver_wake(receiver);
}

struct receiver *receiver_create(struct daemon *daemon, const char *setting, int64_t place)
{
    struct receiver *receiver = g_new(struct receiver, 1);
    *receiver = (struct receiver){daemon, .setting = g_strdup(setting), .read = place, .saved = -1};
    receiver->reading = evtimer_new(daemon->events, on_due, receiver);
    receiver->retry = evtimer_new(daemon->events, on_due, receiver);
    save_place(receiver);
    return receiver;
}

void receiver_destroy(struct receiver *receiver)
{
    delivery_cancel(receiver->delivery);
    event_free(receiver->reading);
    event_free(receiver->retry);
    g_queue_clear_full(&receiver->waiting, letter_free);
    g_free(receiver->setting);
    g_free(receiver->problem);
    g_free(receiver);
}

const char *receiver_setting(const struct receiver *receiver)
{
    return receiver->setting;
}

void receiver_configure(struct receiver *receiver, const struct receiver_config *config)
{
    receiver->config = config;
    receiver->retry_ms = 0;
    evtimer_del(receiver->retry);
    struct error err;
    if (receiver_check(config, &err) < 0)
        note_problem(receiver, err.text, "");
    else if (receiver->waiting.length == 0)
        g_clear_pointer(&receiver->problem, g_free);
    receiver_wake(receiver);
}

json_t *receiver_report(const struct receiver *receiver, json_t *warnings)
{
    const char *name = receiver_name(receiver->config);
    int waiting = (int)receiver->waiting.length;
    if (receiver->problem) {
        g_autofree char *text = g_strdup_printf("notify cannot tell %s (%d waiting): %s", name,
                                                waiting, receiver->problem);
        json_array_append_new(warnings, protocol_text(text));
    }
    if (has_dropped_lately(receiver)) {
        g_autofree char *text =
            g_strdup_printf("notify has dropped %d message%s for %s; see `freshet events`",
                            receiver->dropped, plural(receiver->dropped), name);
        json_array_append_new(warnings, protocol_text(text));
    }
    return json_pack("{s:o, s:b, s:o, s:i, s:i, s:i}", "name", protocol_text(name), "failing",
                     receiver->problem != NULL, "problem", protocol_text(receiver->problem),
                     "waiting", waiting, "delivered", receiver->delivered, "dropped",
                     receiver->dropped);
}

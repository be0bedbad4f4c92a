#include "daemon/web/spending_days.h"

#include "base/each.h"
#include "base/protocol.h"
#include "capacity/budget.h"

#define MOST_DAYS 31
#define MICROS 1e6
#define ROWS_PER_BATCH 512
#define REST_MS 10
#define SUM_LASTS_MS HOUR_MS

struct sum {
    struct period within; /* from the start of the month until it was begun; or empty */
    double month_spent;   /* at that time */
    int64_t micros[MOST_DAYS];
};

struct spending_days {
    struct daemon *daemon;
    struct sum done;
    struct sum begun;
    struct history_cursor cursor;
    struct event *turn; /* pending while a sum is under way */
};

static void add_instance(struct sum *sum, const struct instance_row *instance)
{
    int64_t end_ms = MIN(instance->ended_ms ? instance->ended_ms : NEVER_MS, sum->within.end_ms);
    struct life life = {
        instance->price_micros, {instance->launched_ms, end_ms}, 0, instance->past_prices};
    for (int64_t day = MAX(instance->launched_ms - sum->within.start_ms, 0) / DAY_MS;
         sum->within.start_ms + day * DAY_MS < end_ms; day++) {
        int64_t start_ms = sum->within.start_ms + day * DAY_MS, micros[LIFE_PARTS];
        ledger_split(&life, (struct period){start_ms, start_ms + DAY_MS}, NULL, 0, micros);
        for (enum life_part part = 0; part < LIFE_PARTS; part++)
            sum->micros[day] += micros[part];
    }
}

/* After a failure, the next look begins again. */
static void add_batch(struct spending_days *days)
{
    struct error ignored;
    g_autoptr(GPtrArray) rows = store_read_history(days->daemon->store, days->begun.within,
                                                   &days->cursor, ROWS_PER_BATCH, &ignored);
    if (!rows)
        return;
    EACH (const struct row, row, rows) {
        if (row->kind == ROW_INSTANCE)
            add_instance(&days->begun, &row->as.instance);
    }
    struct timeval rest = clock_timeval(REST_MS);
    if (days->cursor.finished)
        days->done = days->begun;
    else
        evtimer_add(days->turn, &rest);
}

static void on_turn(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    add_batch(arg);
}

static bool is_of_today(const struct sum *sum, int64_t now_ms)
{
    return sum->within.end_ms && sum->within.end_ms / DAY_MS == now_ms / DAY_MS;
}

static void renew(struct spending_days *days, double month_spent, int64_t now_ms)
{
    bool recent = ABS(now_ms - days->done.within.end_ms) < SUM_LASTS_MS;
    if ((recent && is_of_today(&days->done, now_ms)) || evtimer_pending(days->turn, NULL))
        return;
    history_cursor_clear(&days->cursor);
    days->cursor = (struct history_cursor){0};
    days->begun = (struct sum){{month_of(now_ms).start_ms, now_ms}, month_spent};
    add_batch(days);
}

json_t *spending_days_json(struct spending_days *days, double month_spent)
{
    int64_t now_ms = clock_now().wall_ms;
    renew(days, month_spent, now_ms);
    const struct sum *sum = &days->done;
    if (!is_of_today(sum, now_ms))
        return json_null();
    struct month month = month_of(now_ms);
    int64_t since_micros = (int64_t)(MAX(month_spent - sum->month_spent, 0) * MICROS);
    json_t *list = json_array();
    for (int64_t start_ms = month.start_ms; start_ms < month.end_ms; start_ms += DAY_MS) {
        int64_t micros = sum->micros[json_array_size(list)];
        micros += start_ms + DAY_MS > now_ms ? since_micros : 0;
        json_array_append_new(list,
                              json_pack("{s:o, s:o}", "start", protocol_time(start_ms), "spent",
                                        start_ms > now_ms ? json_null() : protocol_money(micros)));
    }
    return list;
}

struct spending_days *spending_days_create(struct daemon *daemon)
{
    struct spending_days *days = g_new0(struct spending_days, 1);
    days->daemon = daemon;
    days->turn = evtimer_new(daemon->events, on_turn, days);
    return days;
}

void spending_days_destroy(struct spending_days *days)
{
    if (!days)
        return;
    event_free(days->turn);
    history_cursor_clear(&days->cursor);
    g_free(days);
}

/* Keeps count of what is being spent, and so of the room that the budget leaves for launches.
 * Whatever might be running counts, until its cloud has said or shown otherwise. */
#include <string.h>

#include "base/protocol.h"
#include "base/units.h"
#include "capacity/ledger.h"
#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"

#define SETTING_MONTH "month"
#define SETTING_MONTH_SPENT "month_spent_by_ended"
#define SETTING_LEFT_MONTH "left_month"
#define SETTING_LEFT_MONTH_SPENT "left_month_spent_by_ended"
#define FIRST_LISTING_WAIT_MS MINUTE_MS

void spending_create(struct engine *engine)
{
    engine->spending = g_new0(struct spending, 1);
    engine->spending->room_micros = engine->spending->unclaimed_micros = NO_CAP;
}

void spending_destroy(struct engine *engine)
{
    g_free(engine->spending);
}

void spending_restore(struct engine *engine, const struct setting_row *row)
{
    struct spending *spending = engine->spending;
    if (strcmp(row->name, SETTING_MONTH) == 0)
        spending->month = month_of(row->value);
    else if (strcmp(row->name, SETTING_MONTH_SPENT) == 0)
        spending->by_ended_micros = row->value;
    else if (strcmp(row->name, SETTING_LEFT_MONTH) == 0)
        spending->left_month = month_of(row->value);
    else if (strcmp(row->name, SETTING_LEFT_MONTH_SPENT) == 0)
        spending->left_by_ended_micros = row->value;
}

static void save_month(struct engine *engine)
{
    struct spending *spending = engine->spending;
    const struct setting_row rows[] = {
        {SETTING_MONTH, spending->month.start_ms},
        {SETTING_MONTH_SPENT, spending->by_ended_micros},
        {SETTING_LEFT_MONTH, spending->left_month.start_ms},
        {SETTING_LEFT_MONTH_SPENT, spending->left_by_ended_micros},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        outbox_save(engine, ROW_SETTING, &rows[i]);
    spending->unsaved = false;
}

/* A clock that was wrong for a while, either way, finds its month's total again when set right. */
static void turn_month(struct engine *engine)
{
    struct spending *spending = engine->spending;
    int64_t wall_ms = engine->now_ms + engine->skew_ms;
    if (wall_ms >= spending->month.start_ms && wall_ms < spending->month.end_ms)
        return;
    struct month month = month_of(wall_ms);
    int64_t by_ended_micros =
        month.start_ms == spending->left_month.start_ms ? spending->left_by_ended_micros : 0;
    spending->left_month = spending->month;
    spending->left_by_ended_micros = spending->by_ended_micros;
    spending->month = month;
    spending->by_ended_micros = by_ended_micros;
}

/* At its present price. What it cost at former ones has been added to the month already. */
static int64_t spent_this_month(const struct engine *engine, const struct instance_row *row)
{
    int64_t from_ms = MAX(row->launched_ms + past_prices_end_ms(row->past_prices),
                          engine->spending->month.start_ms - engine->skew_ms);
    int64_t until_ms = row->state == INSTANCE_GONE ? row->ended_ms : engine->now_ms;
    return money_over(row->price_micros, until_ms - from_ms);
}

static void count_ended(struct engine *engine, const struct instance_row *row, int sign)
{
    struct spending *spending = engine->spending;
    turn_month(engine);
    int64_t spent = spent_this_month(engine, row);
    spending->by_ended_micros = MAX(0, spending->by_ended_micros + sign * spent);
    spending->unsaved |= spent > 0;
}

void spending_price_ends(struct engine *engine, const struct instance_row *row)
{
    count_ended(engine, row, 1);
}

void spending_instance_ended(struct engine *engine, const struct instance_row *row)
{
    count_ended(engine, row, 1);
}

void spending_instance_returned(struct engine *engine, const struct instance_row *row)
{
    count_ended(engine, row, -1);
}

void spending_save(struct engine *engine)
{
    if (engine->spending->unsaved)
        save_month(engine);
}

static int64_t cost_of_strays(const struct engine *engine, const struct cloud *cloud)
{
    int64_t cost = 0;
    GHashTableIter iter;
    const struct stray *stray;
    g_hash_table_iter_init(&iter, cloud->strays);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&stray))
        cost += stray->foreign ? 0 : MAX(0, price_by_tags(engine, cloud, &stray->record->tags));
    return cost;
}

void spending_count(struct engine *engine)
{
    struct spending *spending = engine->spending;
    turn_month(engine);
    spending->month_spent_micros = spending->by_ended_micros;
    spending->running_micros = spending->launching_micros = spending->leaving_micros = 0;
    EACH (struct instance, instance, engine->instances) {
        if (instance->row.state == INSTANCE_GONE || instance->row.price_micros <= 0)
            continue;
        spending->running_micros += instance->row.price_micros;
        spending->month_spent_micros += spent_this_month(engine, &instance->row);
        if (!instance_live(instance) ||
            (instance->node && (instance->node->slurm.flags & NODE_POWER_DOWN)))
            spending->leaving_micros += instance->row.price_micros;
    }
    EACH (struct cloud, cloud, engine->clouds)
        spending->running_micros += cost_of_strays(engine, cloud);
    int64_t doubtful_micros = 0;
    EACH (struct launch, launch, engine->launches) {
        /* Its instances get the price of the day, which a reload may have set or raised. */
        int64_t price = launch->pool ? pool_price(launch->pool) : 0;
        int64_t cost = launch->row.count * MAX(0, MAX(price, launch->row.price_micros));
        if (launch->row.state == LAUNCH_OPEN)
            spending->launching_micros += cost;
        else if (launch_may_have_made_instances(engine, launch))
            doubtful_micros += cost;
    }
    spending->committed_micros =
        spending->running_micros + spending->launching_micros + doubtful_micros;
    spending->room_micros = budget_room(&engine->config->budget, spending->committed_micros,
                                        spending->month_spent_micros);
}

bool spending_month_is_over(const struct engine *engine)
{
    return budget_month_is_spent(&engine->config->budget, engine->spending->month_spent_micros);
}

void spending_tell(struct engine *engine)
{
    struct spending *spending = engine->spending;
    bool over = spending_month_is_over(engine);
    g_autofree char *spent = over && !spending->told_over
                                 ? units_format_money(spending->month_spent_micros / 10000 * 10000)
                                 : NULL;
    if (spent)
        outbox_tell(
            engine, "budget", (struct about){.warning = true},
            "this month's budget is spent (%s); nothing more is launched, and running jobs run on",
            spent);
    spending->told_over = over;
    if (over)
        due_or_wake_at(engine, spending->month.end_ms - engine->skew_ms);
}

/* With the database gone, only a listing can tell what is being spent already. */
static bool clouds_were_asked(struct engine *engine)
{
    EACH (struct cloud, cloud, engine->clouds) {
        if (cloud->listings == 0 && !cloud->list_error)
            return due_or_wake_at(engine, engine->started_ms + FIRST_LISTING_WAIT_MS);
    }
    return true;
}

bool spending_take(struct engine *engine, const struct pool *pool, int count)
{
    struct spending *spending = engine->spending;
    int64_t price = pool_price(pool);
    if (!budget_is_set(&engine->config->budget))
        return true;
    if (count > budget_buys(spending->room_micros, price) || !clouds_were_asked(engine))
        return false;
    if (spending->room_micros != NO_CAP)
        spending->room_micros -= count * price;
    return true;
}

void spending_set_unclaimed(struct engine *engine, int64_t unclaimed_micros)
{
    engine->spending->unclaimed_micros = unclaimed_micros;
}

json_t *spending_json(struct engine *engine)
{
    const struct budget_config *budget = &engine->config->budget;
    const struct spending *spending = engine->spending;
    spending_count(engine);
    int64_t left_ms = spending->month.end_ms - engine->skew_ms - engine->now_ms;
    int64_t forecast = spending->month_spent_micros + money_over(spending->running_micros, left_ms);
    int64_t overrun = budget->per_month_micros == PRICE_UNSET
                          ? PRICE_UNSET
                          : MAX(0, forecast - budget->per_month_micros);
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "per_hour",
                     protocol_money(budget->per_hour_micros), "committed_per_hour",
                     protocol_money(spending->committed_micros), "per_month",
                     protocol_money(budget->per_month_micros), "month_spent",
                     protocol_money(spending->month_spent_micros), "month_forecast",
                     protocol_money(forecast), "month_overrun", protocol_money(overrun),
                     "month_ends", protocol_time(spending->month.end_ms));
}

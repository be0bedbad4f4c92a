#include "capacity/ledger.h"

#include <string.h>

#include "base/each.h"
#include "capacity/budget.h"

#define OLDEST_AGE_MS (INT64_MAX / 4)

/* A moment at which a stay begins or ends. */
struct edge {
    int64_t at_ms;
    struct stay *stay;
    bool begins;
};

static int edge_compare(const void *a, const void *b)
{
    const struct edge *first = a;
    const struct edge *second = b;
    return (first->at_ms > second->at_ms) - (first->at_ms < second->at_ms);
}

static struct period overlap(struct period a, struct period b)
{
    return (struct period){MAX(a.start_ms, b.start_ms), MIN(a.end_ms, b.end_ms)};
}

char *past_prices_add(const char *past_prices, int64_t until_age_ms, int64_t price_micros)
{
    return g_strdup_printf("%" G_GINT64_FORMAT ":%" G_GINT64_FORMAT "%s%s", until_age_ms,
                           price_micros, past_prices ? " " : "", past_prices ? past_prices : "");
}

int64_t past_prices_end_ms(const char *past_prices)
{
    return past_prices ? CLAMP(g_ascii_strtoll(past_prices, NULL, 10), 0, OLDEST_AGE_MS) : 0;
}

/* A price, from an age of the instance on. */
struct rate {
    int64_t from_age_ms;
    int64_t price_micros;
    int64_t cost_before_micros;
};

/* A life with its prices (struct rate), oldest first. */
struct priced_life {
    struct life life;
    GArray *rates;
};

static GArray *rates_of(const struct life *life)
{
    g_auto(GStrv) past = g_strsplit(life->past_prices ? life->past_prices : "", " ", -1);
    GArray *rates = g_array_new(FALSE, FALSE, sizeof(struct rate));
    struct rate rate = {0};
    for (guint i = g_strv_length(past); i-- > 0;) {
        const char *colon = strchr(past[i], ':');
        int64_t until_ms = MAX(past_prices_end_ms(past[i]), rate.from_age_ms);
        rate.price_micros = colon ? g_ascii_strtoll(colon + 1, NULL, 10) : 0;
        g_array_append_val(rates, rate);
        rate.cost_before_micros += money_over(rate.price_micros, until_ms - rate.from_age_ms);
        rate.from_age_ms = until_ms;
    }
    rate.price_micros = life->price_micros;
    return g_array_append_val(rates, rate);
}

static int64_t cost_until(const struct priced_life *priced, int64_t time_ms)
{
    const struct rate *rates = &g_array_index(priced->rates, struct rate, 0);
    int64_t age_ms = time_ms - priced->life.period.start_ms;
    guint first = 0;
    for (guint end = priced->rates->len; end - first > 1;) {
        guint middle = (first + end) / 2;
        *(rates[middle].from_age_ms <= age_ms ? &first : &end) = middle;
    }
    return rates[first].cost_before_micros +
           money_over(rates[first].price_micros, age_ms - rates[first].from_age_ms);
}

/* Both ends are rounded from the launch, so that the cost of a period is that of its pieces. */
static int64_t cost_of(const struct priced_life *priced, struct period period)
{
    if (period.end_ms <= period.start_ms)
        return 0;
    return cost_until(priced, period.end_ms) - cost_until(priced, period.start_ms);
}

static void share_out(int64_t cost_micros, const GPtrArray *present)
{
    int64_t shares = 0;
    EACH (const struct stay, stay, present)
        shares += MAX(stay->share, 1);
    EACH (struct stay, stay, present) {
        int share = MAX(stay->share, 1);
        __extension__ int64_t part = (int64_t)((__int128)cost_micros * share / MAX(shares, 1));
        stay->cost_micros += part;
        cost_micros -= part;
        shares -= share;
    }
}

static void charge(const struct priced_life *priced, struct period piece, const GPtrArray *present,
                   int64_t part_micros[LIFE_PARTS])
{
    const struct life *life = &priced->life;
    int64_t cost = cost_of(priced, piece);
    if (present->len > 0) {
        part_micros[LIFE_RUNNING] += cost;
        share_out(cost, present);
    } else if (life->ready_ms == 0) {
        part_micros[LIFE_DISCARDED] += cost;
    } else {
        int64_t boot = cost_of(priced, overlap(piece, (struct period){0, life->ready_ms}));
        part_micros[LIFE_BOOTING] += boot;
        part_micros[LIFE_IDLE] += cost - boot;
    }
}

void ledger_split(const struct life *life, struct period within, struct stay *stays, size_t count,
                  int64_t part_micros[LIFE_PARTS])
{
    g_autoptr(GArray) rates = rates_of(life);
    struct priced_life known = {*life, rates};
    within = overlap(within, life->period);
    g_autoptr(GArray) edges = g_array_new(FALSE, FALSE, sizeof(struct edge));
    for (struct stay *stay = stays; stay != stays + count; stay++) {
        /* A job shows that its node was up, however late we saw it register. */
        if (!known.life.ready_ms || stay->period.start_ms < known.life.ready_ms)
            known.life.ready_ms = stay->period.start_ms;
        struct period counted = overlap(stay->period, within);
        struct edge both[] = {{counted.start_ms, stay, true}, {counted.end_ms, stay, false}};
        if (counted.start_ms < counted.end_ms)
            g_array_append_vals(edges, both, 2);
        stay->cost_micros = 0;
    }
    g_array_sort(edges, edge_compare);

    g_autoptr(GPtrArray) present = g_ptr_array_new();
    for (int part = 0; part < LIFE_PARTS; part++)
        part_micros[part] = 0;
    for (guint i = 0; i < edges->len; i++) {
        const struct edge *edge = &g_array_index(edges, struct edge, i);
        charge(&known, (struct period){within.start_ms, edge->at_ms}, present, part_micros);
        within.start_ms = edge->at_ms;
        if (edge->begins)
            g_ptr_array_add(present, edge->stay);
        else
            g_ptr_array_remove_fast(present, edge->stay);
    }
    charge(&known, within, present, part_micros);
}

const char *life_part_name(enum life_part part)
{
    static const char *const names[LIFE_PARTS] = {"booting", "running", "idle", "discarded"};
    return names[part];
}

#include "capacity/ledger.h"

#include <string.h>

#include "base/clock.h"
#include "base/each.h"
#include "capacity/budget.h"

#define OLDEST_AGE_MS (INT64_MAX / 4)
/* Jobs that start or end this close to each other share a boot, or the idle time after them. */
#define TOGETHER_MS MINUTE_MS
/* If its first job came later than this, the instance was adopted, or something else kept it up. */
#define LONGEST_BOOT_MS HOUR_MS
/* What Slurm's timers and the cloud's shutdown may add to a node's idle time. */
#define SHUTDOWN_MS (10 * MINUTE_MS)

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

/* One call of ledger_split(). */
struct split {
    struct priced_life priced;
    struct period within;
    GArray *edges; /* of the whole life, in order, so that no rule depends on `within` */
    int64_t *part_micros;
};

static void share_out(int64_t cost_micros, int sign, const GPtrArray *stays, enum life_part part)
{
    int64_t shares = 0;
    EACH (const struct stay, stay, stays)
        shares += MAX(stay->share, 1);
    EACH (struct stay, stay, stays) {
        int share = MAX(stay->share, 1);
        __extension__ int64_t own = (int64_t)((__int128)cost_micros * share / MAX(shares, 1));
        stay->part_micros[part] += sign * own;
        cost_micros -= own;
        shares -= share;
    }
}

/* Shares are rounded from the start of the piece, wherever `within` cuts it. */
static void charge(const struct split *split, struct period piece, enum life_part part,
                   const GPtrArray *stays)
{
    struct period counted = overlap(piece, split->within);
    if (counted.end_ms <= counted.start_ms)
        return;
    int64_t before = cost_of(&split->priced, (struct period){piece.start_ms, counted.start_ms});
    int64_t cost = cost_of(&split->priced, counted);
    split->part_micros[part] += cost;
    if (!stays)
        return;
    share_out(before + cost, +1, stays, part);
    share_out(before, -1, stays, part);
}

static const struct edge *edge_at(const struct split *split, guint position)
{
    return &g_array_index(split->edges, struct edge, position);
}

/* The stays that begin soon after the edge at which one begins, or end just before one's end. */
static GPtrArray *stays_together(const struct split *split, guint position)
{
    const struct edge *from = edge_at(split, position);
    GPtrArray *stays = g_ptr_array_new();
    for (guint i = position; i < split->edges->len; i = from->begins ? i + 1 : i - 1) {
        const struct edge *edge = edge_at(split, i);
        if (ABS(edge->at_ms - from->at_ms) > TOGETHER_MS)
            break;
        if (edge->begins == from->begins)
            g_ptr_array_add(stays, edge->stay);
    }
    return stays;
}

static void charge_before_jobs(const struct split *split, struct period piece)
{
    const struct life *life = &split->priced.life;
    bool is_caused =
        life->for_job && split->edges->len > 0 && piece.end_ms - piece.start_ms <= LONGEST_BOOT_MS;
    g_autoptr(GPtrArray) first = is_caused ? stays_together(split, 0) : NULL;
    if (life->ready_ms == 0) {
        charge(split, piece, LIFE_DISCARDED, NULL);
        return;
    }
    charge(split, overlap(piece, (struct period){0, life->ready_ms}), LIFE_BOOTING, first);
    charge(split, overlap(piece, (struct period){life->ready_ms, NEVER_MS}), LIFE_IDLE, first);
}

static void charge_after_jobs(const struct split *split, struct period piece, guint last_end)
{
    int64_t idle_ms = edge_at(split, last_end)->stay->idle_ms;
    int64_t until_ms = piece.start_ms;
    if (idle_ms > 0)
        until_ms = MIN(piece.start_ms + idle_ms + SHUTDOWN_MS, piece.end_ms);
    else if (idle_ms < 0 && split->priced.life.for_job)
        until_ms = piece.end_ms;
    g_autoptr(GPtrArray) last = stays_together(split, last_end);
    charge(split, (struct period){piece.start_ms, until_ms}, LIFE_IDLE, last);
    charge(split, (struct period){until_ms, piece.end_ms}, LIFE_IDLE, NULL);
}

static void add_stay(struct split *split, struct stay *stay)
{
    struct life *life = &split->priced.life;
    /* A job shows that its node was up, however late we saw it register. */
    if (!life->ready_ms || stay->period.start_ms < life->ready_ms)
        life->ready_ms = stay->period.start_ms;
    struct period counted = overlap(stay->period, life->period);
    struct edge both[] = {{counted.start_ms, stay, true}, {counted.end_ms, stay, false}};
    if (counted.start_ms < counted.end_ms)
        g_array_append_vals(split->edges, both, 2);
    memset(stay->part_micros, 0, sizeof stay->part_micros);
}

void ledger_split(const struct life *life, struct period within, struct stay *stays, size_t count,
                  int64_t part_micros[LIFE_PARTS])
{
    g_autoptr(GArray) rates = rates_of(life);
    g_autoptr(GArray) edges = g_array_new(FALSE, FALSE, sizeof(struct edge));
    struct split split = {{*life, rates}, within, edges, part_micros};
    memset(part_micros, 0, LIFE_PARTS * sizeof *part_micros);
    for (size_t i = 0; i < count; i++)
        add_stay(&split, &stays[i]);
    g_array_sort(edges, edge_compare);

    g_autoptr(GPtrArray) present = g_ptr_array_new();
    struct period piece = {.end_ms = life->period.start_ms};
    for (guint i = 0; i <= edges->len; i++) {
        const struct edge *edge = i < edges->len ? edge_at(&split, i) : NULL;
        piece = (struct period){piece.end_ms, edge ? edge->at_ms : life->period.end_ms};
        if (present->len > 0)
            charge(&split, piece, LIFE_RUNNING, present);
        else if (i == 0)
            charge_before_jobs(&split, piece);
        else
            charge_after_jobs(&split, piece, i - 1);
        if (edge && edge->begins)
            g_ptr_array_add(present, edge->stay);
        else if (edge)
            g_ptr_array_remove_fast(present, edge->stay);
    }
}

const char *life_part_name(enum life_part part)
{
    static const char *const names[LIFE_PARTS] = {"booting", "running", "idle", "discarded"};
    return names[part];
}

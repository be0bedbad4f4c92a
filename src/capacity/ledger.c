#include "capacity/ledger.h"

#include "base/each.h"
#include "capacity/budget.h"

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

/* Both ends are rounded from the launch, so that the cost of a period is that of its pieces. */
static int64_t cost_of(const struct life *life, struct period period)
{
    if (period.end_ms <= period.start_ms)
        return 0;
    return money_over(life->price_micros, period.end_ms - life->period.start_ms) -
           money_over(life->price_micros, period.start_ms - life->period.start_ms);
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

static void charge(const struct life *life, struct period piece, const GPtrArray *present,
                   int64_t part_micros[LIFE_PARTS])
{
    int64_t cost = cost_of(life, piece);
    if (present->len > 0) {
        part_micros[LIFE_RUNNING] += cost;
        share_out(cost, present);
    } else if (life->ready_ms == 0) {
        part_micros[LIFE_DISCARDED] += cost;
    } else {
        int64_t boot = cost_of(life, overlap(piece, (struct period){0, life->ready_ms}));
        part_micros[LIFE_BOOTING] += boot;
        part_micros[LIFE_IDLE] += cost - boot;
    }
}

void ledger_split(const struct life *life, struct period within, struct stay *stays, size_t count,
                  int64_t part_micros[LIFE_PARTS])
{
    struct life known = *life;
    within = overlap(within, life->period);
    g_autoptr(GArray) edges = g_array_new(FALSE, FALSE, sizeof(struct edge));
    for (struct stay *stay = stays; stay != stays + count; stay++) {
        /* A job shows that its node was up, however late we saw it register. */
        if (!known.ready_ms || stay->period.start_ms < known.ready_ms)
            known.ready_ms = stay->period.start_ms;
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

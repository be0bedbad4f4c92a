#include "config/weights.h"

#include "base/each.h"
#include "config/shapes.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct candidate {
    const struct nodeset_config *nodeset;
    guint index;
    int64_t price_micros; /* or PRICE_UNSET */
};

/* That of the pool which is tried first, among those that have one. */
static int64_t usual_price(const struct nodeset_config *nodeset)
{
    EACH (const struct pool_config, pool, nodeset->pools) {
        int64_t price = pool->price_given ? pool->price_micros : pool_saved_price(pool, NULL, NULL);
        if (price != PRICE_UNSET)
            return price;
    }
    return PRICE_UNSET;
}

static int by_size(const void *left, const void *right)
{
    const struct nodeset_config *a = ((const struct candidate *)left)->nodeset;
    const struct nodeset_config *b = ((const struct candidate *)right)->nodeset;
    if (a->gpus != b->gpus)
        return ORDER(a->gpus, b->gpus);
    return a->cpus != b->cpus ? ORDER(a->cpus, b->cpus) : ORDER(a->memory_mib, b->memory_mib);
}

static int by_price(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    bool differ = a->price_micros != b->price_micros && a->price_micros != PRICE_UNSET &&
                  b->price_micros != PRICE_UNSET;
    return differ ? ORDER(a->price_micros, b->price_micros) : by_size(a, b);
}

/* Size stands in for a price that is not known: all are put in order of size, and then those with
 * a price take each other's places. */
static void sort_cheapest_first(GArray *candidates)
{
    g_array_sort(candidates, by_size);
    struct candidate *all = (struct candidate *)candidates->data;
    g_autoptr(GArray) priced = g_array_new(FALSE, FALSE, sizeof *all);
    for (guint i = 0; i < candidates->len; i++) {
        if (all[i].price_micros != PRICE_UNSET)
            g_array_append_val(priced, all[i]);
    }
    g_array_sort(priced, by_price);
    for (guint i = 0, next = 0; i < candidates->len; i++) {
        if (all[i].price_micros != PRICE_UNSET)
            all[i] = g_array_index(priced, struct candidate, next++);
    }
}

int64_t *nodeset_weights(const GPtrArray *nodesets, int64_t first)
{
    int64_t *weights = g_new0(int64_t, nodesets->len), ceiling = MAX_WEIGHT;
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    for (guint i = 0; i < nodesets->len; i++) {
        const struct nodeset_config *nodeset = nodesets->pdata[i];
        struct candidate candidate = {nodeset, i, usual_price(nodeset)};
        weights[i] = nodeset->weight;
        if (!nodeset->weight)
            g_array_append_val(candidates, candidate);
        else if (nodeset->weight > first)
            ceiling = MIN(ceiling, nodeset->weight - 1);
    }
    sort_cheapest_first(candidates);
    const struct candidate *all = (struct candidate *)candidates->data;
    int64_t weight = first;
    for (guint i = 0; i < candidates->len; i++) {
        weight += i > 0 && by_price(&all[i - 1], &all[i]) != 0;
        weights[all[i].index] = MIN(weight, ceiling);
    }
    return weights;
}

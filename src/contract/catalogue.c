#include "contract/catalogue.h"

#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "capacity/breaker.h"

#define MAX_TEXT_BYTES 120
#define MAX_FIGURE INT64_C(1000000000)

static void price_free(void *data)
{
    struct cloud_price *price = data;
    g_free(price->type);
    g_free(price->zone);
    g_free(price);
}

GPtrArray *cloud_prices_new(void)
{
    return g_ptr_array_new_with_free_func(price_free);
}

void cloud_prices_add(GPtrArray *prices, const char *type, const char *zone, int64_t micros)
{
    struct cloud_price price = {g_strdup(type), g_strdup(zone), micros};
    g_ptr_array_add(prices, g_memdup2(&price, sizeof price));
}

int64_t cloud_prices_find(const GPtrArray *prices, const char *type, const char *zone)
{
    int64_t most = PRICE_UNSET;
    EACH (const struct cloud_price, price, prices) {
        if ((!type || strcmp(price->type, type) == 0) &&
            (!zone || !price->zone || strcmp(price->zone, zone) == 0))
            most = MAX(most, price->micros);
    }
    return most;
}

static void quota_free(void *data)
{
    struct cloud_quota *quota = data;
    g_free(quota->type);
    g_free(quota->name);
    g_free(quota->unit);
    g_free(quota);
}

GPtrArray *cloud_quotas_new(void)
{
    return g_ptr_array_new_with_free_func(quota_free);
}

void cloud_quotas_add(GPtrArray *quotas, struct cloud_quota quota)
{
    quota.type = text_printable(quota.type, MAX_TEXT_BYTES);
    quota.name = text_printable(quota.name, MAX_TEXT_BYTES);
    quota.unit = g_strdup(quota.unit);
    if (quota.limit < 0 || quota.limit > MAX_FIGURE || quota.each < 1 || quota.each > MAX_FIGURE)
        quota.limit = QUOTA_UNKNOWN;
    if (quota.used < 0 || quota.used > MAX_FIGURE)
        quota.used = QUOTA_UNKNOWN;
    g_ptr_array_add(quotas, g_memdup2(&quota, sizeof quota));
}

static int instances_allowed(const struct cloud_quota *quota)
{
    return quota->limit == QUOTA_UNKNOWN ? UNLIMITED : (int)(quota->limit / quota->each);
}

/* Keeps in `table` the quota for `key` that allows the fewest instances, or else the most. */
static void keep(GHashTable *table, char *key, struct cloud_quota *quota, bool fewest)
{
    const struct cloud_quota *kept = g_hash_table_lookup(table, key);
    if (!kept || (fewest ? instances_allowed(quota) < instances_allowed(kept)
                         : instances_allowed(quota) > instances_allowed(kept)))
        g_hash_table_insert(table, key, quota);
}

/* A type is bound by its tightest quota. Types under one quota share it, and those under different
 * ones add up. */
int cloud_quotas_ceiling(const GPtrArray *quotas, const struct cloud_quota **binding)
{
    g_autoptr(GHashTable) by_type = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct cloud_quota, quota, quotas)
        keep(by_type, quota->type, quota, true);
    EACH (struct cloud_quota, quota, quotas) {
        if (g_hash_table_lookup(by_type, quota->type) == quota)
            keep(by_name, quota->name, quota, false);
    }
    const struct cloud_quota *largest = NULL;
    int64_t sum = 0;
    EACH (const struct cloud_quota, quota, quotas) {
        if (g_hash_table_lookup(by_name, quota->name) != quota)
            continue;
        sum += instances_allowed(quota);
        if (!largest || instances_allowed(quota) > instances_allowed(largest))
            largest = quota;
    }
    bool known = largest && sum < UNLIMITED;
    if (binding)
        *binding = known ? largest : NULL;
    return known ? (int)sum : UNLIMITED;
}

char *cloud_quota_arithmetic(const struct cloud_quota *quota, int instances)
{
    return g_strdup_printf("needs %" G_GINT64_FORMAT " %s; the quota for %s is %" G_GINT64_FORMAT,
                           quota->each * instances, quota->unit, quota->name, quota->limit);
}

void cloud_reservation_copy(struct cloud_reservation *to, const struct cloud_reservation *from)
{
    char *id = from->id ? text_printable(from->id, MAX_TEXT_BYTES) : NULL;
    g_free(to->id);
    *to = *from;
    to->id = id;
}

const char *reservation_state_name(enum reservation_state state)
{
    static const char *const names[] = {"unknown", "scheduled", "active", "ended"};
    return names[state];
}

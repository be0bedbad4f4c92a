#include "config/descriptor.h"

#define ADDRESS_OF_DESCRIPTOR(name) &name##_descriptor,
const struct provider_descriptor *const provider_descriptors[] = {
    EACH_PROVIDER(ADDRESS_OF_DESCRIPTOR) NULL};

const char *const naming_names[] = {"opaque", "node", NULL};

char *cloud_place(const struct cloud_config *cloud)
{
    return cloud->provider->place ? cloud->provider->place(cloud) : g_strdup("\n\n");
}

void pool_rule(struct reader *reader, const struct pool_config *pool, bool broken,
               const char *mistake)
{
    if (broken)
        problems_error(reader->problems, pool->line, "%s", mistake);
}

void pool_rule_of_spot(struct reader *reader, const struct pool_config *pool)
{
    pool_rule(reader, pool, pool->market == MARKET_SPOT && pool->reservation,
              "spot instances cannot use a reservation; remove market or reservation");
}

void pool_rules_of_one_zone(struct reader *reader, const struct pool_config *pool)
{
    pool_rule(reader, pool, !pool->zone, "this pool needs a zone; add it");
    pool_rule(reader, pool, pool->types->len > 1 || pool->subnets->len > 1,
              "this cloud takes one type and one subnet in a pool; use several pools");
    pool_rule(reader, pool, pool->market == MARKET_CAPACITY_BLOCK,
              "capacity blocks are EC2's; remove market, and name a reservation");
}

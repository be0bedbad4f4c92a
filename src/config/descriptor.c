#include "config/descriptor.h"

#include "base/each.h"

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

void pool_rules_of_job_groups(struct reader *reader, const struct pool_config *pool,
                              const char *unfit_types, bool extra_has_group)
{
    if (!pool->placement_per_job)
        return;
    pool_rule(reader, pool, pool->placement || extra_has_group,
              "placement_per_job makes its own groups, and placement or extra names one; keep one");
    pool_rule(reader, pool, pool->reservation || pool->market == MARKET_CAPACITY_BLOCK,
              "reserved instances have their place already; remove placement_per_job");
    pool_rule(reader, pool, pool->subnets->len > 1,
              "placement_per_job takes one subnet, since a group lies in one zone; use a pool for "
              "each subnet");
    pool_rule(reader, pool, !pool->nodeset->single_pool,
              "placement_per_job needs a job's nodes from one pool; remove single_pool: false");
    EACH (const char, type, pool->types) {
        if (g_regex_match_simple(unfit_types, type, G_REGEX_ANCHORED, 0))
            problems_error(reader->problems, pool->line,
                           "%.80s cannot be in a placement group; remove it or placement_per_job",
                           type);
    }
}

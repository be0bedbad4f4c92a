/* The whole listing of a large cluster is megabytes that say that nothing has changed. While the
 * books are not in doubt, most listings are brief: they have only the instances that have stopped,
 * ended or are impaired. Those are noticed as soon as ever.
 *
 * A brief listing proves no absence, and shows neither a running stray nor a removed tag. So an
 * instance that it did not show is asked about by id before it is terminated. */
#include <string.h>

#include "config/descriptor.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"

/* Up to here a whole listing is one page, and costs little. */
#define MOST_IN_A_SMALL_CLOUD 1000
#define BRIEF_LISTINGS_IN_A_ROW 7

static bool instance_is_in_doubt(const struct engine *engine, const struct instance *instance)
{
    return instance->restored || instance->listed < instance->cloud->listings ||
           (instance_live(instance) && instance->impaired_ms) ||
           (instance->row.state == INSTANCE_RUNNING && node_is_silent(engine, instance->node));
}

static bool books_are_large_and_sure(const struct engine *engine, const struct cloud *cloud)
{
    int count = 0;
    EACH (const struct instance, instance, engine->instances) {
        if (instance->cloud != cloud || instance->row.state == INSTANCE_GONE)
            continue;
        if (instance_is_in_doubt(engine, instance))
            return false;
        count++;
    }
    return count > MOST_IN_A_SMALL_CLOUD || engine->every_cloud_is_large;
}

static bool may_have_unknown_instances(const struct engine *engine, const struct cloud *cloud)
{
    EACH (const struct launch, launch, engine->launches) {
        if (strcmp(launch->row.cloud, cloud->config->name) == 0 &&
            (launch->outcome != LAUNCH_MADE_NOTHING || !launch->serial))
            return true;
    }
    EACH (const struct node, node, engine->nodes) {
        if (node->booting_at_start || node_on_unknown_machine(node))
            return true;
    }
    return g_hash_table_size(cloud->strays) > 0;
}

bool cloud_listing_may_be_brief(const struct engine *engine, const struct cloud *cloud)
{
    return cloud->config->provider->lists_briefly && cloud->listings > 0 && !cloud->list_error &&
           cloud->brief_listings < BRIEF_LISTINGS_IN_A_ROW &&
           books_are_large_and_sure(engine, cloud) && !may_have_unknown_instances(engine, cloud);
}

bool instance_awaits_tag_check(const struct instance *instance)
{
    return instance->tags_unchecked && instance->row.state == INSTANCE_TERMINATING &&
           !instance_is_kept(&instance->row);
}

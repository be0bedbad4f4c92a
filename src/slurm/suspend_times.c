#include "slurm/suspend_times.h"

#include "base/clock.h"
#include "base/each.h"
#include "slurm/conf_nodes.h"
#include "slurm/release.h"

int64_t *slurm_suspend_times_ms(const struct slurm_conf *conf, const struct config *config)
{
    struct problems *ignored = problems_new(); /* `check` and `status` tell them */
    struct conf_nodes *nodes =
        conf_nodes_read(slurm_conf_entries(conf), SLURM_RELEASE_UNKNOWN, ignored);
    int64_t *times_ms = g_new0(int64_t, config->nodesets->len + 1);
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        EACH (const char, name, nodeset->nodes) {
            const struct conf_node *node = g_hash_table_lookup(nodes->by_name, name);
            if (node && node->suspend_time_s <= INT32_MAX)
                times_ms[nodeset_at] = MAX(times_ms[nodeset_at], node->suspend_time_s * SECOND_MS);
        }
    }
    conf_nodes_free(nodes);
    problems_free(ignored);
    return times_ms;
}

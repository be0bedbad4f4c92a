#include "slurm/weights.h"

#include "base/each.h"
#include "config/weights.h"

/* 0 if the site has no nodes of its own. */
static int64_t heaviest_of_site(const struct conf_site *site)
{
    int64_t heaviest = 0;
    const struct conf_line *seen = NULL;
    EACH (const char, name, site->others) {
        const struct conf_node *node = g_hash_table_lookup(site->nodes->by_name, name);
        if (node->line != seen)
            heaviest = MAX(heaviest, conf_number(node->line->options, "Weight", DEFAULT_WEIGHT));
        seen = node->line;
    }
    return MIN(heaviest, MAX_WEIGHT);
}

int64_t *weights_choose(const struct conf_site *site)
{
    return nodeset_weights(site->config->nodesets, heaviest_of_site(site) + 1);
}

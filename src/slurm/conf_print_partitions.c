/* Before 26.05 only a partition can give a node its SuspendTime, and the longest of a node's
 * partitions counts. So each of ours has the shortest `idle` of its nodesets, and nodes that need
 * a longer one are also in a partition that takes no jobs. The same serves the nodes in a partition
 * of the site's, where a SuspendTime would power down the site's own machines. */
#include "base/each.h"
#include "base/hostlist.h"
#include "config/slurm_options.h"
#include "slurm/conf_print.h"

/* The nodesets of one partition. */
struct share {
    char *name;
    GPtrArray *nodesets;
    int64_t shortest_idle_s;
};

struct shares {
    GPtrArray *list; /* in the file's order */
    GHashTable *by_name;
};

static void share_free(void *data)
{
    struct share *share = data;
    g_free(share->name);
    g_ptr_array_unref(share->nodesets);
    g_free(share);
}

static void join(struct shares *shares, const char *name, struct nodeset_config *nodeset)
{
    struct share *share = g_hash_table_lookup(shares->by_name, name);
    if (!share) {
        share = g_new(struct share, 1);
        *share = (struct share){g_strdup(name), g_ptr_array_new(), CONF_INFINITE};
        g_hash_table_insert(shares->by_name, share->name, share);
        g_ptr_array_add(shares->list, share);
    }
    g_ptr_array_add(share->nodesets, nodeset);
    share->shortest_idle_s = MIN(share->shortest_idle_s, conf_idle_s(nodeset));
}

static struct shares shares_new(void)
{
    return (struct shares){g_ptr_array_new_with_free_func(share_free),
                           g_hash_table_new(g_str_hash, g_str_equal)};
}

static void shares_clear(struct shares *shares)
{
    g_hash_table_unref(shares->by_name);
    g_ptr_array_unref(shares->list);
}

/* A second line for such a partition would stop slurmctld. */
static bool is_sites(const struct conf_site *site, const char *partition)
{
    return g_hash_table_contains(site->nodes->partition_by_name, partition);
}

/* Not a name that the site gives to a machine of its own, which our SuspendTime would power down.
 */
static char *list_nodes(const struct conf_site *site, const struct share *share)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (const struct nodeset_config, nodeset, share->nodesets) {
        EACH (char, name, nodeset->nodes) {
            const struct conf_node *own = g_hash_table_lookup(site->nodes->by_name, name);
            if (own ? conf_node_is_cloud(own) : !conf_is_site_name(site, name))
                g_ptr_array_add(names, name);
        }
    }
    return hostlist_compress(names);
}

/* A ResumeTimeout on any of a node's partitions replaces the global one, even if it is shorter. So
 * where the site has one, ours must too. Returns the option, or "". */
static char *resume_timeout_option(const struct conf_site *site)
{
    bool is_replaced = false;
    EACH (const struct slurm_conf_entry, entry, site->entries)
        is_replaced |= slurm_conf_find(entry->options, "ResumeTimeout") != NULL;
    int64_t timeout_s = MAX(conf_number(site->entries, "ResumeTimeout", CONF_UNSET),
                            conf_inherited(site, "PartitionName", "ResumeTimeout"));
    if (!is_replaced)
        return g_strdup("");
    if (timeout_s == CONF_INFINITE)
        return g_strdup(" ResumeTimeout=INFINITE");
    return g_strdup_printf(" ResumeTimeout=" NUMBER,
                           MAX(timeout_s, conf_resume_timeout_s(site->config)));
}

static const struct slurm_option *default_option(const struct conf_site *site,
                                                 const struct share *share)
{
    return slurm_option_find(partition_options(site->config, share->name), "Default");
}

/* The one to make the default, if nobody has chosen one. Taking it from the site unasked would send
 * every plain `sbatch` to the cloud. */
static const struct share *choose_default(const struct conf_site *site, const struct shares *shares)
{
    EACH (const struct conf_partition, partition, site->nodes->partitions) {
        if (partition->is_default)
            return NULL;
    }
    const struct share *first = NULL;
    EACH (const struct share, share, shares->list) {
        const struct slurm_option *given = default_option(site, share);
        if (given && slurm_word_is_yes(given->value))
            return NULL;
        if (!given && !first)
            first = share;
    }
    return first;
}

static void print_partition(GString *out, const struct conf_site *site, const struct share *share,
                            const char *more, bool is_default)
{
    g_autofree char *list = list_nodes(site, share);
    if (!*list)
        return;
    g_string_append_printf(out, "PartitionName=%s Nodes=%s SuspendTime=" NUMBER "%s", share->name,
                           list, share->shortest_idle_s, more);
    const GPtrArray *options = partition_options(site->config, share->name);
    for (guint i = 0; options && i < options->len; i++) {
        const struct slurm_option *option = options->pdata[i];
        conf_print_pair(g_string_append_c(out, ' '), option->key, option->value);
    }
    if (is_default)
        g_string_append(out, " Default=YES");
    else if (!default_option(site, share) &&
             conf_inherited(site, "PartitionName", "Default") != CONF_UNSET)
        g_string_append(out, " Default=NO");
    g_string_append_c(out, '\n');
}

/* The site names it once, and its line then stays right however the nodesets change. */
static void print_node_set(GString *out, const struct conf_site *site, const struct share *share)
{
    g_autofree char *list = list_nodes(site, share);
    g_autofree char *name = g_strconcat(CONF_NAME_PREFIX, share->name, NULL);
    if (!*list)
        return;
    if (conf_is_site_name(site, name))
        g_string_append_printf(out, "# Your partition %s needs %s among its Nodes.\n", share->name,
                               list);
    else
        g_string_append_printf(
            out,
            "# Your partition %s needs these among its Nodes, by name or as this set.\n"
            "NodeSet=%s Nodes=%s\n",
            share->name, name, list);
}

static bool has_node_of_sites(const struct conf_site *site, const struct nodeset_config *nodeset)
{
    EACH (const char, name, nodeset->nodes) {
        if (conf_is_site_name(site, name))
            return true;
    }
    return false;
}

static bool lacks_timers(const struct conf_site *site, const struct shares *shares,
                         const struct nodeset_config *nodeset, bool needs_timeout)
{
    int64_t idle_s = CONF_UNSET;
    EACH (const char, name, nodeset->partitions) {
        const struct share *share = g_hash_table_lookup(shares->by_name, name);
        if (!is_sites(site, name))
            idle_s = MAX(idle_s, share->shortest_idle_s);
    }
    bool has_idle = idle_s == conf_idle_s(nodeset) ||
                    (conf_nodes_have_suspend_time(site) && !has_node_of_sites(site, nodeset));
    return !has_idle || (needs_timeout && idle_s == CONF_UNSET);
}

static void print_timers(GString *out, const struct conf_site *site, const struct shares *shares,
                         const char *timeout)
{
    struct shares timers = shares_new();
    EACH (struct nodeset_config, nodeset, site->config->nodesets) {
        if (!lacks_timers(site, shares, nodeset, *timeout))
            continue;
        g_autoptr(GString) name = g_string_new(NULL);
        g_string_printf(name, CONF_NAME_PREFIX "idle-" NUMBER, conf_idle_s(nodeset));
        while (is_sites(site, name->str) || g_hash_table_contains(shares->by_name, name->str))
            g_string_prepend(name, CONF_NAME_PREFIX);
        join(&timers, name->str, nodeset);
    }
    if (timers.list->len > 0)
        g_string_append(out, "# What follows takes no jobs, and only sets the nodes' timers.\n");
    g_autofree char *more = g_strconcat(timeout, " State=INACTIVE Hidden=YES", NULL);
    EACH (const struct share, share, timers.list)
        print_partition(out, site, share, more, false);
    shares_clear(&timers);
}

void conf_print_partitions(GString *out, const struct conf_site *site)
{
    struct shares shares = shares_new();
    EACH (struct nodeset_config, nodeset, site->config->nodesets) {
        EACH (const char, name, nodeset->partitions)
            join(&shares, name, nodeset);
    }
    g_autofree char *timeout = resume_timeout_option(site);
    const struct share *chosen = choose_default(site, &shares);
    EACH (const struct share, share, shares.list) {
        if (is_sites(site, share->name))
            print_node_set(out, site, share);
        else
            print_partition(out, site, share, timeout, share == chosen);
    }
    print_timers(out, site, &shares, timeout);
    shares_clear(&shares);
}

/* A number that will do is not repeated, so that the site can go on changing it.
 *
 * Two settings are left out on purpose: idle_on_node_suspend clears administrators' drains, and
 * cloud_reg_addrs would compete with the addresses that Freshet sets. */
#include "slurm/conf_merge.h"

#include <string.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/hostlist.h"
#include "config/slurm_options.h"
#include "slurm/conf_program.h"
#include "slurm/release.h"

#define MIN_RESUME_TIMEOUT_MS (10 * MINUTE_MS)
/* Beyond the slowest boot: room to be refused and to try another pool. */
#define LAUNCH_ALLOWANCE_MS (5 * MINUTE_MS)
#define MAX_TIMEOUT_S 65533

static int64_t whole_seconds(int64_t duration_ms)
{
    return MAX(1, (duration_ms + SECOND_MS - 1) / SECOND_MS);
}

int64_t conf_resume_timeout_s(const struct config *config)
{
    int64_t timeout_ms = MIN_RESUME_TIMEOUT_MS;
    EACH (const struct nodeset_config, nodeset, config->nodesets)
        timeout_ms = MAX(timeout_ms, nodeset->boot_timeout_ms + LAUNCH_ALLOWANCE_MS);
    return MIN(whole_seconds(timeout_ms), MAX_TIMEOUT_S);
}

int64_t conf_idle_s(const struct nodeset_config *nodeset)
{
    return whole_seconds(nodeset->idle_ms);
}

/* A DEFAULT line with one shows that Slurm takes it, even where its release is not known. */
bool conf_nodes_have_suspend_time(const struct conf_site *site)
{
    EACH (const struct slurm_conf_entry, entry, site->defaults) {
        if (slurm_conf_is(entry, "NodeName") && slurm_conf_find(entry->options, "SuspendTime"))
            return true;
    }
    return site->release >= RELEASE_TIMING_EACH_NODE;
}

bool conf_nodes_can_forward(const GPtrArray *entries, int release)
{
    return release >= RELEASE_FORWARDING_BY_ADDRESS ||
           conf_has_word(entries, "SlurmctldParameters", "cloud_dns");
}

static const char *site_value(const struct conf_site *site, const char *key)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(site->entries, key);
    return entry && *entry->value ? entry->value : NULL;
}

static bool has_own_program(const struct conf_site *site, const char *key, const char *hook)
{
    const char *program = site_value(site, key);
    return program && !conf_is_hook(site->entries, program, hook);
}

struct conf_site *conf_site_new(const struct config *config, const GPtrArray *entries, int release)
{
    struct conf_site *site = g_new(struct conf_site, 1);
    *site = (struct conf_site){config, release, g_ptr_array_new(), g_ptr_array_new()};
    for (guint i = 0; entries && i < entries->len; i++) {
        struct slurm_conf_entry *entry = entries->pdata[i];
        if (entry->generated)
            continue;
        g_ptr_array_add(site->entries, entry);
        if (conf_is_defaults(entry))
            g_ptr_array_add(site->defaults, entry);
    }
    /* Without our lines it may well be incomplete. */
    struct problems *ignored = problems_new();
    site->nodes = conf_nodes_read(site->entries, release, ignored);
    problems_free(ignored);
    site->others = conf_other_nodes(site->nodes, config);
    site->saves_power =
        (config->slurm.other_resume || has_own_program(site, "ResumeProgram", "freshet-resume")) &&
        (config->slurm.other_suspend || has_own_program(site, "SuspendProgram", "freshet-suspend"));
    return site;
}

void conf_site_free(struct conf_site *site)
{
    g_ptr_array_unref(site->others);
    conf_nodes_free(site->nodes);
    g_ptr_array_unref(site->defaults);
    g_ptr_array_unref(site->entries);
    g_free(site);
}

static bool powers_down(const struct conf_site *site, const char *name)
{
    return site->saves_power && conf_node_suspends(g_hash_table_lookup(site->nodes->by_name, name));
}

bool conf_site_powers_down_nodes(const struct conf_site *site)
{
    EACH (const char, name, site->others) {
        if (powers_down(site, name))
            return true;
    }
    return false;
}

static char *number(int64_t value)
{
    return g_strdup_printf("%" G_GINT64_FORMAT, value);
}

static char *at_least(const struct conf_site *site, const char *key, int64_t least)
{
    return conf_number(site->entries, key, CONF_UNSET) >= least ? NULL : number(least);
}

static char *with_word(const struct conf_site *site, const char *key, const char *word)
{
    const char *list = site_value(site, key);
    if (conf_has_word(site->entries, key, word))
        return g_strdup(list);
    return list ? g_strconcat(list, ",", word, NULL) : g_strdup(word);
}

/* A limit may be what keeps the site's own machines from overloading their power supply. */
static char *resume_rate(const struct conf_site *site)
{
    int64_t rate = conf_number(site->entries, "ResumeRate", CONF_UNSET);
    return rate == 0 || (rate != CONF_UNSET && conf_site_powers_down_nodes(site)) ? NULL
                                                                                  : number(0);
}

static char *tree_width(const struct conf_site *site)
{
    if (conf_nodes_can_forward(site->entries, site->release))
        return NULL;
    return at_least(site, "TreeWidth", WIDEST_TREE);
}

/* A limit that our nodes would pass grows by them all, which keeps the room for dynamic nodes. */
static char *max_node_count(const struct conf_site *site)
{
    int64_t limit = conf_number(site->entries, "MaxNodeCount", CONF_INFINITE), added = 0;
    EACH (const struct nodeset_config, nodeset, site->config->nodesets) {
        EACH (const char, name, nodeset->nodes)
            added += !g_hash_table_contains(site->nodes->by_name, name);
    }
    bool has_room = limit >= g_hash_table_size(site->nodes->by_name) + added;
    return has_room || added == 0 ? NULL : number(limit + added);
}

/* The site's stays if nodes of its own may go by it, or if no nodeset asks for another. */
static char *suspend_time(const struct conf_site *site)
{
    bool idle_given = false;
    int64_t longest_s = 0; /* a node that is suspended too soon costs its next job a boot */
    EACH (const struct nodeset_config, nodeset, site->config->nodesets) {
        idle_given |= nodeset->idle_given;
        longest_s = MAX(longest_s, conf_idle_s(nodeset));
    }
    bool has_own = conf_number(site->entries, "SuspendTime", CONF_INFINITE) != CONF_INFINITE;
    if (site->config->nodesets->len == 0 ||
        (has_own && (!idle_given || conf_site_powers_down_nodes(site))))
        return NULL;
    return number(longest_s);
}

/* The static nodes, and the site's own that Slurm would begin to suspend: our hooks wake up a
 * SuspendTime that had no programs, and a global one of ours covers every node. */
static GPtrArray *nodes_to_keep_up(const struct conf_site *site, bool sets_suspend_time)
{
    GPtrArray *names = g_ptr_array_new();
    EACH (char, name, site->others) {
        const struct conf_node *node = g_hash_table_lookup(site->nodes->by_name, name);
        bool would_suspend = conf_node_suspends(node) || (sets_suspend_time && !node->kept_up);
        if (would_suspend && !powers_down(site, name) && !conf_node_is_cloud(node))
            g_ptr_array_add(names, name);
    }
    EACH (const struct nodeset_config, nodeset, site->config->nodesets)
        g_ptr_array_extend(names, nodeset->static_nodes, NULL, NULL);
    return names;
}

/* Ours go last, or a count of the site's would cover them. See conf_kept_up() for the commas. */
static char *exclusions(const struct conf_site *site, bool sets_suspend_time)
{
    const char *own = site_value(site, "SuspendExcNodes");
    g_autoptr(GPtrArray) listed = conf_kept_up(own ? own : "", site->release);
    g_autoptr(GHashTable) is_listed = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (char, name, listed)
        g_hash_table_add(is_listed, name);
    g_autoptr(GPtrArray) wanted = nodes_to_keep_up(site, sets_suspend_time);
    g_autoptr(GPtrArray) added = g_ptr_array_new();
    EACH (char, name, wanted) {
        if (!g_hash_table_contains(is_listed, name))
            g_ptr_array_add(added, name);
    }
    if (added->len == 0 || (own && g_ascii_strcasecmp(own, "ALL") == 0))
        return NULL;
    g_autofree char *list = hostlist_compress(added);
    if (own && strchr(own, ':') && strchr(list, ',')) {
        g_ptr_array_add(added, NULL);
        g_free(list);
        list = g_strjoinv(",", (char **)added->pdata);
    }
    return own ? g_strconcat(own, ",", list, NULL) : g_steal_pointer(&list);
}

static void add_gres_type(GString *list, GHashTable *seen, const char *name, size_t length)
{
    if (g_hash_table_add(seen, g_ascii_strdown(name, (gssize)length)))
        g_string_append_printf(list, "%s%.*s", list->len ? "," : "", (int)length, name);
}

static char *gres_types(const struct conf_site *site)
{
    const char *own = site_value(site, "GresTypes");
    g_autoptr(GString) list = g_string_new(own);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) own_names = g_strsplit(list->str, ",", -1);
    for (char **name = own_names; *name; name++)
        g_hash_table_add(seen, g_ascii_strdown(g_strstrip(*name), -1));
    bool has_any = false;
    EACH (const struct nodeset_config, nodeset, site->config->nodesets) {
        const struct slurm_option *more = slurm_option_find(nodeset->node_options, "Gres");
        g_auto(GStrv) items = g_strsplit(more ? more->value : "", ",", -1);
        has_any |= nodeset->gpus > 0 || more;
        if (nodeset->gpus > 0)
            add_gres_type(list, seen, "gpu", strlen("gpu"));
        for (char **item = items; *item; item++)
            add_gres_type(list, seen, *item, strcspn(*item, ":"));
    }
    return has_any ? g_strdup(list->str) : NULL;
}

static void setting_free(void *data)
{
    struct conf_setting *setting = data;
    g_free(setting->value);
    g_free(setting);
}

GPtrArray *conf_merge(const struct conf_site *site, bool hooks_only)
{
    bool can_requeue =
        site->release >= RELEASE_REQUEUEING_AT_BOOT && site->config->nodesets->len > 0;
    bool hides_cloud_nodes = site->release < FIRST_RELEASE_SHOWING_CLOUD_NODES;
    char *global_suspend_time = hooks_only ? suspend_time(site) : NULL;
    const struct conf_setting all[] = {
        {"ResumeRate", SETTING_OTHER, "Any other rate splits a job's nodes over several calls.",
         resume_rate(site)},
        {"SuspendRate", SETTING_OTHER, NULL, at_least(site, "SuspendRate", 0)},
        {"ResumeTimeout", SETTING_TIMEOUT, NULL,
         at_least(site, "ResumeTimeout", conf_resume_timeout_s(site->config))},
        {"SuspendTimeout", SETTING_TIMEOUT, NULL,
         at_least(site, "SuspendTimeout", SUSPEND_TIMEOUT_S)},
        {"TreeWidth", SETTING_OTHER, "Cloud nodes cannot forward messages to each other by name.",
         tree_width(site)},
        {"SchedulerParameters", SETTING_LIST,
         "Any batch job whose nodes cannot be had may then be given others.",
         can_requeue ? with_word(site, "SchedulerParameters", REQUEUE_PARAMETER) : NULL},
        {"PrivateData", SETTING_LIST, "`cloud` shows powered-down nodes.",
         hides_cloud_nodes ? with_word(site, "PrivateData", "cloud") : NULL},
        {"SuspendExcNodes", SETTING_LIST,
         "Static nodes stay up, and so do your own that did before.",
         exclusions(site, global_suspend_time != NULL)},
        {"SuspendTime", SETTING_OTHER,
         "The longest `idle`. It covers every node that is not excluded.", global_suspend_time},
        {"MaxNodeCount", SETTING_LIST, "Yours, and the nodes below.",
         hooks_only ? NULL : max_node_count(site)},
        {"GresTypes", SETTING_LIST,
         "gres.conf also needs the lines of `freshet slurm-conf --gres`.",
         hooks_only ? NULL : gres_types(site)},
    };
    GPtrArray *settings = g_ptr_array_new_with_free_func(setting_free);
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        g_ptr_array_add(settings, g_memdup2(&all[i], sizeof all[i]));
    return settings;
}

#include "slurm/conf_nodes.h"

#include <string.h>

#include "base/each.h"
#include "base/hostlist.h"

#define MAX_NODES HOSTLIST_MAX_NAMES
#define MAX_NUMBER (INT64_C(1) << 50)

struct reading {
    const GPtrArray *entries;
    struct conf_nodes *nodes;
    struct problems *problems;
    GHashTable *sets; /* a NodeSet's name -> GPtrArray of struct conf_node * */
};

int64_t conf_number(const GPtrArray *entries, const char *key, int64_t otherwise)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(entries, key);
    if (!entry)
        return otherwise;
    char *end;
    int64_t number = g_ascii_strtoll(entry->value, &end, 0);
    if (number < 0 || !g_ascii_strcasecmp(end, "INFINITE") || !g_ascii_strcasecmp(end, "UNLIMITED"))
        return CONF_INFINITE;
    bool in_k = g_ascii_strcasecmp(end, "k") == 0;
    if (end == entry->value || (*end && !in_k) || number > MAX_NUMBER)
        return otherwise;
    return in_k ? number * 1024 : number;
}

bool conf_has_word(const GPtrArray *entries, const char *key, const char *word)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(entries, key);
    g_auto(GStrv) words = g_strsplit(entry ? entry->value : "", ",", -1);
    for (char **each = words; *each; each++) {
        if (g_ascii_strcasecmp(g_strstrip(*each), word) == 0)
            return true;
    }
    return false;
}

int conf_point_at(struct problems *problems, const struct slurm_conf_entry *entry)
{
    problems->file = entry->file;
    return entry->line;
}

static bool is_line(const struct slurm_conf_entry *entry, const char *key)
{
    return g_ascii_strcasecmp(entry->key, key) == 0;
}

/* The line's options after `defaults`. A DEFAULT line is merged into those, and gives NULL. */
static GPtrArray *apply_defaults(GPtrArray *defaults, const struct slurm_conf_entry *entry)
{
    if (g_ascii_strcasecmp(entry->value, "DEFAULT") != 0) {
        GPtrArray *options = g_ptr_array_copy(defaults, NULL, NULL);
        g_ptr_array_extend(options, entry->options, NULL, NULL);
        return options;
    }
    EACH (struct slurm_conf_entry, option, entry->options) {
        g_ptr_array_remove(defaults, (void *)slurm_conf_find(defaults, option->key));
        g_ptr_array_add(defaults, option);
    }
    return NULL;
}

/* Empty, with a problem, if the list is wrong. */
static GPtrArray *expand(struct reading *reading, const struct slurm_conf_entry *entry,
                         const char *list)
{
    struct error err;
    GPtrArray *names = hostlist_expand(list, &err);
    if (!names)
        problems_error(reading->problems, conf_point_at(reading->problems, entry),
                       "%s: %s; correct the list", entry->key, err.text);
    return names ? names : g_ptr_array_new();
}

static void line_free(void *data)
{
    struct conf_line *line = data;
    g_ptr_array_unref(line->options);
    g_ptr_array_unref(line->names);
    g_free(line);
}

static void add_line(struct reading *reading, const struct slurm_conf_entry *entry,
                     GPtrArray *options)
{
    struct conf_line *line = g_new(struct conf_line, 1);
    *line = (struct conf_line){entry, options, expand(reading, entry, entry->value)};
    g_ptr_array_add(reading->nodes->lines, line);
    const char *repeated = NULL;
    EACH (char, name, line->names) {
        struct conf_node node = {line, .resume_timeout_s = CONF_UNSET,
                                 .suspend_time_s = CONF_UNSET};
        if (g_hash_table_contains(reading->nodes->by_name, name))
            repeated = name;
        else
            g_hash_table_insert(reading->nodes->by_name, name, g_memdup2(&node, sizeof node));
    }
    if (repeated)
        problems_error(reading->problems, conf_point_at(reading->problems, entry),
                       "node %s is defined twice; keep one", repeated);
}

static void read_lines(struct reading *reading)
{
    g_autoptr(GPtrArray) defaults = g_ptr_array_new();
    size_t count = 0;
    EACH (const struct slurm_conf_entry, entry, reading->entries) {
        GPtrArray *options = is_line(entry, "NodeName") ? apply_defaults(defaults, entry) : NULL;
        if (!options)
            continue;
        if ((count += hostlist_count(entry->value)) > MAX_NODES) {
            g_ptr_array_unref(options);
            problems_error(reading->problems, conf_point_at(reading->problems, entry),
                           "more than %d nodes in all; list fewer", MAX_NODES);
            return;
        }
        add_line(reading, entry, options);
    }
}

/* Every node, or those with the feature. */
static void add_all(struct reading *reading, GPtrArray *members, const char *feature)
{
    EACH (const struct conf_line, line, reading->nodes->lines) {
        if (feature && !conf_has_word(line->options, "Feature", feature) &&
            !conf_has_word(line->options, "Features", feature))
            continue;
        EACH (const char, name, line->names)
            g_ptr_array_add(members, g_hash_table_lookup(reading->nodes->by_name, name));
    }
}

/* The nodes (struct conf_node *) in a list of nodes, NodeSets and ALL. */
static GPtrArray *members_of(struct reading *reading, const struct slurm_conf_entry *entry,
                             const char *list)
{
    GPtrArray *members = g_ptr_array_new();
    g_autoptr(GPtrArray) names = *list ? expand(reading, entry, list) : g_ptr_array_new();
    EACH (const char, name, names) {
        GPtrArray *set = g_hash_table_lookup(reading->sets, name);
        struct conf_node *node = g_hash_table_lookup(reading->nodes->by_name, name);
        if (members->len > MAX_NODES)
            break;
        if (g_ascii_strcasecmp(name, "ALL") == 0)
            add_all(reading, members, NULL);
        else if (set)
            g_ptr_array_extend(members, set, NULL, NULL);
        else if (node)
            g_ptr_array_add(members, node);
    }
    return members;
}

static GPtrArray *listed_nodes(struct reading *reading, const GPtrArray *options)
{
    const struct slurm_conf_entry *list = slurm_conf_find(options, "Nodes");
    return list ? members_of(reading, list, list->value) : g_ptr_array_new();
}

static void read_sets(struct reading *reading)
{
    EACH (const struct slurm_conf_entry, entry, reading->entries) {
        if (!is_line(entry, "NodeSet"))
            continue;
        GPtrArray *members = listed_nodes(reading, entry->options);
        const struct slurm_conf_entry *feature = slurm_conf_find(entry->options, "Feature");
        if (feature)
            add_all(reading, members, feature->value);
        g_hash_table_insert(reading->sets, (char *)entry->value, members);
    }
}

static void read_partitions(struct reading *reading)
{
    g_autoptr(GPtrArray) defaults = g_ptr_array_new();
    EACH (const struct slurm_conf_entry, entry, reading->entries) {
        g_autoptr(GPtrArray) options =
            is_line(entry, "PartitionName") ? apply_defaults(defaults, entry) : NULL;
        if (!options)
            continue;
        int64_t timeout_s = conf_number(options, "ResumeTimeout", CONF_UNSET);
        int64_t suspend_s = conf_number(options, "SuspendTime", CONF_UNSET);
        bool kept_up = conf_has_word(reading->entries, "SuspendExcParts", entry->value);
        g_autoptr(GPtrArray) members = listed_nodes(reading, options);
        EACH (struct conf_node, node, members) {
            node->in_partition = true;
            node->kept_up |= kept_up;
            node->resume_timeout_s = MAX(node->resume_timeout_s, timeout_s);
            node->suspend_time_s = MAX(node->suspend_time_s, suspend_s);
        }
    }
}

/* "a[1-9]:2" spares any two of those, so it keeps no one node up. */
static void read_exclusions(struct reading *reading)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(reading->entries, "SuspendExcNodes");
    if (!entry)
        return;
    const char *list = entry->value, *colon = strrchr(list, ':');
    g_autoptr(GPtrArray) members =
        members_of(reading, entry, colon ? colon + strcspn(colon, ",") : list);
    EACH (struct conf_node, node, members)
        node->kept_up = true;
}

static void apply_globals(struct reading *reading)
{
    int64_t timeout_s = conf_number(reading->entries, "ResumeTimeout", CONF_UNSET);
    int64_t suspend_s = conf_number(reading->entries, "SuspendTime", CONF_UNSET);
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    add_all(reading, all, NULL);
    EACH (struct conf_node, node, all) {
        if (node->resume_timeout_s == CONF_UNSET)
            node->resume_timeout_s = timeout_s;
        if (node->suspend_time_s == CONF_UNSET)
            node->suspend_time_s = suspend_s;
    }
}

struct conf_nodes *conf_nodes_read(const struct slurm_conf *conf, struct problems *problems)
{
    struct conf_nodes *nodes = g_new(struct conf_nodes, 1);
    *nodes = (struct conf_nodes){g_ptr_array_new_with_free_func(line_free),
                                 g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free)};
    g_autoptr(GHashTable) sets =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    struct reading reading = {slurm_conf_entries(conf), nodes, problems, sets};
    read_lines(&reading);
    read_sets(&reading);
    read_partitions(&reading);
    read_exclusions(&reading);
    apply_globals(&reading);
    return nodes;
}

void conf_nodes_free(struct conf_nodes *nodes)
{
    g_hash_table_unref(nodes->by_name);
    g_ptr_array_unref(nodes->lines);
    g_free(nodes);
}

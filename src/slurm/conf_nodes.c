#include "slurm/conf_nodes.h"

#include <string.h>

#include "base/each.h"
#include "base/hostlist.h"
#include "config/slurm_options.h"
#include "slurm/release.h"

#define MAX_NODES HOSTLIST_MAX_NAMES
#define MAX_NUMBER (INT64_C(1) << 50)

struct reading {
    const GPtrArray *entries;
    struct conf_nodes *nodes;
    struct problems *problems;
    bool lacks_nodes; /* a NodeName line could not be read, so no name is known to be wrong */
};

/* What a list of nodes comes to. */
struct members {
    GPtrArray *nodes; /* struct conf_node * */
    char *unknown;    /* the first name that is neither a node nor a NodeSet, or NULL */
    bool takes_unnamed;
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

static int64_t factor(const GPtrArray *options, const char *key, int64_t otherwise)
{
    int64_t number = conf_number(options, key, otherwise);
    return MIN(number, CONF_MAX_FACTOR);
}

/* Slurm keeps CPUs only if it is the number of sockets, of cores or of threads. */
struct conf_layout conf_layout_of(const GPtrArray *options)
{
    int64_t cpus = conf_number(options, "CPUs", conf_number(options, "Procs", 0));
    int64_t boards = factor(options, "Boards", 1), cores = factor(options, "CoresPerSocket", 1);
    int64_t threads = cores * factor(options, "ThreadsPerCore", 1);
    int64_t sockets = boards * factor(options, "SocketsPerBoard", 0);
    if (sockets == 0)
        sockets = factor(options, "Sockets", 0);
    if (sockets == 0)
        sockets = cpus > 0 && threads > 0 && cpus % threads == 0 ? cpus / threads : boards;
    return (struct conf_layout){
        sockets, cpus == sockets || cpus == sockets * cores ? cpus : sockets * threads};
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

bool conf_is_defaults(const struct slurm_conf_entry *entry)
{
    return entry->options && g_ascii_strcasecmp(entry->value, "DEFAULT") == 0;
}

bool conf_is_neutral(const struct slurm_conf_entry *option)
{
    return !*option->value || g_str_equal(option->value, "0");
}

char *conf_shown_list(const GPtrArray *names)
{
    g_autofree char *list = hostlist_compress(names);
    return strlen(list) <= 100
               ? g_steal_pointer(&list)
               : g_strdup_printf("%s and %u more", (char *)names->pdata[0], names->len - 1);
}

/* The line's options after `defaults`. A DEFAULT line is merged into those, and gives NULL. */
static GPtrArray *apply_defaults(GPtrArray *defaults, const struct slurm_conf_entry *entry)
{
    if (!conf_is_defaults(entry)) {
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

static void report_twice(struct reading *reading, const char *kind, const char *name,
                         const struct slurm_conf_entry *first, const struct slurm_conf_entry *again)
{
    int line = conf_point_at(reading->problems, again);
    if (first != again && first->line == line && g_str_equal(first->file, again->file))
        problems_error(reading->problems, line,
                       "%s %s is defined twice, which stops slurmctld; include this file only once",
                       kind, name);
    else
        problems_error(reading->problems, line,
                       "%s %s is defined twice, here and at %s:%d, which stops slurmctld; %s", kind,
                       name, first->file, first->line,
                       first->generated != again->generated ? CONF_GENERATE_AGAIN : "keep one");
}

static void node_free(void *data)
{
    struct conf_node *node = data;
    g_slist_free(node->partitions);
    g_free(node);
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
    reading->lacks_nodes |= line->names->len == 0;
    if (repeated) {
        const struct conf_node *first = g_hash_table_lookup(reading->nodes->by_name, repeated);
        report_twice(reading, "node", repeated, first->line->entry, entry);
    }
}

static void read_lines(struct reading *reading)
{
    g_autoptr(GPtrArray) defaults = g_ptr_array_new();
    size_t count = 0;
    EACH (const struct slurm_conf_entry, entry, reading->entries) {
        GPtrArray *options =
            slurm_conf_is(entry, "NodeName") ? apply_defaults(defaults, entry) : NULL;
        if (!options)
            continue;
        if ((count += hostlist_count(entry->value)) > MAX_NODES) {
            g_ptr_array_unref(options);
            reading->lacks_nodes = true;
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

static struct members *members_new(void)
{
    struct members *members = g_new0(struct members, 1);
    members->nodes = g_ptr_array_new();
    return members;
}

static void members_free(void *data)
{
    struct members *members = data;
    g_ptr_array_unref(members->nodes);
    g_free(members->unknown);
    g_free(members);
}

/* ALL is a word only by itself. */
static void add_named(struct reading *reading, struct members *members, const GPtrArray *names)
{
    if (names->len == 1 && g_ascii_strcasecmp(names->pdata[0], "ALL") == 0) {
        add_all(reading, members->nodes, NULL);
        members->takes_unnamed = true;
        return;
    }
    EACH (const char, name, names) {
        const struct members *set = g_hash_table_lookup(reading->nodes->sets, name);
        struct conf_node *node = g_hash_table_lookup(reading->nodes->by_name, name);
        if (members->nodes->len > MAX_NODES)
            break;
        if (set) {
            g_ptr_array_extend(members->nodes, set->nodes, NULL, NULL);
            members->takes_unnamed |= set->takes_unnamed;
        } else if (node) {
            g_ptr_array_add(members->nodes, node);
        }
        if (!members->unknown && !reading->lacks_nodes)
            members->unknown = g_strdup(set ? set->unknown : node ? NULL : name);
    }
}

static struct members *listed_nodes(struct reading *reading, const GPtrArray *options)
{
    struct members *members = members_new();
    const struct slurm_conf_entry *list = slurm_conf_find(options, "Nodes");
    if (list && *list->value) {
        g_autoptr(GPtrArray) names = expand(reading, list, list->value);
        add_named(reading, members, names);
    }
    return members;
}

/* From the last to the first, since Slurm lets a NodeSet name later ones. */
static void read_sets(struct reading *reading)
{
    for (guint i = reading->entries->len; i-- > 0;) {
        const struct slurm_conf_entry *entry = reading->entries->pdata[i];
        if (!slurm_conf_is(entry, "NodeSet"))
            continue;
        struct members *members = listed_nodes(reading, entry->options);
        const struct slurm_conf_entry *feature = slurm_conf_find(entry->options, "Feature");
        if (feature) {
            add_all(reading, members->nodes, feature->value);
            members->takes_unnamed = true;
        }
        g_hash_table_insert(reading->nodes->sets, (char *)entry->value, members);
        if (g_hash_table_contains(reading->nodes->by_name, entry->value))
            problems_error(reading->problems, conf_point_at(reading->problems, entry),
                           "NodeSet %s has the name of a node, which stops newer releases of "
                           "slurmctld; rename one",
                           entry->value);
    }
}

static void partition_free(void *data)
{
    struct conf_partition *partition = data;
    g_ptr_array_unref(partition->options);
    g_free(partition);
}

static void add_partition(struct reading *reading, const struct slurm_conf_entry *entry,
                          GPtrArray *options, bool kept_up)
{
    struct members *members = listed_nodes(reading, options);
    struct conf_partition *partition = g_new(struct conf_partition, 1);
    const struct slurm_conf_entry *is_default = slurm_conf_find(options, "Default");
    *partition = (struct conf_partition){
        entry, g_ptr_array_ref(options), is_default && slurm_word_is_yes(is_default->value),
        conf_has_word(options, "State", "INACTIVE"), members->takes_unnamed};
    g_ptr_array_add(reading->nodes->partitions, partition);
    const struct conf_partition *first =
        g_hash_table_lookup(reading->nodes->partition_by_name, entry->value);
    if (first)
        report_twice(reading, "partition", entry->value, first->entry, entry);
    else
        g_hash_table_insert(reading->nodes->partition_by_name, (char *)entry->value, partition);
    if (members->unknown)
        problems_error(reading->problems, conf_point_at(reading->problems, entry),
                       "partition %s has %s, which is no node, and that stops slurmctld; define "
                       "it, or take it out",
                       entry->value, members->unknown);
    int64_t timeout_s = conf_number(options, "ResumeTimeout", CONF_UNSET);
    /* Slurm accepts this one on a DEFAULT line, and ignores it there. */
    int64_t suspend_s = conf_number(entry->options, "SuspendTime", CONF_UNSET);
    EACH (struct conf_node, node, members->nodes) {
        node->partitions = g_slist_prepend(node->partitions, partition);
        node->kept_up |= kept_up;
        node->resume_timeout_s = MAX(node->resume_timeout_s, timeout_s);
        node->suspend_time_s = MAX(node->suspend_time_s, suspend_s);
    }
    members_free(members);
}

static void read_partitions(struct reading *reading)
{
    const struct slurm_conf_entry *spared = slurm_conf_find(reading->entries, "SuspendExcParts");
    g_auto(GStrv) kept_up = g_strsplit(spared ? spared->value : "", ",", -1);
    g_autoptr(GPtrArray) defaults = g_ptr_array_new();
    EACH (const struct slurm_conf_entry, entry, reading->entries) {
        g_autoptr(GPtrArray) options =
            slurm_conf_is(entry, "PartitionName") ? apply_defaults(defaults, entry) : NULL;
        if (options)
            add_partition(reading, entry, options,
                          g_strv_contains((const char *const *)kept_up, entry->value));
    }
}

/* "a[1-9]:2" spares any two of those, so it keeps no one node up. Slurm 22.05 counts among all that
 * has come since the last count. 24.11 cuts such a list at every comma, even inside brackets. */
GPtrArray *conf_kept_up(const char *list, int release)
{
    bool cuts_at_commas = release >= RELEASE_CUTTING_EXCLUSIONS && strchr(list, ':');
    GPtrArray *kept = g_ptr_array_new_with_free_func(g_free);
    while (*list && kept->len <= MAX_NODES) {
        g_autofree char *part = g_strndup(list, strcspn(list, cuts_at_commas ? ":," : ":"));
        list += strlen(part);
        guint64 count = *list == ':' ? g_ascii_strtoull(list + 1, NULL, 10) : G_MAXUINT64;
        list += strcspn(list, ",");
        list += *list == ',';
        struct error ignored;
        GPtrArray *names = hostlist_count(part) <= count ? hostlist_expand(part, &ignored) : NULL;
        if (names)
            g_ptr_array_extend_and_steal(kept, names);
    }
    return kept;
}

static void read_exclusions(struct reading *reading, int release)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(reading->entries, "SuspendExcNodes");
    if (!entry)
        return;
    g_autoptr(GPtrArray) names = conf_kept_up(entry->value, release);
    struct members *members = members_new();
    add_named(reading, members, names);
    EACH (struct conf_node, node, members->nodes)
        node->kept_up = true;
    if (members->unknown)
        problems_warning(reading->problems, conf_point_at(reading->problems, entry),
                         "SuspendExcNodes has %s, which is no node, so Slurm may ignore the whole "
                         "list; take it out",
                         members->unknown);
    members_free(members);
}

static void apply_globals(struct reading *reading)
{
    int64_t timeout_s = conf_number(reading->entries, "ResumeTimeout", CONF_UNSET);
    int64_t suspend_s = conf_number(reading->entries, "SuspendTime", CONF_UNSET);
    EACH (const struct conf_line, line, reading->nodes->lines) {
        int64_t own_s = conf_number(line->options, "SuspendTime", CONF_UNSET);
        EACH (const char, name, line->names) {
            struct conf_node *node = g_hash_table_lookup(reading->nodes->by_name, name);
            if (node->resume_timeout_s == CONF_UNSET)
                node->resume_timeout_s = timeout_s;
            if (own_s != CONF_UNSET)
                node->suspend_time_s = own_s;
            else if (node->suspend_time_s == CONF_UNSET)
                node->suspend_time_s = suspend_s;
        }
    }
}

struct conf_nodes *conf_nodes_read(const GPtrArray *entries, int release, struct problems *problems)
{
    struct conf_nodes *nodes = g_new(struct conf_nodes, 1);
    *nodes = (struct conf_nodes){
        .lines = g_ptr_array_new_with_free_func(line_free),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, node_free),
        .sets = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, members_free),
        .partitions = g_ptr_array_new_with_free_func(partition_free),
        .partition_by_name = g_hash_table_new(g_str_hash, g_str_equal),
    };
    struct reading reading = {entries, nodes, problems};
    read_lines(&reading);
    read_sets(&reading);
    read_partitions(&reading);
    read_exclusions(&reading, release);
    apply_globals(&reading);
    return nodes;
}

void conf_nodes_free(struct conf_nodes *nodes)
{
    g_hash_table_unref(nodes->partition_by_name);
    g_ptr_array_unref(nodes->partitions);
    g_hash_table_unref(nodes->sets);
    g_hash_table_unref(nodes->by_name);
    g_ptr_array_unref(nodes->lines);
    g_free(nodes);
}

bool conf_node_is_cloud(const struct conf_node *node)
{
    const struct slurm_conf_entry *state = slurm_conf_find(node->line->options, "State");
    return state && g_ascii_strcasecmp(state->value, "CLOUD") == 0;
}

bool conf_node_suspends(const struct conf_node *node)
{
    return node->suspend_time_s != CONF_UNSET && node->suspend_time_s != CONF_INFINITE &&
           !node->kept_up;
}

GPtrArray *conf_other_nodes(const struct conf_nodes *nodes, const struct config *config)
{
    GPtrArray *others = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (!nodeset->hostlist)
            return others; /* its nodes could not be read, and may be any of these */
        EACH (char, name, nodeset->nodes)
            g_hash_table_add(seen, name);
    }
    EACH (const struct conf_line, line, nodes->lines) {
        EACH (char, name, line->names) {
            if (g_hash_table_add(seen, name))
                g_ptr_array_add(others, name);
        }
    }
    return others;
}

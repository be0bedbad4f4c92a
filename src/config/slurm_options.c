#include "config/slurm_options.h"

#include <string.h>

#include "base/each.h"

#define MAX_OPTIONS 100
#define MAX_VALUE_BYTES 4096

struct own_key {
    const char *key;
    const char *cure;
};

#define SHAPE_CURE "set the nodeset's cpus, sockets and threads_per_core"

static const struct own_key own_node_keys[] = {
    {"NodeName", "set the nodeset's nodes"},
    {"NodeAddr", "Freshet sets it at each launch"},
    {"NodeHostname", "Freshet sets it at each launch"},
    {"State", "it is always CLOUD"},
    {"CPUs", SHAPE_CURE},
    {"Procs", SHAPE_CURE},
    {"Boards", SHAPE_CURE},
    {"Sockets", SHAPE_CURE},
    {"SocketsPerBoard", SHAPE_CURE},
    {"CoresPerSocket", SHAPE_CURE},
    {"ThreadsPerCore", SHAPE_CURE},
    {"RealMemory", "set the nodeset's memory"},
    {"TmpDisk", "set the nodeset's scratch"},
    {"Feature", "set the nodeset's features"},
    {"Features", "set the nodeset's features"},
    {"Weight", "set the nodeset's weight"},
    {"SuspendTime", "set the nodeset's idle"},
    {NULL},
};

static const struct own_key own_partition_keys[] = {
    {"PartitionName", "the line above it names the partition"},
    {"Nodes", "name the partition in each nodeset's `partition`"},
    {"SuspendTime", "set each nodeset's idle"},
    {"ResumeTimeout", "set each nodeset's boot_timeout"},
    {NULL},
};

static const char *cure_for(const struct own_key *own, const char *key)
{
    while (own->key && g_ascii_strcasecmp(own->key, key) != 0)
        own++;
    return own->cure;
}

bool is_own_node_key(const char *key)
{
    return cure_for(own_node_keys, key) != NULL;
}

bool is_own_partition_key(const char *key)
{
    return cure_for(own_partition_keys, key) != NULL;
}

static void option_free(void *data)
{
    struct slurm_option *option = data;
    g_free(option->key);
    g_free(option->value);
    g_free(option);
}

GPtrArray *slurm_options_new(void)
{
    return g_ptr_array_new_with_free_func(option_free);
}

const struct slurm_option *slurm_option_find(const GPtrArray *options, const char *key)
{
    for (guint i = 0; options && i < options->len; i++) {
        const struct slurm_option *option = options->pdata[i];
        if (g_ascii_strcasecmp(option->key, key) == 0)
            return option;
    }
    return NULL;
}

/* A list is joined by commas, as Slurm writes one. NULL after a problem. */
static char *read_value(struct reader *reader, const struct tree *entry)
{
    if (entry->kind != TREE_LIST || entry->children->len == 0)
        return g_strdup(fields_scalar(reader, entry));
    g_autoptr(GString) joined = g_string_new(NULL);
    EACH (const struct tree, item, entry->children) {
        if (!fields_scalar(reader, item))
            return NULL;
        g_string_append_printf(joined, "%s%s", joined->len ? "," : "", item->text);
    }
    return g_strdup(joined->str);
}

static const char *value_problem(const char *key, const char *value)
{
    if (strlen(value) > MAX_VALUE_BYTES)
        return "is too long";
    for (const char *at = value; *at; at++) {
        if (g_ascii_iscntrl(*at) || *at == '"')
            return "holds a double quote or a control character, which slurm.conf cannot";
    }
    if (g_ascii_strcasecmp(key, "Gres") != 0)
        return NULL;
    if (!g_regex_match_simple("^[\\w.-]+(:[\\w.-]+)*(,[\\w.-]+(:[\\w.-]+)*)*\\z", value,
                              G_REGEX_RAW, 0))
        return "must be a list such as nvme:1,shard:8";
    if (g_regex_match_simple("(^|,)gpu(:|,|$)", value, G_REGEX_CASELESS, 0))
        return "may not have GPUs; set the nodeset's gpus and gpu_type";
    return NULL;
}

static void read_option(struct reader *reader, const struct tree *entry, const struct own_key *own,
                        GPtrArray *options)
{
    const char *key = entry->key;
    g_autofree char *value = NULL;
    if (!g_ascii_isalpha(*key) || key[strspn(key, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS)])
        problems_error(reader->problems, entry->line,
                       "\"%.80s\" is no key of Slurm's; write `Key: value`, as in MaxTime: 60",
                       key);
    else if (cure_for(own, key))
        problems_error(reader->problems, entry->line, "%s cannot be set here; %s", key,
                       cure_for(own, key));
    else if (slurm_option_find(options, key))
        problems_error(reader->problems, entry->line,
                       "%s is there twice, since Slurm ignores letter case; keep one", key);
    else
        value = read_value(reader, entry);
    const char *problem = value ? value_problem(key, value) : NULL;
    if (problem) {
        problems_error(reader->problems, entry->line, "%s %s", key, problem);
    } else if (value) {
        struct slurm_option option = {g_strdup(key), g_steal_pointer(&value), entry->line};
        g_ptr_array_add(options, g_memdup2(&option, sizeof option));
    }
}

static void read_options(struct reader *reader, const struct tree *section,
                         const struct own_key *own, GPtrArray *options)
{
    if (!fields_is_section(reader, section))
        return;
    if (section->children->len > MAX_OPTIONS) {
        problems_error(reader->problems, section->line, "%s has more than %d keys; Slurm has fewer",
                       section->key, MAX_OPTIONS);
        return;
    }
    EACH (const struct tree, entry, section->children)
        read_option(reader, entry, own, options);
}

void read_node_options(struct reader *reader, const struct field *field G_GNUC_UNUSED,
                       const struct tree *value, void *member)
{
    read_options(reader, value, own_node_keys, *(GPtrArray **)member);
}

void partition_config_free(void *data)
{
    struct partition_config *partition = data;
    g_free(partition->name);
    g_ptr_array_unref(partition->options);
    g_free(partition);
}

const GPtrArray *partition_options(const struct config *config, const char *name)
{
    const struct partition_config *partition = g_hash_table_lookup(config->partitions, name);
    return partition ? partition->options : NULL;
}

/* A misspelt name would leave the real partition without its limits. */
static void report_unused(struct reader *reader, const struct tree *entry, GHashTable *used)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autofree char **keys = (char **)g_hash_table_get_keys_as_array(used, NULL);
    for (char **key = keys; *key; key++)
        g_ptr_array_add(names, *key);
    g_autofree char *cure =
        names->len ? problems_suggest(entry->key, names) : g_strdup("remove it");
    problems_error(reader->problems, entry->line, "no nodeset has `partition: %s`; %s", entry->key,
                   cure);
}

void partitions_read(struct reader *reader, const struct tree *section)
{
    if (!fields_is_section(reader, section))
        return;
    g_autoptr(GHashTable) used = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct nodeset_config, nodeset, reader->config->nodesets) {
        EACH (char, name, nodeset->partitions)
            g_hash_table_add(used, name);
    }
    bool has_unused = false;
    EACH (const struct tree, entry, section->children) {
        if (!fields_check_name(reader, entry->line, "partition", entry->key))
            continue;
        struct partition_config *partition = g_new(struct partition_config, 1);
        *partition = (struct partition_config){g_strdup(entry->key), slurm_options_new()};
        g_hash_table_insert(reader->config->partitions, partition->name, partition);
        read_options(reader, entry, own_partition_keys, partition->options);
        /* Once, as each suggestion looks at every name. */
        if (!has_unused && (has_unused = !g_hash_table_contains(used, entry->key)))
            report_unused(reader, entry, used);
    }
}

bool slurm_word_is_yes(const char *value)
{
    return g_regex_match_simple("^(yes|up|true|1)$", value, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

#include "config/nodesets.h"

#include <string.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/hostlist.h"
#include "config/pools.h"
#include "config/shapes.h"
#include "config/slurm_options.h"
#include "config/warm.h"

#define DEFAULT_IDLE_MS (10 * MINUTE_MS)
#define MAX_NODES 500000 /* in all nodesets together */

#define NODESET(member) offsetof(struct nodeset_config, member)

static const char *const strategies[] = {"all-or-nothing", "greedy-all-or-nothing", "best-effort",
                                         NULL};
static const char *const spot_users[] = {"all", "requeueable", NULL};

/* Not those that stop, continue or kill a job, which would undo the order of an eviction. */
static const char *const notice_signals[] = {"USR1", "USR2", "HUP", "INT", "QUIT",
                                             "ALRM", "TERM", "URG", NULL};

static void read_signal(struct reader *reader, const struct field *field G_GNUC_UNUSED,
                        const struct tree *value, void *member)
{
    const char *text = fields_scalar(reader, value);
    if (!text)
        return;
    const char *name = text + (g_ascii_strncasecmp(text, "SIG", 3) == 0 ? 3 : 0);
    for (const char *const *each = notice_signals; *each; each++) {
        if (g_ascii_strcasecmp(name, *each) == 0) {
            *(const char **)member = *each;
            return;
        }
    }
    g_autofree char *names = g_strjoinv(", ", (char **)notice_signals);
    problems_error(reader->problems, value->line, "notice_signal must be one of %s", names);
}

static const struct field nodeset_fields[] = {
    {"nodes", read_later},
    {"max", read_later},
    {"cpus", read_count, NODESET(cpus), .positive = true},
    {"memory", read_size, NODESET(memory_mib), .positive = true},
    {"pools", read_later, .required = true},
    {"threads_per_core", read_count, NODESET(threads_per_core), .positive = true},
    {"sockets", read_count, NODESET(sockets), .positive = true},
    {"scratch", read_size, NODESET(scratch_mib)},
    {"gpus", read_count, NODESET(gpus)},
    {"gpu_type", read_name, NODESET(gpu_type)},
    {"features", read_words, NODESET(features)},
    {"partition", read_words, NODESET(partitions)},
    {"node_options", read_node_options, NODESET(node_options)},
    {"weight", read_count, NODESET(weight)},
    {"boot_timeout", read_duration, NODESET(boot_timeout_ms), .positive = true},
    {"idle", read_duration, NODESET(idle_ms), .positive = true},
    {"strategy", read_choice, NODESET(strategy), .choices = strategies},
    {"single_pool", read_flag, NODESET(single_pool)},
    {"spot_for", read_choice, NODESET(spot_for), .choices = spot_users},
    {"notice_signal", read_signal, NODESET(notice_signal)},
    {"static", read_later},
    {"warm", read_warm, NODESET(warm)},
    {NULL},
};

void nodeset_config_free(void *data)
{
    struct nodeset_config *nodeset = data;
    g_free(nodeset->name);
    g_free(nodeset->hostlist);
    g_ptr_array_unref(nodeset->nodes);
    g_ptr_array_unref(nodeset->static_nodes);
    g_array_unref(nodeset->warm);
    g_free(nodeset->gpu_type);
    g_ptr_array_unref(nodeset->features);
    g_ptr_array_unref(nodeset->partitions);
    g_ptr_array_unref(nodeset->node_options);
    g_ptr_array_unref(nodeset->pools);
    g_free(nodeset);
}

/* Slurm gives these two a meaning of their own wherever a node is named. */
static bool check_unreserved(struct reader *reader, int line, const char *name)
{
    if (g_ascii_strcasecmp(name, "ALL") != 0 && g_ascii_strcasecmp(name, "DEFAULT") != 0)
        return true;
    problems_error(reader->problems, line, "Slurm reserves the name %s; choose another", name);
    return false;
}

static GPtrArray *expand(struct reader *reader, const struct tree *value)
{
    if (!fields_scalar(reader, value))
        return NULL;
    struct error err;
    GPtrArray *names = hostlist_expand(value->text, &err);
    if (!names)
        problems_error(reader->problems, value->line, "%s: %s", value->key, err.text);
    else if (names->len == 0)
        problems_error(reader->problems, value->line, "%s names no node; add one", value->key);
    return names;
}

static bool claim_node(struct reader *reader, int line, struct nodeset_config *nodeset,
                       const char *name, GHashTable *owners)
{
    const struct nodeset_config *owner = g_hash_table_lookup(owners, name);
    if (owner == nodeset) {
        problems_error(reader->problems, line, "node %s is listed twice; keep one", name);
    } else if (owner) {
        problems_error(reader->problems, line,
                       "nodeset %s overlaps nodeset %s (line %d) at %s; give each node to one",
                       nodeset->name, owner->name, owner->line, name);
    } else if (g_hash_table_size(owners) == MAX_NODES) {
        problems_error(reader->problems, line, "more than %d nodes in all; list fewer", MAX_NODES);
    } else if (fields_check_name(reader, line, "nodes", name) &&
               check_unreserved(reader, line, name)) {
        char *copy = g_strdup(name);
        g_ptr_array_add(nodeset->nodes, copy);
        return g_hash_table_insert(owners, copy, nodeset);
    }
    return false;
}

/* `owners` maps each node's name to its nodeset. */
static bool read_nodes(struct reader *reader, const struct tree *value,
                       struct nodeset_config *nodeset, GHashTable *owners)
{
    g_autoptr(GPtrArray) names = expand(reader, value);
    if (!names)
        return false;
    EACH (const char, name, names)
        if (!claim_node(reader, value->line, nodeset, name, owners))
            return false;
    /* Spaces separate names too, but would end the value in slurm.conf. */
    nodeset->hostlist =
        strpbrk(value->text, " \t") ? hostlist_compress(names) : g_strdup(value->text);
    return true;
}

static bool read_max(struct reader *reader, const struct tree *value,
                     struct nodeset_config *nodeset, GHashTable *owners)
{
    int count = 0;
    read_count(reader, &(struct field){.positive = true}, value, &count);
    g_autofree char *hostlist = count == 1 ? g_strdup_printf("%s-1", nodeset->name)
                                           : g_strdup_printf("%s-[1-%d]", nodeset->name, count);
    struct tree nodes = *value;
    nodes.text = hostlist;
    return count > 0 && read_nodes(reader, &nodes, nodeset, owners);
}

static bool read_nodes_or_max(struct reader *reader, const struct tree *entry,
                              struct nodeset_config *nodeset, GHashTable *owners)
{
    const struct tree *nodes = tree_find(entry, "nodes"), *max = tree_find(entry, "max");
    if (nodes && max)
        problems_error(reader->problems, max->line, "%s has both nodes and max; keep one",
                       nodeset->name);
    if (!nodes && !max && (entry->kind == TREE_MAP || entry->kind == TREE_EMPTY))
        problems_error(reader->problems, entry->line, "%s has no nodes; add them, or max",
                       nodeset->name);
    return nodes ? read_nodes(reader, nodes, nodeset, owners)
                 : max && read_max(reader, max, nodeset, owners);
}

static void read_static_count(struct reader *reader, const struct tree *value,
                              struct nodeset_config *nodeset)
{
    int count = 0;
    read_count(reader, &(struct field){0}, value, &count);
    if ((guint)count > nodeset->nodes->len) {
        problems_error(reader->problems, value->line,
                       "static is %d, but the nodeset has %u nodes; lower it", count,
                       nodeset->nodes->len);
        return;
    }
    for (int i = 0; i < count; i++)
        g_ptr_array_add(nodeset->static_nodes, g_strdup(nodeset->nodes->pdata[i]));
}

static void read_static(struct reader *reader, const struct tree *value,
                        struct nodeset_config *nodeset, GHashTable *owners)
{
    if (value->text && !value->text[strspn(value->text, G_CSET_DIGITS "+-.")]) {
        read_static_count(reader, value, nodeset);
        return;
    }
    g_autoptr(GPtrArray) names = expand(reader, value);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; names && i < names->len; i++) {
        char *name = names->pdata[i];
        if (g_hash_table_lookup(owners, name) != nodeset) {
            problems_error(reader->problems, value->line,
                           "static node %s is not among this nodeset's nodes; remove it", name);
            return;
        }
        if (g_hash_table_add(seen, name))
            g_ptr_array_add(nodeset->static_nodes, g_strdup(name));
    }
}

static void check_shape(struct reader *reader, struct nodeset_config *nodeset)
{
    if (nodeset->gpu_type && nodeset->gpus == 0 && reader->need >= NEED_SHAPES && nodeset->cpus)
        problems_error(reader->problems, nodeset->line, "%s has a gpu_type but no gpus; add them",
                       nodeset->name);
    if (nodeset->threads_per_core > 0 && nodeset->cpus % nodeset->threads_per_core != 0)
        problems_warning(reader->problems, nodeset->line,
                         "the cpus of %s are no multiple of threads_per_core; check both",
                         nodeset->name);
    if (nodeset->lines.sockets && nodeset->sockets && nodeset->cpus &&
        nodeset_cores(nodeset) % nodeset->sockets != 0) {
        problems_error(reader->problems, nodeset->lines.sockets,
                       "the %d cores of %s do not divide among %d sockets; check cpus, "
                       "threads_per_core and sockets",
                       nodeset_cores(nodeset), nodeset->name, nodeset->sockets);
        nodeset->sockets = 0;
    }
}

/* A partition may be called `all`, though a node may not. */
static void check_partitions(struct reader *reader, const struct tree *given,
                             struct nodeset_config *nodeset)
{
    nodeset->partition_given = nodeset->partitions->len > 0;
    if (given && given->kind == TREE_LIST && given->children->len == 0)
        problems_error(reader->problems, given->line, "partition is empty; name one, or remove it");
    EACH (const char, name, nodeset->partitions) {
        if (g_ascii_strcasecmp(name, "ALL") != 0)
            check_unreserved(reader, nodeset->line, name);
    }
    if (!nodeset->partition_given)
        g_ptr_array_add(nodeset->partitions, g_strdup(DEFAULT_PARTITION));
}

static void check_spot_for(struct reader *reader, const struct tree *key,
                           const struct nodeset_config *nodeset)
{
    if (nodeset->spot_for == SPOT_FOR_ALL || nodeset->pools->len == 0)
        return;
    EACH (const struct pool_config, pool, nodeset->pools) {
        if (pool->market != MARKET_SPOT)
            return;
    }
    problems_warning(reader->problems, key->line,
                     "nodeset %s has only spot pools, so srun, salloc and --no-requeue jobs get no "
                     "instance there; add an on-demand pool, or remove spot_for",
                     nodeset->name);
}

static void read_nodeset(struct reader *reader, const struct tree *entry, const struct tree *clouds,
                         GHashTable *owners)
{
    struct nodeset_config *nodeset = g_new(struct nodeset_config, 1);
    *nodeset = (struct nodeset_config){
        .name = g_strdup(entry->key),
        .line = entry->line,
        .nodes = g_ptr_array_new_with_free_func(g_free),
        .static_nodes = g_ptr_array_new_with_free_func(g_free),
        .warm = g_array_new(FALSE, FALSE, sizeof(struct warm_hours)),
        .features = g_ptr_array_new_with_free_func(g_free),
        .partitions = g_ptr_array_new_with_free_func(g_free),
        .node_options = slurm_options_new(),
        .boot_timeout_ms = reader->config->boot.timeout_ms,
        .idle_ms = DEFAULT_IDLE_MS,
        .idle_given = tree_find(entry, "idle") != NULL,
        .single_pool = true,
        .pools = g_ptr_array_new_with_free_func(pool_config_free),
    };
    g_ptr_array_add(reader->config->nodesets, nodeset);
    if (fields_check_name(reader, entry->line, "nodeset", entry->key))
        check_unreserved(reader, entry->line, entry->key);
    fields_read(reader, nodeset_fields, entry, nodeset);

    const struct tree *kept_up = tree_find(entry, "static");
    if (read_nodes_or_max(reader, entry, nodeset, owners) && kept_up)
        read_static(reader, kept_up, nodeset, owners);
    warm_check(reader, nodeset);
    const struct tree *pools = tree_find(entry, "pools");
    if (pools)
        pools_read(reader, pools, clouds, nodeset);
    check_spot_for(reader, tree_find(entry, "spot_for"), nodeset);
    nodeset_take_types(reader, entry, nodeset);
    check_shape(reader, nodeset);
    check_partitions(reader, tree_find(entry, "partition"), nodeset);
}

const struct nodeset_config *nodesets_find(const struct config *config, const char *name)
{
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (g_strcmp0(nodeset->name, name) == 0)
            return nodeset;
    }
    return NULL;
}

void nodesets_read(struct reader *reader, const struct tree *section, const struct tree *clouds)
{
    if (!fields_is_section(reader, section))
        return;
    g_autoptr(GHashTable) owners = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct tree, entry, section->children) {
        if (g_hash_table_size(owners) == MAX_NODES && reader->problems->error_count > 0)
            break;
        read_nodeset(reader, entry, clouds, owners);
    }
}

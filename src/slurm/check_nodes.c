/* Nodes are judged in groups, those of one nodeset on one NodeName line, so that a mistake is
 * reported once. A value that freshet.yaml got wrong is 0 here, and is not compared. */
#include "base/clock.h"
#include "base/each.h"
#include "base/hostlist.h"
#include "capacity/gres.h"
#include "slurm/check.h"
#include "slurm/conf_nodes.h"

#define DEFAULT_RESUME_TIMEOUT_S 60
#define LONGEST_TIMEOUT_S 65533
#define MAX_FACTOR 32767 /* so that the product of four cannot overflow */
#define NUMBER "%" G_GINT64_FORMAT

struct group {
    const struct config *config;
    const GPtrArray *entries;
    const struct conf_nodes *nodes;
    struct problems *problems;
    const struct nodeset_config *nodeset;
    GHashTable *is_static; /* a set of names */
    const struct conf_line *line;
    const GPtrArray *names;
};

/* Short enough to leave room for the cure. */
static char *shown_list(const GPtrArray *names)
{
    g_autofree char *list = hostlist_compress(names);
    return strlen(list) <= 100
               ? g_steal_pointer(&list)
               : g_strdup_printf("%s and %u more", (char *)names->pdata[0], names->len - 1);
}

/* At the key's own line, which may be a DEFAULT one; else at the nodes'. */
static int line_of(const struct group *group, const char *key)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(group->line->options, key);
    return conf_point_at(group->problems, entry ? entry : group->line->entry);
}

static void compare(const struct group *group, const char *key, int64_t theirs, const char *our_key,
                    int64_t ours)
{
    if (theirs == ours)
        return;
    g_autofree char *list = shown_list(group->names);
    problems_error(group->problems, line_of(group, key),
                   "%s: %s comes to " NUMBER ", but nodeset %s (line %d) has %s " NUMBER
                   "; make them agree",
                   list, key, theirs, group->nodeset->name, group->nodeset->line, our_key, ours);
}

static int64_t factor(const GPtrArray *options, const char *key, int64_t otherwise)
{
    int64_t number = conf_number(options, key, otherwise);
    return MIN(number, MAX_FACTOR);
}

/* Slurm keeps CPUs only if it is the number of sockets, of cores or of threads. */
static int64_t count_cpus(const GPtrArray *options)
{
    int64_t cpus = conf_number(options, "CPUs", conf_number(options, "Procs", 0));
    int64_t boards = factor(options, "Boards", 1), cores = factor(options, "CoresPerSocket", 1);
    int64_t threads = cores * factor(options, "ThreadsPerCore", 1);
    int64_t sockets = boards * factor(options, "SocketsPerBoard", 0);
    if (sockets == 0)
        sockets = factor(options, "Sockets", 0);
    if (sockets == 0)
        sockets = cpus > 0 && threads > 0 && cpus % threads == 0 ? cpus / threads : boards;
    return cpus == sockets || cpus == sockets * cores ? cpus : sockets * threads;
}

static void check_gpus(const struct group *group)
{
    const struct nodeset_config *nodeset = group->nodeset;
    const struct slurm_conf_entry *entry = slurm_conf_find(group->line->options, "Gres");
    struct span offered = span_of(entry ? entry->value : "");
    struct gres gpus = {span_of("gpu"), span_of("")};
    int64_t count = gres_offered(offered, &gpus);
    compare(group, "Gres", count, "gpus", nodeset->gpus);
    gpus.type = span_of(nodeset->gpu_type ? nodeset->gpu_type : "");
    if (gres_offered(offered, &gpus) != count)
        problems_error(group->problems, line_of(group, "Gres"),
                       "nodeset %s (line %d) has gpu_type %s, but Gres is %s; set Gres=gpu:%s:%d",
                       nodeset->name, nodeset->line, nodeset->gpu_type, offered.start,
                       nodeset->gpu_type, nodeset->gpus);
    if (count > 0 && !conf_has_word(group->entries, "GresTypes", "gpu"))
        problems_error(group->problems, line_of(group, "Gres"),
                       "Slurm ignores these GPUs; add gpu to GresTypes");
}

static void check_shape(const struct group *group)
{
    const struct nodeset_config *nodeset = group->nodeset;
    const GPtrArray *options = group->line->options;
    if (nodeset->cpus)
        compare(group, "CPUs", count_cpus(options), "cpus", nodeset->cpus);
    if (nodeset->threads_per_core)
        compare(group, "ThreadsPerCore", conf_number(options, "ThreadsPerCore", 1),
                "threads_per_core", nodeset->threads_per_core);
    if (nodeset->memory_mib)
        compare(group, "RealMemory", conf_number(options, "RealMemory", 1), "memory (in MiB)",
                nodeset->memory_mib);
    check_gpus(group);
    if (!conf_has_word(options, "State", "CLOUD"))
        problems_error(group->problems, line_of(group, "State"),
                       "the nodes of nodeset %s are not cloud nodes; set State=CLOUD",
                       nodeset->name);
}

static int64_t resume_timeout_s(const struct conf_node *node)
{
    return node->resume_timeout_s == CONF_UNSET ? DEFAULT_RESUME_TIMEOUT_S : node->resume_timeout_s;
}

/* `freshet slurm-conf` gives nodesets that share a SuspendTime the longest `idle`. */
static bool is_some_idle_time(const struct group *group, int64_t suspend_time_s)
{
    int64_t suspend_ms = MIN(suspend_time_s, G_MAXINT32) * SECOND_MS;
    EACH (const struct nodeset_config, nodeset, group->config->nodesets) {
        if (nodeset->idle_ms >= group->nodeset->idle_ms &&
            ABS(suspend_ms - nodeset->idle_ms) < SECOND_MS)
            return true;
    }
    return false;
}

enum flaw {
    NO_PARTITION,
    OUTLASTS_SLURM,
    HURRIED,
    NEVER_SUSPENDED,
    KEPT_UP,
    OTHER_IDLE,
    NOT_KEPT_UP,
    FLAWS
};

static bool has_flaw(const struct group *group, const char *name, enum flaw flaw)
{
    const struct conf_node *node = g_hash_table_lookup(group->nodes->by_name, name);
    bool is_static = g_hash_table_contains(group->is_static, name);
    bool suspends = node->suspend_time_s != CONF_UNSET && node->suspend_time_s != CONF_INFINITE;
    int64_t timeout_s = resume_timeout_s(node), boot_ms = group->nodeset->boot_timeout_ms;
    switch (flaw) {
    case NO_PARTITION:
        return !node->in_partition;
    case OUTLASTS_SLURM:
        return timeout_s < LONGEST_TIMEOUT_S && timeout_s * SECOND_MS < boot_ms;
    case HURRIED:
        return boot_ms == 0 && timeout_s <= DEFAULT_RESUME_TIMEOUT_S;
    case NEVER_SUSPENDED:
        return !is_static && node->suspend_time_s == CONF_UNSET;
    case KEPT_UP:
        return !is_static && (node->kept_up || node->suspend_time_s == CONF_INFINITE);
    case OTHER_IDLE:
        return group->nodeset->idle_given && group->nodeset->idle_ms && !is_static && suspends &&
               !node->kept_up && !is_some_idle_time(group, node->suspend_time_s);
    default:
        return is_static && suspends && !node->kept_up;
    }
}

static const struct {
    bool is_error;
    const char *key; /* the global line to point at, if there is one */
    const char *message;
} flaws[FLAWS] = {
    [NO_PARTITION] = {false, "", "in no partition, so no job can run there; add them to one"},
    [OUTLASTS_SLURM] = {true, "ResumeTimeout",
                        "ResumeTimeout is shorter than the boot timeout, so Slurm gives up first; "
                        "raise it, or lower boot_timeout or boot.timeout"},
    [HURRIED] = {false, "ResumeTimeout",
                 "ResumeTimeout is a minute or less, and few instances boot so fast; set "
                 "ResumeTimeout=600"},
    [NEVER_SUSPENDED] = {true, "",
                         "no SuspendTime applies, so idle instances would run for ever; set it on "
                         "their partition"},
    [KEPT_UP] = {false, "SuspendExcNodes",
                 "never suspended, yet not static; count them in `static`, or take them out of "
                 "SuspendExcNodes, SuspendExcParts or an infinite SuspendTime"},
    [OTHER_IDLE] = {false, "",
                    "SuspendTime is not their `idle`, and Slurm goes by SuspendTime; make them "
                    "agree"},
    [NOT_KEPT_UP] = {true, "SuspendExcNodes",
                     "static, but Slurm would suspend them; add them to SuspendExcNodes"},
};

static void check_power_saving(const struct group *group)
{
    for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
        g_autoptr(GPtrArray) names = g_ptr_array_new();
        EACH (char, name, group->names) {
            if (has_flaw(group, name, flaw))
                g_ptr_array_add(names, name);
        }
        if (names->len == 0)
            continue;
        g_autofree char *list = shown_list(names);
        const struct slurm_conf_entry *entry = slurm_conf_find(group->entries, flaws[flaw].key);
        int line = conf_point_at(group->problems, entry ? entry : group->line->entry);
        (flaws[flaw].is_error ? problems_error : problems_warning)(group->problems, line, "%s: %s",
                                                                   list, flaws[flaw].message);
    }
}

static void report_undefined(const struct group *group, const GPtrArray *names)
{
    g_autofree char *list = shown_list(names);
    group->problems->file = group->config->path;
    problems_error(group->problems, group->nodeset->line,
                   "%s: not in %s; add the NodeName line that `freshet slurm-conf` prints", list,
                   group->config->slurm.conf);
}

static void check_nodeset(struct group group)
{
    g_autoptr(GHashTable) is_static = group.is_static = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (char, name, group.nodeset->static_nodes)
        g_hash_table_add(is_static, name);
    g_autoptr(GHashTable) by_line =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    EACH (char, name, group.nodeset->nodes) {
        const struct conf_node *node = g_hash_table_lookup(group.nodes->by_name, name);
        void *line = node ? (void *)node->line : NULL;
        if (!g_hash_table_contains(by_line, line))
            g_hash_table_insert(by_line, line, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(by_line, line), name);
    }
    if (g_hash_table_contains(by_line, NULL))
        report_undefined(&group, g_hash_table_lookup(by_line, NULL));
    EACH (const struct conf_line, line, group.nodes->lines) {
        group.line = line;
        group.names = g_hash_table_lookup(by_line, line);
        if (group.names) {
            check_shape(&group);
            check_power_saving(&group);
        }
    }
}

static void check_unclaimed(const struct config *config, const struct conf_nodes *nodes,
                            struct problems *problems)
{
    g_autoptr(GHashTable) claimed = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (!nodeset->hostlist)
            return; /* its nodes could not be read, and may be any of these */
        EACH (char, name, nodeset->nodes)
            g_hash_table_add(claimed, name);
    }
    EACH (const struct conf_line, line, nodes->lines) {
        g_autoptr(GPtrArray) names = g_ptr_array_new();
        EACH (char, name, line->names) {
            if (!g_hash_table_contains(claimed, name))
                g_ptr_array_add(names, name);
        }
        if (names->len == 0 || !conf_has_word(line->options, "State", "CLOUD"))
            continue;
        g_autofree char *list = shown_list(names);
        problems_error(problems, conf_point_at(problems, line->entry),
                       "%s: cloud nodes in no nodeset, so nothing starts them; add them to one, or "
                       "set slurm.other_nodes",
                       list);
    }
}

void slurm_check_nodes(const struct config *config, const struct slurm_conf *conf,
                       struct problems *problems)
{
    struct conf_nodes *nodes = conf_nodes_read(conf, problems);
    EACH (const struct nodeset_config, nodeset, config->nodesets)
        check_nodeset((struct group){config, slurm_conf_entries(conf), nodes, problems, nodeset});
    if (!config->slurm.other_resume)
        check_unclaimed(config, nodes, problems);
    conf_nodes_free(nodes);
}

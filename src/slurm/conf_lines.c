/* Two settings are left out on purpose: idle_on_node_suspend clears administrators' drains, and
 * cloud_reg_addrs would compete with the addresses that Freshet sets. */
#include "slurm/conf_lines.h"

#include <string.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/hostlist.h"
#include "slurm/conf_nodes.h"

#define DEFAULT_PARTITION "cloud"
#define MIN_RESUME_TIMEOUT_MS (10 * MINUTE_MS)
/* Beyond the slowest boot: room to be refused and to try another pool. */
#define LAUNCH_ALLOWANCE_MS (5 * MINUTE_MS)
#define MAX_TIMEOUT_S 65533
#define SUSPEND_TIMEOUT_S 30

int conf_lines_parse_release(const char *version)
{
    char *end = NULL;
    gint64 year = g_ascii_strtoll(version + strcspn(version, "0123456789"), &end, 10);
    if (year < 1 || year > 99 || *end != '.')
        return SLURM_RELEASE_UNKNOWN;
    gint64 month = g_ascii_strtoll(end + 1, NULL, 10);
    return month >= 1 && month <= 12 ? (int)(year * 100 + month) : SLURM_RELEASE_UNKNOWN;
}

static int64_t whole_seconds(int64_t duration_ms)
{
    return MAX(1, (duration_ms + SECOND_MS - 1) / SECOND_MS);
}

static void add_program(GString *out, const char *key, const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    const char *quote = strpbrk(path, " \t") ? "\"" : "";
    g_autoptr(GString) value = g_string_new(path);
    g_string_replace(value, "#", "\\#", 0);
    g_string_append_printf(out, "%s=%s%s%s\n", key, quote, value->str, quote);
}

static void add_hooks(GString *out, const struct conf_lines_options *options)
{
    add_program(out, "ResumeProgram", options->hook_dir, "freshet-resume");
    add_program(out, "SuspendProgram", options->hook_dir, "freshet-suspend");
    add_program(out, "ResumeFailProgram", options->hook_dir, "freshet-resume-fail");
    if (options->prolog)
        add_program(out, "PrologSlurmctld", options->prolog, NULL);
    else
        add_program(out, "PrologSlurmctld", options->hook_dir, "freshet-prolog");
}

static void add_static_nodes(GString *out, const struct config *config)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (struct nodeset_config, nodeset, config->nodesets)
        g_ptr_array_extend(names, nodeset->static_nodes, NULL, NULL);
    if (names->len == 0)
        return;
    g_autofree char *list = hostlist_compress(names);
    g_string_append_printf(out, "SuspendExcNodes=%s\n", list);
}

/* Slurm goes by a key's last line, so ours must repeat what the list holds already. */
static void add_to_list(GString *out, const GPtrArray *existing, const char *key, const char *word)
{
    const struct slurm_conf_entry *list = existing ? slurm_conf_find(existing, key) : NULL;
    if (!list || !*list->value)
        g_string_append_printf(out, "%s=%s\n", key, word);
    else if (conf_has_word(existing, key, word))
        g_string_append_printf(out, "%s=%s\n", key, list->value);
    else
        g_string_append_printf(out, "%s=%s,%s\n", key, list->value, word);
}

static void add_power_saving(GString *out, const struct config *config,
                             const struct conf_lines_options *options)
{
    int64_t timeout_ms = MIN_RESUME_TIMEOUT_MS;
    EACH (struct nodeset_config, nodeset, config->nodesets)
        timeout_ms = MAX(timeout_ms, nodeset->boot_timeout_ms + LAUNCH_ALLOWANCE_MS);
    g_string_append_printf(out,
                           "# Any other rate splits a job's nodes over several calls.\n"
                           "ResumeRate=0\nSuspendRate=0\nResumeTimeout=%d\nSuspendTimeout=%d\n"
                           "# Cloud nodes cannot forward messages to each other by name.\n"
                           "TreeWidth=65533\n",
                           (int)MIN(whole_seconds(timeout_ms), MAX_TIMEOUT_S), SUSPEND_TIMEOUT_S);
    if (options->slurm_release < FIRST_RELEASE_SHOWING_CLOUD_NODES) {
        g_string_append(out, "# `cloud` shows powered-down nodes.\n");
        add_to_list(out, options->existing, "PrivateData", "cloud");
    }
    add_static_nodes(out, config);
}

/* The longest, since a node that is suspended too soon costs its next job a boot. */
static int64_t suspend_time_s(GString *out, const GPtrArray *nodesets)
{
    int64_t longest_ms = 0;
    int64_t shortest_ms = NEVER_MS;
    EACH (struct nodeset_config, nodeset, nodesets) {
        longest_ms = MAX(longest_ms, nodeset->idle_ms);
        shortest_ms = MIN(shortest_ms, nodeset->idle_ms);
    }
    if (shortest_ms != longest_ms)
        g_string_append(out, "# SuspendTime is per partition, and these nodesets differ in `idle`: "
                             "this is the longest.\n");
    return whole_seconds(longest_ms);
}

static void add_node(GString *out, const struct nodeset_config *nodeset)
{
    g_autofree char *list = hostlist_compress(nodeset->nodes);
    g_string_append_printf(out, "NodeName=%s State=CLOUD CPUs=%d", list, nodeset->cpus);
    if (nodeset->threads_per_core)
        g_string_append_printf(out, " ThreadsPerCore=%d", nodeset->threads_per_core);
    if (nodeset->memory_mib)
        g_string_append_printf(out, " RealMemory=%" G_GINT64_FORMAT, nodeset->memory_mib);
    if (nodeset->scratch_mib)
        g_string_append_printf(out, " TmpDisk=%" G_GINT64_FORMAT, nodeset->scratch_mib);
    if (nodeset->gpus && nodeset->gpu_type)
        g_string_append_printf(out, " Gres=gpu:%s:%d", nodeset->gpu_type, nodeset->gpus);
    else if (nodeset->gpus)
        g_string_append_printf(out, " Gres=gpu:%d", nodeset->gpus);
    if (nodeset->weight)
        g_string_append_printf(out, " Weight=%d", nodeset->weight);
    g_string_append_printf(out, " Features=%s", nodeset->name);
    EACH (char, feature, nodeset->features) {
        if (!g_str_equal(feature, nodeset->name))
            g_string_append_printf(out, ",%s", feature);
    }
    g_string_append_c(out, '\n');
}

static void add_nodes(GString *out, const struct config *config, const GPtrArray *existing)
{
    bool has_gpus = false;
    EACH (struct nodeset_config, nodeset, config->nodesets)
        has_gpus |= nodeset->gpus > 0;
    g_string_append_c(out, '\n');
    if (has_gpus) {
        g_string_append(out, "# The instances also need a gres.conf that finds their GPUs.\n");
        add_to_list(out, existing, "GresTypes", "gpu");
    }
    EACH (struct nodeset_config, nodeset, config->nodesets)
        add_node(out, nodeset);
}

static const char *partition_of(const struct nodeset_config *nodeset)
{
    return nodeset->partition ? nodeset->partition : DEFAULT_PARTITION;
}

static bool is_our_partition(const struct config *config, const char *name)
{
    EACH (struct nodeset_config, nodeset, config->nodesets) {
        if (g_str_equal(partition_of(nodeset), name))
            return true;
    }
    return false;
}

/* Taking the default from it would send every plain `sbatch` to the cloud. */
static bool has_other_default(const struct config *config, const GPtrArray *existing)
{
    for (guint i = 0; existing && i < existing->len; i++) {
        const struct slurm_conf_entry *entry = existing->pdata[i];
        if (g_ascii_strcasecmp(entry->key, "PartitionName") == 0 &&
            conf_has_word(entry->options, "Default", "YES") &&
            !is_our_partition(config, entry->value))
            return true;
    }
    return false;
}

static void add_partition(GString *out, const struct config *config, const char *name,
                          bool is_default)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    EACH (struct nodeset_config, nodeset, config->nodesets) {
        if (!g_str_equal(partition_of(nodeset), name))
            continue;
        g_ptr_array_add(members, nodeset);
        g_ptr_array_extend(nodes, nodeset->nodes, NULL, NULL);
    }
    int64_t idle_s = suspend_time_s(out, members);
    g_autofree char *list = hostlist_compress(nodes);
    g_string_append_printf(out, "PartitionName=%s Nodes=%s SuspendTime=%" G_GINT64_FORMAT "%s\n",
                           name, list, idle_s, is_default ? " Default=YES" : "");
}

char *conf_lines_generate(const struct config *config, const struct conf_lines_options *options)
{
    GString *out = g_string_new("# From `freshet slurm-conf`.\n");
    add_hooks(out, options);
    add_power_saving(out, config, options);
    if (config->nodesets->len == 0)
        return g_string_free(out, FALSE);
    if (options->hooks_only) {
        int64_t idle_s = suspend_time_s(out, config->nodesets);
        g_string_append_printf(out,
                               "# This covers every node. If some must stay up, move it to the "
                               "cloud partitions' lines.\nSuspendTime=%" G_GINT64_FORMAT "\n",
                               idle_s);
        return g_string_free(out, FALSE);
    }
    add_nodes(out, config, options->existing);
    bool sets_default = !has_other_default(config, options->existing);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct nodeset_config, nodeset, config->nodesets) {
        if (g_hash_table_add(seen, (char *)partition_of(nodeset)))
            add_partition(out, config, partition_of(nodeset),
                          sets_default && g_hash_table_size(seen) == 1);
    }
    return g_string_free(out, FALSE);
}

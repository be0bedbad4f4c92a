/* A line for each node, all in the one partition. Snakemake asks for that partition's name. */
#include <stdio.h>

#include "base/text.h"
#include "cli/slurm_path/cells.h"
#include "cli/slurm_path/fields.h"
#include "contract/slurm_face.h"

#define USUAL_FORMAT "%9P %.5a %.10l %.6D %.6t %N"
#define NODE_FORMAT "%12N %.6D %.9P %6t"

static const struct tool_option options[] = {
    {"format", 'o', FORM_VALUE},
    {"Format", 'O', FORM_VALUE},
    {"Node", 'N'},
    {"noheader", 'h'},
    {"all", 'a', .fate = FATE_MOOT},
    {"exact", 'e', .fate = FATE_MOOT},
    {"local", .fate = FATE_MOOT},
    {"noconvert", .fate = FATE_MOOT},
    {"partition", 'p', FORM_VALUE, FATE_MOOT},
    {"responding", 'r', .fate = FATE_MOOT},
    {NULL},
};

enum node_field {
    NODE_PARTITION,
    NODE_MARKED_PARTITION,
    NODE_AVAILABILITY,
    NODE_TIME_LIMIT,
    NODE_COUNT,
    NODE_NAME,
    NODE_STATE,
    NODE_LONG_STATE,
    NODE_CPUS,
    NODE_CPU_STATES,
    NODE_MEMORY,
    NODE_GRES,
    NODE_FEATURES,
};

static const struct column columns[] = {
    {'a', "Available", "AVAIL", NODE_AVAILABILITY},
    {'c', "CPUs", "CPUS", NODE_CPUS},
    {'C', "CPUsState", "CPUS(A/I/O/T)", NODE_CPU_STATES},
    {'D', "Nodes", "NODES", NODE_COUNT},
    {'f', "Features", "AVAIL_FEATURES", NODE_FEATURES},
    {'G', "Gres", "GRES", NODE_GRES},
    {'l', "Time", "TIMELIMIT", NODE_TIME_LIMIT},
    {'m', "Memory", "MEMORY", NODE_MEMORY},
    {'n', "NodeHost", "HOSTNAMES", NODE_NAME},
    {'N', "NodeList", "NODELIST", NODE_NAME},
    {'P', "Partition", "PARTITION", NODE_MARKED_PARTITION},
    {'R', "PartitionName", "PARTITION", NODE_PARTITION},
    {'t', "StateCompact", "STATE", NODE_STATE},
    {'T', "StateLong", "STATE", NODE_LONG_STATE},
    {0},
};

struct shown_node {
    const json_t *node;
    int64_t max_time_ms;
    int busy_cpus;
};

static char *value_of(const void *subject, int field)
{
    const struct shown_node *shown = subject;
    int cpus = (int)protocol_get_integer(shown->node, "cpus");
    int gpus = (int)protocol_get_integer(shown->node, "gpus");
    int busy = MIN(shown->busy_cpus, cpus);
    switch ((enum node_field)field) {
    case NODE_PARTITION:
        return g_strdup(FACE_PARTITION);
    case NODE_MARKED_PARTITION:
        return g_strdup(FACE_PARTITION "*");
    case NODE_AVAILABILITY:
        return g_strdup("up");
    case NODE_TIME_LIMIT:
        return shown->max_time_ms ? fields_duration(shown->max_time_ms / SECOND_MS, false)
                                  : g_strdup("infinite");
    case NODE_COUNT:
        return g_strdup("1");
    case NODE_NAME:
        return text_printable(protocol_get_text(shown->node, "name"), MAX_CELL_WIDTH);
    case NODE_STATE:
        return g_strdup(busy == 0 ? "idle" : busy < cpus ? "mix" : "alloc");
    case NODE_LONG_STATE:
        return g_strdup(busy == 0 ? "idle" : busy < cpus ? "mixed" : "allocated");
    case NODE_CPUS:
        return g_strdup_printf("%d", cpus);
    case NODE_CPU_STATES:
        return g_strdup_printf("%d/%d/0/%d", busy, cpus - busy, cpus);
    case NODE_MEMORY:
        return g_strdup_printf("%lld", protocol_get_integer(shown->node, "memory_mib"));
    case NODE_GRES:
        return gpus ? g_strdup_printf("gpu:%d", gpus) : NULL;
    case NODE_FEATURES:
        break;
    }
    return NULL;
}

/* `busy` has the cores in use, by the name of their node. */
static void count_cpus(const struct listed_job *job, void *busy)
{
    const json_t *shares = json_object_get(job->item, "allocation");
    for (size_t i = 0; i < json_array_size(shares); i++) {
        const json_t *share = json_array_get(shares, i);
        const char *node = protocol_get_text(share, "node");
        json_object_set_new(
            busy, node,
            json_integer(protocol_get_integer(busy, node) + protocol_get_integer(share, "cpus")));
    }
}

static int run(struct tool_call *call)
{
    const char *named = option_text(call->given, "Format");
    const char *format = option_text(call->given, "format");
    if (!format)
        format = option_has(call->given, "Node") ? NODE_FORMAT : USUAL_FORMAT;
    g_autoptr(GArray) cells = cells_parse(named ? named : format, named, columns, call->err);
    json_auto_t *nodes = cells ? tool_nodes(call) : NULL;
    json_auto_t *filter = listing_filter(call, 1U << JOB_STATE_RUNNING);
    json_auto_t *busy = json_object();
    if (!nodes || listing_visit(call, &(struct listing_query){filter}, count_cpus, busy) < 0)
        return -1;
    g_autofree char *titles = cells_format(cells, NULL, NULL);
    if (!option_has(call->given, "noheader"))
        puts(titles);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        struct shown_node shown = {
            node, call->invocation.config->queue.max_time_ms,
            (int)protocol_get_integer(busy, protocol_get_text(node, "name"))};
        g_autofree char *line = cells_format(cells, value_of, &shown);
        puts(line);
    }
    return EXIT_DONE;
}

const struct slurm_tool sinfo_tool = {"sinfo", NULL, options, .run = run};

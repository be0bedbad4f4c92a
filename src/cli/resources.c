#include <stdio.h>

#include "cli/command.h"
#include "cli/daemon_helper.h"
#include "cli/queue/self_start.h"
#include "cli/remote/place.h"
#include "cli/table.h"

#define MIB_PER_GIB 1024.0

static char *format_count(const json_t *object, const char *key)
{
    return g_strdup_printf("%" JSON_INTEGER_FORMAT, protocol_get_integer(object, key));
}

static char *format_size(const json_t *object, const char *key)
{
    return g_strdup_printf("%.1fG", (double)protocol_get_integer(object, key) / MIB_PER_GIB);
}

/* "0-15,32-47", or NULL for none. */
static char *format_ranges(const json_t *numbers)
{
    GString *text = g_string_new("");
    for (size_t first = 0, last = 0; first < json_array_size(numbers); first = ++last) {
        int low = (int)json_integer_value(json_array_get(numbers, first)), high = low;
        for (; json_integer_value(json_array_get(numbers, last + 1)) == high + 1; last++)
            high++;
        g_string_append_printf(text, text->len ? ",%d" : "%d", low);
        if (high > low)
            g_string_append_printf(text, "-%d", high);
    }
    return g_string_free(text, text->len == 0);
}

static void add_node_row(struct table *table, const json_t *node)
{
    g_autofree char *sockets = format_count(node, "sockets"), *cpus = format_count(node, "cpus");
    g_autofree char *memory = format_size(node, "memory_mib");
    g_autofree char *scratch = format_size(node, "scratch_mib");
    g_autofree char *gpus = format_count(node, "gpus"), *ranks = format_count(node, "ranks");
    const char *state = protocol_get_text(node, "state");
    table_add_row(table, (const char *[]){protocol_get_text(node, "name"), state ? state : sockets,
                                          cpus, memory, scratch, gpus,
                                          state ? protocol_get_text(node, "partitions") : ranks});
}

static void add_gpu_row(struct table *table, const json_t *node, const json_t *gpu)
{
    g_autofree char *index = format_count(gpu, "index");
    g_autofree char *near = format_ranges(json_object_get(gpu, "near_cores"));
    g_autofree char *memory =
        protocol_get_integer(gpu, "memory_mib") ? format_size(gpu, "memory_mib") : NULL;
    table_add_row(table, (const char *[]){protocol_get_text(node, "name"), index,
                                          protocol_get_text(gpu, "vendor"),
                                          protocol_get_text(gpu, "model"), memory, near});
}

static void print_resources(const json_t *resources)
{
    bool on_slurm = g_strcmp0(protocol_get_text(resources, "source"), "slurm") == 0;
    struct table *nodes =
        table_new((const char *[]){"NODE", on_slurm ? "STATE" : "SOCKETS", "CPUS", "MEMORY",
                                   "SCRATCH", "GPUS", on_slurm ? "PARTITIONS" : "RANKS", NULL});
    struct table *gpus =
        table_new((const char *[]){"NODE", "GPU", "VENDOR", "MODEL", "MEMORY", "NEAR CORES", NULL});
    size_t i, j, gpu_count = 0;
    const json_t *node, *item;
    json_array_foreach (json_object_get(resources, "nodes"), i, node) {
        add_node_row(nodes, node);
        json_array_foreach (json_object_get(node, "devices"), j, item) {
            add_gpu_row(gpus, node, item);
            gpu_count++;
        }
    }
    table_print(nodes);
    if (gpu_count > 0) {
        putchar('\n');
        table_print(gpus);
    }
    putchar('\n');
    command_print_line("Source: %s", protocol_get_text(resources, "source"));
    json_array_foreach (json_object_get(resources, "warnings"), i, item)
        command_print_line("WARNING: %s", json_string_value(item));
    table_free(nodes);
    table_free(gpus);
}

static json_t *read_hardware(const char *option, const char *path, struct error *err)
{
    json_auto_t *report = daemon_helper_run("--check-hardware", option, path, err);
    json_t *resources = json_object_get(report, "resources");
    const json_t *problem = json_array_get(json_object_get(report, "problems"), 0);
    if (!report)
        error_wrap(err, "reading %s", path ? path : "this machine");
    else if (!resources)
        error_set(err, ERROR_INVALID, "%s", protocol_get_text(problem, "message"));
    return json_incref(resources);
}

/* A running daemon is asked first: it may be allowed other cores and GPUs than this process. */
static json_t *find_resources(struct invocation *invocation)
{
    if (command_load_config(invocation) < 0)
        return NULL;
    json_auto_t *request = json_pack("{s:s}", "request", "resources");
    struct question question = {request};
    struct error unheard;
    if (invocation->config->queue.run_on == RUN_ON_SLURM)
        return place_ask(invocation->config, "resources", &question, &invocation->error);
    json_t *resources = client_ask(invocation->config, &question, &unheard);
    if (resources)
        self_start_warn_if_outdated(invocation->config);
    return resources ? resources
                     : read_hardware("--config", invocation->config->path, &invocation->error);
}

static int run(struct invocation *invocation)
{
    g_autofree char *topology = NULL;
    const GOptionEntry options[] = {
        {"topology", 0, 0, G_OPTION_ARG_FILENAME, &topology, "Describe this hwloc XML file instead",
         "FILE"},
        {NULL},
    };
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    json_auto_t *resources = topology ? read_hardware("--topology", topology, &invocation->error)
                                      : find_resources(invocation);
    if (!resources)
        return EXIT_FAILED;
    if (invocation->json)
        command_print_json(resources);
    else
        print_resources(resources);
    return EXIT_DONE;
}

const struct command resources_command = {
    .name = "resources",
    .summary = "Show the cores, memory and GPUs that the queue schedules",
    .details =
        "A CPU is a physical core. With no daemon, it shows what one started here would find.",
    .run = run,
};

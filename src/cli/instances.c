#include "base/units.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/table.h"

static char *format_age(const json_t *instance, int64_t now_ms)
{
    int64_t launched_ms = clock_parse_rfc3339(protocol_get_text(instance, "launched"));
    int64_t age_s = MAX(now_ms - launched_ms, 0) / SECOND_MS;
    return launched_ms ? units_format_duration(age_s * SECOND_MS) : NULL;
}

static void print_table(const json_t *instances)
{
    struct table *table = table_new(
        (const char *[]){"ID", "NODE", "NODESET", "POOL", "STATE", "ADDRESS", "AGE", NULL});
    int64_t now_ms = clock_now().wall_ms;
    size_t i;
    const json_t *item;
    json_array_foreach (instances, i, item) {
        g_autofree char *age = format_age(item, now_ms);
        const char *cells[] = {
            protocol_get_text(item, "id"),
            protocol_get_text(item, "node"),
            protocol_get_text(item, "nodeset"),
            protocol_get_text(item, "pool"),
            protocol_get_text(item, "state"),
            protocol_get_text(item, "address"),
            age,
        };
        table_add_row(table, cells);
    }
    table_print(table);
    table_free(table);
}

static int run(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    if (command_load_config(invocation) < 0)
        return EXIT_FAILED;
    json_auto_t *request = json_pack("{s:s}", "request", "instances");
    json_auto_t *instances = json_array();
    struct question question = {request, .on_item = client_collect, .arg = instances};
    json_auto_t *result = client_ask(invocation->config, &question, &invocation->error);
    if (!result)
        return EXIT_FAILED;
    json_object_set(result, "instances", instances);
    if (invocation->json)
        command_print_json(result);
    else
        print_table(instances);
    return EXIT_DONE;
}

const struct command instances_command = {
    .name = "instances",
    .summary = "List every instance, with its node and age",
    .details = "An instance is spare (it has no node yet), booting, running, or terminating\n"
               "(until its cloud confirms that it is gone).",
    .run = run,
};

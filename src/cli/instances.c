#include "cli/instances.h"

#include "base/units.h"
#include "cli/remote/remote.h"
#include "cli/table.h"

static char *format_age(const json_t *instance, int64_t now_ms)
{
    int64_t launched_ms = clock_parse_rfc3339(protocol_get_text(instance, "launched"));
    int64_t age_s = MAX(now_ms - launched_ms, 0) / SECOND_MS;
    return launched_ms ? units_format_duration(age_s * SECOND_MS) : NULL;
}

/* Such as "outdated: image, type; rolling", or "". */
static char *format_note(const json_t *instance)
{
    GString *note = g_string_new(NULL);
    size_t i;
    const json_t *key;
    json_array_foreach (json_object_get(instance, "differs_in"), i, key) {
        if (json_is_string(key))
            g_string_append_printf(note, "%s%s", i ? ", " : "outdated: ", json_string_value(key));
    }
    if (json_is_true(json_object_get(instance, "rolling")))
        g_string_append(note, note->len ? "; rolling" : "rolling");
    return g_string_free(note, FALSE);
}

void instances_print(const json_t *instances, const char *blank)
{
    size_t i;
    const json_t *item;
    bool has_notes = false;
    json_array_foreach (instances, i, item) {
        g_autofree char *note = format_note(item);
        has_notes |= *note != '\0';
    }
    struct table *table =
        table_new((const char *[]){"ID", "NODE", "NODESET", "POOL", "STATE", "ADDRESS", "AGE",
                                   has_notes ? "NOTE" : NULL, NULL});
    int64_t now_ms = clock_now().wall_ms;
    json_array_foreach (instances, i, item) {
        g_autofree char *age = format_age(item, now_ms);
        g_autofree char *note = format_note(item);
        const char *cells[] = {
            protocol_get_text(item, "id"),
            protocol_get_text(item, "node"),
            protocol_get_text(item, "nodeset"),
            protocol_get_text(item, "pool"),
            protocol_get_text(item, "state"),
            protocol_get_text(item, "address"),
            age,
            note,
        };
        for (size_t k = 0; k < G_N_ELEMENTS(cells); k++)
            cells[k] = cells[k] ? cells[k] : blank;
        table_add_row(table, cells);
    }
    table_print(table);
    table_free(table);
}

static int run(struct invocation *invocation)
{
    gboolean cluster = FALSE;
    const GOptionEntry options[] = {REMOTE_CLUSTER_OPTION(&cluster), {NULL}};
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    json_auto_t *request = json_pack("{s:s}", "request", "instances");
    json_auto_t *instances = json_array();
    struct question question = {request, .on_item = client_collect, .arg = instances};
    struct source source = {.announces = !invocation->json};
    json_auto_t *result = remote_ask(invocation, &question, cluster, &source);
    if (result && invocation->json) {
        json_object_set(result, "instances", instances);
        source_label(&source, result);
        command_print_json(result);
    } else if (result) {
        instances_print(instances, source_is_slurm(&source) ? "?" : "-");
    }
    source_clear(&source);
    return result ? EXIT_DONE : EXIT_FAILED;
}

const struct command instances_command = {
    .name = "instances",
    .summary = "List every instance, with its node and age",
    .details =
        "An instance is spare (it has no node yet), booting, running, kept (after a\n"
        "failed boot), or terminating (until its cloud confirms that it is gone).\n" REMOTE_HELP,
    .run = run,
};

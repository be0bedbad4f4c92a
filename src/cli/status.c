#include <stdio.h>

#include "base/text.h"
#include "cli/queue/queue_status.h"
#include "cli/queue/self_start.h"
#include "cli/remote/remote.h"
#include "cli/table.h"
#include "cli/when.h"

#define MAX_LISTED 20
#define MAX_NAME_BYTES 200

static void print_each(const char *lead, const json_t *texts)
{
    size_t i;
    const json_t *text;
    json_array_foreach (texts, i, text)
        command_print_line("%s%s", lead, json_string_value(text));
}

static double money(const json_t *budget, const char *key)
{
    return json_number_value(json_object_get(budget, key));
}

static void print_budget(const json_t *budget)
{
    if (json_is_number(json_object_get(budget, "per_hour")))
        printf("Budget for the hour: %.2f of %.2f is committed.\n",
               money(budget, "committed_per_hour"), money(budget, "per_hour"));
    if (!json_is_number(json_object_get(budget, "per_month")))
        return;
    printf("Budget for the month: about %.2f of %.2f is spent; %.2f if what runs now stays up",
           money(budget, "month_spent"), money(budget, "per_month"),
           money(budget, "month_forecast"));
    if (money(budget, "month_overrun") > 0)
        printf(", which is %.2f over", money(budget, "month_overrun"));
    puts(".");
}

static void print_headline(const json_t *status)
{
    const char *cluster = protocol_get_text(status, "cluster");
    long long instances = protocol_get_integer(status, "instances");
    long long unpriced = protocol_get_integer(status, "unpriced_instances");
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s: %lld instance%s", cluster ? cluster : "freshetd", instances,
                    plural(instances));
    if (instances > unpriced)
        g_string_append_printf(line, ", costing %.2f an hour",
                               json_number_value(json_object_get(status, "cost_per_hour")));
    if (instances > unpriced && unpriced > 0)
        g_string_append_printf(line, " (not counting %lld with no price)", unpriced);
    command_print_line("%s", line->str);
    print_budget(json_object_get(status, "budget"));
    if (json_is_true(json_object_get(status, "observing")))
        puts("OBSERVING: freshetd runs with --observe, and changes nothing.");
    if (json_is_true(json_object_get(status, "paused")))
        puts("PAUSED: nothing is launched until `freshet unpause`.");
    print_each("STALE: what follows may be out of date, as ",
               json_object_get(status, "stale_reasons"));
}

static void print_nodesets(const json_t *nodesets)
{
    static const char *const keys[] = {"busy",    "idle", "booting", "off",
                                       "blocked", "down", "unknown"};
    struct table *table = table_new((const char *[]){"NODESET", "BUSY", "IDLE", "BOOTING", "OFF",
                                                     "BLOCKED", "DOWN", "UNKNOWN", NULL});
    size_t i;
    const json_t *nodeset;
    json_array_foreach (nodesets, i, nodeset) {
        char numbers[G_N_ELEMENTS(keys)][24];
        const char *cells[G_N_ELEMENTS(keys) + 1] = {protocol_get_text(nodeset, "name")};
        for (size_t k = 0; k < G_N_ELEMENTS(keys); k++) {
            g_snprintf(numbers[k], sizeof numbers[k], "%lld",
                       protocol_get_integer(nodeset, keys[k]));
            cells[k + 1] = json_is_null(json_object_get(nodeset, keys[k])) ? "?" : numbers[k];
        }
        table_add_row(table, cells);
    }
    table_print(table);
    table_free(table);
}

static char *describe_reservation(const char *nodeset, const json_t *pool)
{
    const json_t *reservation = json_object_get(pool, "reservation");
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s, pool %s: its reservation is %s, with %lld of %lld free", nodeset,
                    protocol_get_text(pool, "name"), protocol_get_text(reservation, "state"),
                    protocol_get_integer(reservation, "free"),
                    protocol_get_integer(reservation, "total"));
    int64_t end_ms = clock_parse_rfc3339(protocol_get_text(reservation, "end"));
    g_autofree char *end = clock_day_and_time(end_ms);
    if (end_ms)
        g_string_append_printf(text, "; its end is on %s", end);
    return g_string_free(text, FALSE);
}

static void add_pool(struct table *table, GPtrArray *notes, const char *nodeset, const json_t *pool)
{
    const char *name = protocol_get_text(pool, "name");
    const char *cause = protocol_get_text(pool, "cause");
    g_autofree char *instances = g_strdup_printf("%lld", protocol_get_integer(pool, "instances"));
    g_autofree char *since = when_describe(pool, "since");
    g_autofree char *next_try = when_describe(pool, "next_try");
    table_add_row(table,
                  (const char *[]){nodeset, name, instances, protocol_get_text(pool, "state"),
                                   g_strcmp0(cause, "none") ? cause : NULL, since, next_try});
    const char *code = protocol_get_text(pool, "code");
    const char *message = protocol_get_text(pool, "message");
    if (code && (message || protocol_get_text(pool, "summary")))
        g_ptr_array_add(notes,
                        g_strdup_printf("%s, pool %s: %s: %s", nodeset, name, code,
                                        message ? message : protocol_get_text(pool, "summary")));
}

static void print_lines(const char *heading, const GPtrArray *lines)
{
    if (lines->len > 0)
        printf("\n%s\n", heading);
    for (guint i = 0; i < lines->len; i++)
        command_print_line("  %s", (char *)lines->pdata[i]);
}

static void print_pools(const json_t *nodesets)
{
    struct table *table = table_new((const char *[]){"NODESET", "POOL", "INSTANCES", "STATE",
                                                     "CAUSE", "SINCE", "NEXT TRY", NULL});
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) reservations = g_ptr_array_new_with_free_func(g_free);
    size_t i, k;
    const json_t *nodeset, *pool;
    json_array_foreach (nodesets, i, nodeset) {
        const char *name = protocol_get_text(nodeset, "name");
        json_array_foreach (json_object_get(nodeset, "pools"), k, pool) {
            add_pool(table, notes, name, pool);
            if (json_is_object(json_object_get(pool, "reservation")))
                g_ptr_array_add(reservations, describe_reservation(name, pool));
        }
    }
    table_print(table);
    table_free(table);
    print_lines("Reservations:", reservations);
    print_lines("What went wrong:", notes);
}

static void print_warnings(const json_t *status)
{
    const json_t *warnings = json_object_get(status, "warnings");
    if (json_array_size(warnings) > 0)
        puts("\nWarnings:");
    print_each("  ", warnings);
}

static void print_status(const json_t *status)
{
    const json_t *nodesets = json_object_get(status, "nodesets");
    const json_t *queue = json_object_get(status, "queue");
    bool queue_alone = json_is_object(queue) && json_array_size(nodesets) == 0;
    if (!queue_alone) {
        print_headline(status);
        putchar('\n');
        print_nodesets(nodesets);
        putchar('\n');
        print_pools(nodesets);
    }
    if (json_is_object(queue)) {
        fputs(queue_alone ? "" : "\n", stdout);
        queue_status_print(queue);
    }
    print_warnings(status);
}

static void print_first(const char *heading, const json_t *items, const char *subject,
                        const char *words)
{
    size_t count = json_array_size(items);
    if (count > 0)
        printf("\n%s\n", heading);
    for (size_t i = 0; i < MIN(count, MAX_LISTED); i++) {
        const json_t *item = json_array_get(items, i);
        g_autofree char *name = text_printable(protocol_get_text(item, subject), MAX_NAME_BYTES);
        command_print_line("  %s: %s", name, protocol_get_text(item, words));
    }
    if (count > MAX_LISTED)
        printf("  and %zu more, which --json lists\n", count - MAX_LISTED);
}

static void print_slurms_status(const json_t *status)
{
    const json_t *nodesets = json_object_get(status, "nodesets");
    if (json_array_size(nodesets) > 0)
        print_nodesets(nodesets);
    else
        puts("No cloud node is to be seen.");
    print_first("Nodes with a Reason:", json_object_get(status, "reasons"), "nodes", "reason");
    print_first("Jobs with a comment from freshetd:", json_object_get(status, "jobs"), "job",
                "summary");
    print_warnings(status);
}

static void print_answer(const struct invocation *invocation, json_t *status,
                         const struct source *source)
{
    if (invocation->json) {
        source_label(source, status);
        command_print_json(status);
        return;
    }
    if (source->note) {
        command_print_line("%s", source->note);
        putchar('\n');
    }
    (source_is_slurm(source) ? print_slurms_status : print_status)(status);
    print_first("Open incidents, as they began:", json_object_get(status, "incidents"), "kind",
                "summary");
}

static int run(struct invocation *invocation)
{
    gboolean cluster = FALSE;
    const GOptionEntry options[] = {REMOTE_CLUSTER_OPTION(&cluster), {NULL}};
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    json_auto_t *request = json_pack("{s:s}", "request", "status");
    struct question question = {request};
    struct source source = {0};
    json_auto_t *status = remote_ask(invocation, &question, cluster, &source);
    if (status && question.connected)
        self_start_warn_if_outdated(invocation->config);
    if (status)
        print_answer(invocation, status, &source);
    source_clear(&source);
    return status ? EXIT_DONE : EXIT_FAILED;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the nodesets, their pools, the queue, and anything that is wrong",
    .details =
        "A node is off (powered down, and free for a job), blocked (Freshet keeps jobs off it\n"
        "while no pool can supply it), down (out of service for another reason), or unknown\n"
        "(Slurm does not show it). On the daemon's machine, exit status 1 if it does not "
        "answer.\n" REMOTE_HELP,
    .run = run,
};

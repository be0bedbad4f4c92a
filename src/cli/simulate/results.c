#include "cli/simulate/results.h"

#include <inttypes.h>

#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/table.h"
#include "sim/trace/plot.h"

#define MAX_ID_BYTES 256

static char *describe_run(const struct results *results)
{
    const struct replay_machine *machine = &results->machine;
    guint jobs = results->trace->jobs->len;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s: %u job%s on ", results->name, jobs, plural(jobs));
    if (machine->pooled)
        g_string_append_printf(text, "%d processor%s", machine->cpus, plural(machine->cpus));
    else
        g_string_append_printf(text, "%d node%s of %d CPU%s", machine->nodes,
                               plural(machine->nodes), machine->cpus, plural(machine->cpus));
    if (machine->gpus)
        g_string_append_printf(text, " and %d GPU%s", machine->gpus, plural(machine->gpus));
    return g_string_free(text, FALSE);
}

static char *describe_reason(const struct trace *trace, enum skip_reason reason)
{
    const struct skipped_rows *rows = &trace->skipped[reason];
    return g_strdup_printf("%" PRId64 " row%s: %s (%sline %" PRId64 ")", rows->count,
                           plural(rows->count), skip_reason_text(reason),
                           rows->count == 1 ? "" : "first on ", rows->first_line);
}

char *results_describe_skipped(const struct trace *trace)
{
    GString *text = g_string_new(NULL);
    for (int reason = 0; reason < SKIP_REASONS; reason++) {
        g_autofree char *part = describe_reason(trace, reason);
        if (trace->skipped[reason].count)
            g_string_append_printf(text, "; skipped %s", part);
    }
    return g_string_free(text, FALSE);
}

static void add_row(struct table *table, const struct replay *replay)
{
    g_autofree char *mean = g_strdup_printf("%.2f s", replay->mean_wait_s);
    g_autofree char *most = g_strdup_printf("%" PRId64 " s", replay->max_wait_s);
    g_autofree char *slowdown = g_strdup_printf("%.3f", replay->bounded_slowdown);
    g_autofree char *span = g_strdup_printf("%" PRId64 " s", replay->span_s);
    g_autofree char *cpus = g_strdup_printf("%.1f%%", 100 * replay->utilization);
    g_autofree char *gpus = g_strdup_printf("%.1f%%", 100 * replay->gpu_utilization);
    table_add_row(table, (const char *[]){queue_policy_names[replay->policy], mean, most, slowdown,
                                          span, cpus, gpus});
}

void results_print(const struct results *results)
{
    g_autofree char *run = describe_run(results);
    command_print_line("%s", run);
    for (int reason = 0; reason < SKIP_REASONS; reason++) {
        g_autofree char *part = describe_reason(results->trace, reason);
        if (results->trace->skipped[reason].count)
            command_print_line("Skipped %s", part);
    }
    EACH (const char, note, results->trace->notes)
        command_print_line("Note: %s", note);
    putchar('\n');
    struct table *table =
        table_new((const char *[]){"POLICY", "MEAN WAIT", "MAX WAIT", "SLOWDOWN", "MAKESPAN",
                                   "UTILIZATION", results->machine.gpus ? "OF GPUS" : NULL, NULL});
    EACH (const struct replay, replay, results->replays)
        add_row(table, replay);
    table_print(table);
    table_free(table);
}

static json_t *replay_json(const struct results *results, const struct replay *replay)
{
    return json_pack("{s:s, s:f, s:I, s:f, s:I, s:f, s:o?}", "policy",
                     queue_policy_names[replay->policy], "mean_wait_s", replay->mean_wait_s,
                     "max_wait_s", (json_int_t)replay->max_wait_s, "bounded_slowdown",
                     replay->bounded_slowdown, "makespan_s", (json_int_t)replay->span_s,
                     "utilization", replay->utilization, "gpu_utilization",
                     results->machine.gpus ? json_real(replay->gpu_utilization) : NULL);
}

static json_t *skipped_json(const struct trace *trace)
{
    json_t *list = json_array();
    for (int reason = 0; reason < SKIP_REASONS; reason++) {
        const struct skipped_rows *rows = &trace->skipped[reason];
        if (rows->count)
            json_array_append_new(list,
                                  json_pack("{s:s, s:I, s:I}", "reason", skip_reason_name(reason),
                                            "count", (json_int_t)rows->count, "first_line",
                                            (json_int_t)rows->first_line));
    }
    return list;
}

void results_print_json(const struct results *results)
{
    const struct trace *trace = results->trace;
    const struct replay_machine *machine = &results->machine;
    json_t *policies = json_array();
    EACH (const struct replay, replay, results->replays)
        json_array_append_new(policies, replay_json(results, replay));
    json_t *notes = json_array();
    EACH (const char, note, trace->notes)
        json_array_append_new(notes, protocol_text(note));
    json_auto_t *value = json_pack(
        "{s:I, s:I, s:o, s:o, s:{s:o?, s:i, s:i}, s:i}", "jobs", (json_int_t)trace->jobs->len,
        "skipped", (json_int_t)trace_skipped_count(trace), "skipped_by_reason", skipped_json(trace),
        "notes", notes, "machine", "nodes", machine->pooled ? NULL : json_integer(machine->nodes),
        "cpus", machine->cpus, "gpus", machine->gpus, "depth", results->depth);
    json_object_update(value, json_array_get(policies, 0));
    json_object_set_new(value, "policies", policies);
    command_print_json(value);
}

void results_write_jobs(const struct results *results, FILE *out)
{
    bool several = results->replays->len > 1;
    fprintf(out, "id,submit,start,end%s\n", several ? ",policy" : "");
    EACH (const struct replay, replay, results->replays) {
        for (guint i = 0; i < results->trace->jobs->len; i++) {
            const struct trace_job *job = &g_array_index(results->trace->jobs, struct trace_job, i);
            g_autofree char *id = text_csv_cell(job->id, MAX_ID_BYTES);
            fprintf(out, "%s,%" PRId64 ",%" PRId64 ",%" PRId64 "%s%s\n", id, job->submit_s,
                    replay->starts_s[i], replay->starts_s[i] + job->run_s, several ? "," : "",
                    several ? queue_policy_names[replay->policy] : "");
        }
    }
}

void results_write_plot(const struct results *results, FILE *out)
{
    g_autofree char *title = describe_run(results);
    plot_write(out, title, results->trace, &results->machine, results->replays);
}

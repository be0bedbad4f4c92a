#include "cli/simulate/results.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/simulate/trace_report.h"
#include "cli/table.h"
#include "sim/trace/plot.h"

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

static char *describe_seconds(double seconds, int places)
{
    return seconds < 60 ? g_strdup_printf("%.*f s", places, seconds)
                        : units_format_duration((int64_t)(seconds + 0.5) * SECOND_MS);
}

static void add_row(struct table *table, const struct replay *replay)
{
    g_autofree char *mean = describe_seconds(replay->mean_wait_s, 2);
    g_autofree char *most = describe_seconds((double)replay->max_wait_s, 0);
    g_autofree char *slowdown = g_strdup_printf("%.3f", replay->bounded_slowdown);
    g_autofree char *span = describe_seconds((double)replay->span_s, 0);
    g_autofree char *cpus = g_strdup_printf("%.1f%%", 100 * replay->utilization);
    g_autofree char *gpus = g_strdup_printf("%.1f%%", 100 * replay->gpu_utilization);
    table_add_row(table, (const char *[]){queue_policy_names[replay->policy], mean, most, slowdown,
                                          span, cpus, gpus});
}

void results_print(const struct results *results)
{
    g_autofree char *run = describe_run(results);
    command_print_line("%s", run);
    trace_report_print(results->trace);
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

void results_print_json(const struct results *results)
{
    const struct replay_machine *machine = &results->machine;
    json_t *policies = json_array();
    EACH (const struct replay, replay, results->replays)
        json_array_append_new(policies, replay_json(results, replay));
    json_auto_t *value = trace_report_json(results->trace);
    json_object_set_new(value, "machine",
                        json_pack("{s:o?, s:i, s:i}", "nodes",
                                  machine->pooled ? NULL : json_integer(machine->nodes), "cpus",
                                  machine->cpus, "gpus", machine->gpus));
    json_object_set_new(value, "depth", json_integer(results->depth));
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
            g_autofree char *id = trace_report_id_cell(job);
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

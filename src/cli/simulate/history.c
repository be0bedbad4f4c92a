#include "cli/simulate/history.h"

#include "cli/remote/place.h"
#include "cli/simulate/history_jobs.h"
#include "cli/simulate/history_pools.h"

#define LARGEST_NUMBER (INT64_C(1) << 43) /* as a time, it is in the year 2248 */

struct collector {
    struct history history;
    int64_t since_ms;
    struct history_jobs *jobs;
    struct history_pools *pools;
    struct trace_progress progress;
    int64_t uses;
};

/* Some came from Slurm or a cloud, and sums of them must not overflow. */
static void bound_numbers(json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        int least = g_str_equal(key, "limit_s") ? -1 : 0;
        json_integer_set(value, CLAMP(json_integer_value(value), least, LARGEST_NUMBER));
    }
}

static void take_instance(struct collector *collector, const json_t *instance)
{
    int64_t launched_ms = protocol_get_integer(instance, "launched_ms");
    int64_t ready_ms = protocol_get_integer(instance, "ready_ms");
    if (json_is_true(json_object_get(instance, "own_launch")) &&
        launched_ms >= collector->since_ms && ready_ms > launched_ms)
        boot_times_measure(collector->history.boot_times, protocol_get_text(instance, "nodeset"),
                           ready_ms - launched_ms);
    history_pools_add_instance(collector->pools, instance);
    history_jobs_add_instance(collector->jobs, instance);
    collector->uses += (int64_t)json_array_size(json_object_get(instance, "uses"));
    if (collector->progress.report)
        collector->progress.report(collector->progress.arg, collector->uses);
}

static void take_item(json_t *item, void *arg)
{
    struct collector *collector = arg;
    if (!protocol_get_text(item, "nodeset"))
        return;
    bound_numbers(item);
    size_t i;
    json_t *use;
    json_array_foreach (json_object_get(item, "uses"), i, use)
        bound_numbers(use);
    if (json_object_get(item, "uses"))
        take_instance(collector, item);
    else
        history_pools_add_refusal(collector->pools, item);
}

static void note_gaps(const json_t *result, int64_t since_ms, GPtrArray *notes)
{
    int64_t events_since_ms = protocol_get_integer(result, "events_since_ms");
    json_auto_t *time = protocol_time(events_since_ms);
    if (events_since_ms > since_ms)
        g_ptr_array_add(notes, g_strdup_printf("events are kept only from %s, so earlier stockouts "
                                               "are missing",
                                               json_string_value(time)));
    if (json_is_true(json_object_get(result, "stale")))
        g_ptr_array_add(notes, g_strdup("the newest jobs could not be read from Slurm"));
}

static int finish(struct collector *collector, const json_t *result, struct error *err)
{
    struct trace *trace = collector->history.trace;
    struct period period = {collector->since_ms, protocol_get_integer(result, "until_ms")};
    history_jobs_finish(collector->jobs, period, trace);
    history_pools_finish(collector->pools, collector->history.stockouts, trace->notes);
    note_gaps(result, period.start_ms, trace->notes);
    if (trace->jobs->len == 0)
        return error_set(
            err, ERROR_NOT_FOUND,
            "no job has started on Freshet's instances in the time that --history gives");
    return 0;
}

int history_ask(const struct config *config, int64_t since_ms, struct history history,
                struct trace_progress progress, struct error *err)
{
    struct collector collector = {history, since_ms, history_jobs_new(config),
                                  history_pools_new(config), progress};
    json_auto_t *request =
        json_pack("{s:s, s:I}", "request", "history", "since_ms", (json_int_t)since_ms);
    struct question question = {request, .on_item = take_item, .arg = &collector};
    json_auto_t *result = place_ask(config, "simulate --history", &question, err);
    bound_numbers(result);
    int status = result ? finish(&collector, result, err) : -1;
    history_jobs_free(collector.jobs);
    history_pools_free(collector.pools);
    return status;
}

/* Traces in SWF and CSV. What is read is in order and in range, reads the same with CRLF, and can
 * be replayed. What follows a form feed is a list of stockouts, for a replay on the engine. */
#include "base/clock.h"
#include "sim/trace/replay.h"
#include "sim/trace/stockouts.h"
#include "sim/whatif/whatif.h"
#include "support.h"
#include "trace_checks.h"

#define DEPTH 16
/* A replay on the engine takes long while jobs wait. */
#define MOST_WHAT_IF_JOBS 4
#define LONGEST_WHAT_IF_S 7200

static struct config *config;

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    config = fuzz_config("cluster: lab\nclouds: {it: {provider: script, program: none}}\n"
                         "nodesets: {gpu: {max: 2, cpus: 8, memory: 8G, gpus: 2, pools: [\n"
                         "  {name: a, cloud: it, type: big, zone: north, market: spot, price: 1},\n"
                         "  {name: b, cloud: it, price: 2}]}}\n");
    return 0;
}

static void check_with_crlf(struct span input, const struct trace *trace, enum date_order order)
{
    g_autoptr(GString) text = g_string_new_len(input.start, (gssize)span_length(input));
    if (strlen(text->str) != text->len || strchr(text->str, '\r'))
        return;
    g_string_replace(text, "\n", "\r\n", 0);
    struct error err;
    struct trace *other = trace_parse(text->str, text->len, order, &err);
    g_assert(other && other->jobs->len == trace->jobs->len);
    g_assert(trace_skipped_count(other) == trace_skipped_count(trace));
    trace_free(other);
}

static void check_replay(struct trace *trace, enum queue_policy policy)
{
    static const struct replay_machine machine = {.nodes = 4, .cpus = 8, .gpus = 2};
    replay_skip_unfit(trace, &machine);
    if (trace->jobs->len == 0)
        return;
    struct replay *replay = replay_run(trace, &machine, policy, DEPTH, (struct trace_progress){0});
    for (guint i = 0; i < trace->jobs->len; i++)
        g_assert(replay->starts_s[i] >= g_array_index(trace->jobs, struct trace_job, i).submit_s);
    g_assert(replay->utilization >= 0 && replay->mean_wait_s >= 0);
    replay_free(replay);
}

static bool is_brief(const struct trace *trace, const GArray *outages)
{
    int64_t end_s = g_array_index(trace->jobs, struct trace_job, 0).submit_s + LONGEST_WHAT_IF_S;
    bool brief = trace->jobs->len <= MOST_WHAT_IF_JOBS;
    EACH_TRACE_JOB (job, trace)
        brief &= job->submit_s + job->run_s <= end_s;
    for (guint i = 0; i < outages->len; i++)
        brief &= g_array_index(outages, struct outage, i).end_s <= end_s;
    return brief;
}

static void check_what_if(const struct trace *trace, struct stockouts *stockouts)
{
    struct error err;
    g_autoptr(GArray) outages = g_array_new(FALSE, FALSE, sizeof(struct outage));
    stockouts_expand(stockouts, config, outages);
    if (stockouts_check_pools(stockouts, config, &err) < 0 ||
        stockouts_check_times(stockouts, trace, &err) < 0 || !is_brief(trace, outages))
        return;
    struct whatif_input input = {config,         trace,     outages, (int64_t[]){MINUTE_MS},
                                 10 * MINUTE_MS, MINUTE_MS, true};
    struct whatif_result *result = whatif_run(&input, (struct trace_progress){0}, &err);
    if (!result)
        return;
    g_assert(result->booting_micros >= 0 && result->running_micros >= 0 &&
             result->idle_micros >= 0);
    for (guint i = 0; i < trace->jobs->len; i++)
        g_assert(result->starts_s[i] == WHATIF_NEVER_STARTED ||
                 result->starts_s[i] >= g_array_index(trace->jobs, struct trace_job, i).submit_s);
    whatif_result_free(result);
}

/* `trace` may be NULL. */
static void check_stockouts(struct span text, const struct trace *trace, enum date_order order)
{
    struct error err;
    struct stockouts *stockouts = stockouts_parse(text.start, span_length(text), order, &err);
    if (stockouts)
        fuzz_check_stockouts(stockouts);
    if (stockouts && trace && trace->jobs->len > 0)
        check_what_if(trace, stockouts);
    stockouts_free(stockouts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum queue_policy policies[] = {POLICY_EASY, POLICY_FCFS, POLICY_CONSERVATIVE,
                                                 POLICY_FIRST_FIT};
    enum date_order order = size % (DATE_ORDER_MDY + 1);
    struct error err;
    struct span stockouts = fuzz_span(data, size), jobs;
    span_cut(&stockouts, "\f", &jobs);
    struct trace *trace = trace_parse(jobs.start, span_length(jobs), order, &err);
    check_stockouts(stockouts, trace, order);
    if (trace) {
        fuzz_check_trace(trace);
        check_with_crlf(jobs, trace, order);
        check_replay(trace, policies[size % G_N_ELEMENTS(policies)]);
    }
    trace_free(trace);
    return 0;
}

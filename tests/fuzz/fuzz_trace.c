/* Traces in SWF and CSV. What is read is in order and in range, reads the same with CRLF, and can
 * be replayed. Each input is also read as a list of stockouts. */
#include "sim/trace/replay.h"
#include "sim/trace/stockouts.h"
#include "support.h"

#define DEPTH 16

static void check_jobs(const struct trace *trace)
{
    const struct trace_job *jobs = (const struct trace_job *)trace->jobs->data;
    for (guint i = 0; i < trace->jobs->len; i++) {
        g_assert(jobs[i].id && (i == 0 || jobs[i - 1].submit_s <= jobs[i].submit_s));
        g_assert(jobs[i].run_s >= 1 && (!jobs[i].limit_s || jobs[i].run_s <= jobs[i].limit_s));
        g_assert(jobs[i].nodes >= 0 && jobs[i].cpus >= 0 && jobs[i].gpus >= 0);
        g_assert(jobs[i].memory_mib >= 0 && jobs[i].memory_mib <= TRACE_MAX_COUNT);
        g_assert(jobs[i].waited_s >= -1);
    }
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

static void check_stockouts(const char *text, size_t size, enum date_order order)
{
    struct error err;
    struct stockouts *stockouts = stockouts_parse(text, size, order, &err);
    for (guint i = 0; stockouts && i < stockouts->rows->len; i++) {
        const struct outage *outage = &g_array_index(stockouts->rows, struct stockout, i).outage;
        g_assert(outage->start_s >= 0 && outage->count >= 0);
        g_assert(outage->end_s >= outage->start_s + (outage->kind == OUTAGE_STOCKOUT));
    }
    stockouts_free(stockouts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum queue_policy policies[] = {POLICY_EASY, POLICY_FCFS, POLICY_CONSERVATIVE,
                                                 POLICY_FIRST_FIT};
    enum date_order order = size % (DATE_ORDER_MDY + 1);
    struct error err;
    struct trace *trace = trace_parse((const char *)data, size, order, &err);
    if (trace) {
        check_jobs(trace);
        check_with_crlf(fuzz_span(data, size), trace, order);
        check_replay(trace, policies[size % G_N_ELEMENTS(policies)]);
    }
    trace_free(trace);
    check_stockouts((const char *)data, size, order);
    return 0;
}

/* What a replay relies on in its inputs, wherever they come from. */
#pragma once

#include "sim/trace/stockouts.h"

static inline void fuzz_check_trace(const struct trace *trace)
{
    const struct trace_job *jobs = (const struct trace_job *)trace->jobs->data;
    for (guint i = 0; i < trace->jobs->len; i++) {
        g_assert(jobs[i].id && (i == 0 || jobs[i - 1].submit_s <= jobs[i].submit_s));
        g_assert(jobs[i].run_s >= 1 && (!jobs[i].limit_s || jobs[i].run_s <= jobs[i].limit_s));
        g_assert(jobs[i].nodes >= 0 && jobs[i].cpus >= 0 && jobs[i].gpus >= 0);
        g_assert(jobs[i].details->memory_mib >= 0 &&
                 jobs[i].details->memory_mib <= TRACE_MAX_COUNT);
        g_assert(jobs[i].details->waited_s >= -1);
    }
}

static inline void fuzz_check_stockouts(const struct stockouts *stockouts)
{
    for (guint i = 0; i < stockouts->rows->len; i++) {
        const struct outage *outage = &g_array_index(stockouts->rows, struct stockout, i).outage;
        g_assert(outage->start_s >= 0 && outage->count >= 0);
        g_assert(outage->end_s >= outage->start_s + (outage->kind == OUTAGE_STOCKOUT));
    }
}

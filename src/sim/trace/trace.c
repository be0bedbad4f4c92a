#include "sim/trace/trace.h"

static const struct {
    const char *name;
    const char *text;
} reasons[SKIP_REASONS] = {
    [SKIP_STEP] = {"job-step", "a job step"},
    [SKIP_COMMENT] = {"comment", "commented out"},
    [SKIP_NO_SUBMIT] = {"no-submit-time", "no submit time"},
    [SKIP_NO_RUN_TIME] = {"no-run-time", "no run time"},
    [SKIP_NO_PROCESSORS] = {"no-processors", "no processors"},
    [SKIP_FIELD_COUNT] = {"field-count", "too few or too many fields"},
    [SKIP_CUT_OFF] = {"cut-off", "the last line is cut off"},
    [SKIP_TOO_LARGE] = {"too-large", "too large for the machine"},
};

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    g_array_unref(trace->jobs);
    g_ptr_array_unref(trace->notes);
    g_string_chunk_free(trace->ids);
    g_free(trace);
}

void trace_skip(struct trace *trace, enum skip_reason reason, int64_t line)
{
    struct skipped_rows *rows = &trace->skipped[reason];
    if (rows->count++ == 0 || line < rows->first_line)
        rows->first_line = line;
}

int64_t trace_skipped_count(const struct trace *trace)
{
    int64_t count = 0;
    for (int reason = 0; reason < SKIP_REASONS; reason++)
        count += trace->skipped[reason].count;
    return count;
}

const char *skip_reason_name(enum skip_reason reason)
{
    return reasons[reason].name;
}

const char *skip_reason_text(enum skip_reason reason)
{
    return reasons[reason].text;
}

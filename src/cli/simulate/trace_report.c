#include "cli/simulate/trace_report.h"

#include <inttypes.h>

#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"
#include "cli/command.h"

#define MAX_ID_BYTES 256

const char *trace_report_source(const char *path)
{
    return g_str_equal(path, "-") ? "standard input" : path;
}

static char *describe_reason(const struct trace *trace, enum skip_reason reason)
{
    const struct skipped_rows *rows = &trace->skipped[reason];
    return g_strdup_printf("%" PRId64 " row%s: %s (%sline %" PRId64 ")", rows->count,
                           plural(rows->count), skip_reason_text(reason),
                           rows->count == 1 ? "" : "first on ", rows->first_line);
}

int trace_report_refuse_empty(const struct trace *trace, struct error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int reason = 0; reason < SKIP_REASONS; reason++) {
        g_autofree char *part = describe_reason(trace, reason);
        if (trace->skipped[reason].count)
            g_string_append_printf(text, "; skipped %s", part);
    }
    if (trace->skipped[SKIP_STEP].count)
        g_string_append(text,
                        "; an id with a dot, such as 812.batch or 812.1, is taken for a step's");
    return error_set(err, ERROR_INVALID, "it holds no job that could run%s", text->str);
}

void trace_report_print(const struct trace *trace)
{
    for (int reason = 0; reason < SKIP_REASONS; reason++) {
        g_autofree char *part = describe_reason(trace, reason);
        if (trace->skipped[reason].count)
            command_print_line("Skipped %s", part);
    }
    EACH (const char, note, trace->notes)
        command_print_line("Note: %s", note);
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

json_t *trace_report_json(const struct trace *trace)
{
    json_t *notes = json_array();
    EACH (const char, note, trace->notes)
        json_array_append_new(notes, protocol_text(note));
    return json_pack("{s:I, s:I, s:o, s:o}", "jobs", (json_int_t)trace->jobs->len, "skipped",
                     (json_int_t)trace_skipped_count(trace), "skipped_by_reason",
                     skipped_json(trace), "notes", notes);
}

char *trace_report_id_cell(const struct trace_job *job)
{
    return text_csv_cell(job->id, MAX_ID_BYTES);
}

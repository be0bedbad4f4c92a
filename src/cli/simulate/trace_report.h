/* What both kinds of replay say of their trace. */
#pragma once

#include <jansson.h>

#include "sim/trace/trace.h"

/* The path, or what "-" stands for. */
const char *trace_report_source(const char *path);
/* For a trace with no job: sets `err` to why its rows were skipped. */
int trace_report_refuse_empty(const struct trace *trace, struct error *err);
/* Both tell the skipped rows and the notes. The object also has `jobs`. */
void trace_report_print(const struct trace *trace);
json_t *trace_report_json(const struct trace *trace);
/* The job's id as a cell of CSV. The caller frees it. */
char *trace_report_id_cell(const struct trace_job *job);

/* The columns of a file of stockouts. It is short and typed by hand, and a row that was lost would
 * go unseen in the figures, so what a trace would skip is an error here. */
#include <inttypes.h>

#include "base/each.h"
#include "sim/trace/csv.h"
#include "sim/trace/stockouts.h"

enum quantity { START = POOL_TRAITS, END, DURATION, KIND, COUNT, REMARK, QUANTITIES };

static const struct csv_column columns[] = {
    {"start", START, value_time},
    {"starttime", START, value_time},
    {"begin", START, value_time},
    {"from", START, value_time},
    {"end", END, value_time},
    {"endtime", END, value_time},
    {"until", END, value_time},
    {"to", END, value_time},
    {"duration", DURATION, value_duration},
    {"kind", KIND},
    {"count", COUNT, value_count},
    {"nodeset", TRAIT_NODESET},
    {"pool", TRAIT_POOL},
    {"cloud", TRAIT_CLOUD},
    {"type", TRAIT_TYPE},
    {"instancetype", TRAIT_TYPE},
    {"zone", TRAIT_ZONE},
    {"subnet", TRAIT_ZONE},
    {"market", TRAIT_MARKET},
    {"note", REMARK},
    {"comment", REMARK},
};
G_STATIC_ASSERT(QUANTITIES <= CSV_MAX_QUANTITIES);

static int read_kind(struct reader *reader, enum outage_kind *kind)
{
    struct span text = csv_text(reader->csv, KIND);
    if (value_is_word(text, "reclaim") || value_is_word(text, "reclaiming"))
        *kind = OUTAGE_RECLAIM;
    else if (value_is_word(text, "stockout") || value_is_absent(text))
        *kind = OUTAGE_STOCKOUT;
    else
        return value_refuse(reader, text, "is no kind; use stockout or reclaim");
    return 0;
}

static int read_times(struct reader *reader, struct outage *outage)
{
    int64_t duration_s;
    if (csv_value(reader, START, &outage->start_s) < 0 ||
        csv_value(reader, END, &outage->end_s) < 0 || csv_value(reader, DURATION, &duration_s) < 0)
        return -1;
    if (outage->start_s < 0)
        return error_set(reader->err, ERROR_INVALID, "it has no start");
    bool is_reclaim = outage->kind == OUTAGE_RECLAIM;
    if (outage->end_s < 0 && duration_s < 0 && !is_reclaim)
        return error_set(reader->err, ERROR_INVALID, "it has no end, which a stockout needs");
    if (outage->end_s < 0)
        outage->end_s = outage->start_s + MAX(duration_s, 0);
    if (outage->end_s < outage->start_s)
        return error_set(reader->err, ERROR_INVALID, "its end is before its start");
    if (outage->end_s == outage->start_s && !is_reclaim)
        return error_set(reader->err, ERROR_INVALID,
                         "it ends as it starts; a day with no time means that day's first second");
    return 0;
}

static int read_count(struct reader *reader, struct outage *outage)
{
    int64_t count;
    if (csv_value(reader, COUNT, &count) < 0)
        return -1;
    struct span text = csv_text(reader->csv, COUNT);
    if (count > 0 && outage->kind != OUTAGE_RECLAIM)
        return error_set(reader->err, ERROR_INVALID, "only a reclaim has a count");
    if (outage->kind == OUTAGE_RECLAIM &&
        (count == 0 || (span_length(text) > 1 && *text.start == '-')))
        return value_refuse(reader, text, "is no count of instances; leave it empty for all");
    outage->count = (int)MAX(count, 0);
    return 0;
}

static int take_row(struct reader *reader, enum csv_row_kind kind)
{
    GArray *rows = reader->stockouts->rows;
    if (kind == CSV_ROW_COMMENTED)
        return 0;
    if (kind == CSV_ROW_MISSHAPEN)
        return error_set(reader->err, ERROR_INVALID,
                         "it has more fields than the header, or a quote that is not closed");
    if (rows->len == STOCKOUTS_MAX_ROWS)
        return error_set(reader->err, ERROR_INVALID, "over the limit of %d rows",
                         STOCKOUTS_MAX_ROWS);
    if (reader->unended)
        reader_note(reader, NOTE_LAST_VALUE,
                    "the file has no final line end; if it was cut off, its last row is wrong");
    struct stockout row = {.line = reader->line};
    if (read_kind(reader, &row.outage.kind) < 0 || read_times(reader, &row.outage) < 0 ||
        read_count(reader, &row.outage) < 0)
        return -1;
    for (int trait = 0; trait < POOL_TRAITS; trait++) {
        struct span text = csv_text(reader->csv, trait);
        if (!span_is(text, "*") && !value_is_word(text, "all"))
            row.traits[trait] = reader_text(reader, text);
    }
    if (row.outage.kind == OUTAGE_RECLAIM && !row.traits[TRAIT_POOL] && !row.traits[TRAIT_MARKET])
        row.traits[TRAIT_MARKET] = market_names[MARKET_SPOT];
    g_array_append_val(rows, row);
    return 0;
}

static const char *missing_column(const struct csv *csv)
{
    if (!csv->has[START])
        return "start";
    return csv->has[END] || csv->has[DURATION] || csv->has[KIND] ? NULL : "end";
}

static int take_line(struct reader *reader, struct span line)
{
    static const struct csv_layout layout = {
        .columns = columns,
        .column_count = G_N_ELEMENTS(columns),
        .first_detail = REMARK,
        .allows_short_rows = true,
        .spaces_cure = "put commas between them",
        .missing_column = missing_column,
        .take_row = take_row,
    };
    if (reader->csv)
        return csv_parse_line(reader, line);
    if (csv_try_header(reader, line, &layout) < 0)
        return -1;
    if (!reader->csv) {
        reader->titles++;
        return 0;
    }
    /* A misspelt `nodeset` would put every pool out. */
    g_autoptr(GPtrArray) unknown = csv_unknown_columns(reader->csv);
    EACH (const char, name, unknown)
        g_ptr_array_add(
            reader->notes,
            g_strdup_printf("line %" PRId64 ": the column %s is not read", reader->line, name));
    return 0;
}

static struct reader reader_begin(enum date_order order, struct error *err)
{
    struct stockouts *stockouts = stockouts_new();
    return (struct reader){take_line, stockouts->notes,       stockouts->strings,
                           err,       .stockouts = stockouts, .date_order = order};
}

static int parse_end(struct reader *reader)
{
    if (reader->csv)
        return csv_finish(reader);
    return error_set(reader->err, ERROR_INVALID, "%s",
                     reader->near_miss.kind
                         ? reader->near_miss.text
                         : "it has no header; begin it with a line such as start,end,nodeset");
}

static struct stockouts *reader_end(struct reader *reader, int result)
{
    if (result < 0 || parse_end(reader) < 0)
        g_clear_pointer(&reader->stockouts, stockouts_free);
    csv_free(reader->csv);
    return reader->stockouts;
}

struct stockouts *stockouts_parse(const char *text, size_t length, enum date_order order,
                                  struct error *err)
{
    struct reader reader = reader_begin(order, err);
    return reader_end(&reader, lines_parse(&reader, (struct span){text, text + length}));
}

struct stockouts *stockouts_read(const char *path, enum date_order order, struct error *err)
{
    struct reader reader = reader_begin(order, err);
    return reader_end(&reader, lines_read(&reader, path, (struct trace_progress){0}));
}

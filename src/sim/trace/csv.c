/* CSV as sacct, Flux's simulator and spreadsheets write it. Columns are found by name. */
#include <inttypes.h>

#include "base/text.h"
#include "sim/trace/fields.h"
#include "sim/trace/reader.h"

#define SEPARATORS ",|;\t"
#define MAX_NAME_BYTES 40
#define MAX_LINES_OF_A_ROW 100

enum quantity { ID, SUBMIT, RUN, START, END, LIMIT, NODES, CPUS, GPUS, QUANTITIES };

typedef int read_value(struct reader *reader, struct span text, int64_t *value);
static read_value read_limit_seconds, read_limit_minutes;
static read_value read_tres_nodes, read_tres_cpus, read_tres_gpus;

/* Of the columns for one quantity, the first here that has a value in the row gives it. */
static const struct column {
    const char *name; /* matched by its letters and digits alone, in any case */
    enum quantity quantity;
    read_value *read;
} columns[] = {
    {"JobID", ID},
    {"JobIDRaw", ID},
    {"ID", ID},
    {"Submit", SUBMIT, value_time},
    {"SubmitTime", SUBMIT, value_time},
    {"ElapsedRaw", RUN, value_seconds},
    {"Elapsed", RUN, value_duration},
    {"RunTime", RUN, value_duration},
    {"Start", START, value_time},
    {"StartTime", START, value_time},
    {"End", END, value_time},
    {"EndTime", END, value_time},
    {"TimelimitRaw", LIMIT, read_limit_minutes},
    {"Timelimit", LIMIT, read_limit_seconds},
    {"NNodes", NODES, value_count},
    {"AllocNodes", NODES, value_count},
    {"Nodes", NODES, value_count},
    {"AllocTRES", NODES, read_tres_nodes},
    {"ReqNodes", NODES, value_count},
    {"ReqTRES", NODES, read_tres_nodes},
    {"NCPUS", CPUS, value_count},
    {"AllocCPUS", CPUS, value_count},
    {"CPUs", CPUS, value_count},
    {"AllocTRES", CPUS, read_tres_cpus},
    {"ReqCPUS", CPUS, value_count},
    {"ReqTRES", CPUS, read_tres_cpus},
    {"NGPUS", GPUS, value_count},
    {"GPUs", GPUS, value_count},
    {"AllocTRES", GPUS, read_tres_gpus},
    {"ReqTRES", GPUS, read_tres_gpus},
};
#define COLUMNS G_N_ELEMENTS(columns)

struct csv {
    char separator;
    guint width;
    int field_of[COLUMNS]; /* or -1 */
    bool has[QUANTITIES];
    GArray *fields;    /* struct span: of the row in hand */
    GString *open_row; /* the lines so far of a row that has a line end within quotes */
    int64_t open_line;
};

static bool is_unlimited(struct span text)
{
    return value_is_word(text, "UNLIMITED") || value_is_word(text, "INFINITE");
}

static int read_limit_minutes(struct reader *reader, struct span text, int64_t *limit_s)
{
    *limit_s = UNLIMITED;
    if (!is_unlimited(text) && value_count(reader, text, limit_s) < 0)
        return -1;
    *limit_s *= *limit_s > 0 ? 60 : 1;
    return 0;
}

static int read_limit_seconds(struct reader *reader, struct span text, int64_t *limit_s)
{
    *limit_s = UNLIMITED;
    if (!is_unlimited(text) && value_duration(reader, text, limit_s) < 0)
        return -1;
    if (*limit_s > 0 && g_ascii_isdigit(text.end[-1]) && !span_find(text, ":") &&
        !span_find(text, "-"))
        reader_note(reader, NOTE_BARE_LIMIT,
                    "a Timelimit with no unit is read as seconds; for minutes, name the column "
                    "TimelimitRaw");
    return 0;
}

/* From "cpu=8,gres/gpu:a100=2,gres/gpu=2,node=1". Counts by type add up if there is no total. */
static int read_tres(struct reader *reader, struct span text, const char *name, int64_t *count)
{
    *count = NOT_GIVEN;
    for (struct span item, key, kind; span_next(&text, ",", &item);) {
        span_cut(&item, "=", &key);
        bool typed = span_cut(&key, ":", &kind);
        int64_t part;
        if (!value_is_word(value_trim(kind), name))
            continue;
        if (value_count(reader, value_trim(item), &part) < 0)
            return -1;
        *count = typed ? MIN(MAX(*count, 0) + MAX(part, 0), TRACE_MAX_COUNT) : part;
        if (!typed)
            break;
    }
    return 0;
}

static int read_tres_nodes(struct reader *reader, struct span text, int64_t *count)
{
    return read_tres(reader, text, "node", count);
}

static int read_tres_cpus(struct reader *reader, struct span text, int64_t *count)
{
    return read_tres(reader, text, "cpu", count);
}

static int read_tres_gpus(struct reader *reader, struct span text, int64_t *count)
{
    return read_tres(reader, text, "gres/gpu", count);
}

static bool is_named(struct span field, const char *name)
{
    for (const char *at = field.start; at < field.end; at++) {
        if (g_ascii_isalnum(*at) && g_ascii_tolower(*at) != g_ascii_tolower(*name++))
            return false;
    }
    return !*name;
}

/* Returns how many of the line's fields are columns that we know; `twice` gets one that repeats. */
static int match_columns(struct csv *csv, struct span line, char separator, const char **twice)
{
    csv->separator = separator;
    csv->width = fields_split(line, separator, csv->fields) ? csv->fields->len : 0;
    memset(csv->has, 0, sizeof csv->has);
    *twice = NULL;
    int known = 0;
    for (size_t column = 0; column < COLUMNS; column++) {
        csv->field_of[column] = -1;
        for (guint i = 0; i < csv->width; i++) {
            if (!is_named(FIELD(csv->fields, i), columns[column].name))
                continue;
            if (csv->field_of[column] >= 0)
                *twice = columns[column].name;
            csv->field_of[column] = (int)i;
            known += !csv->has[columns[column].quantity];
            csv->has[columns[column].quantity] = true;
        }
    }
    return known;
}

static const char *missing_column(const struct csv *csv)
{
    if (!csv->has[SUBMIT])
        return "Submit";
    if (!csv->has[RUN] && !(csv->has[START] && csv->has[END]))
        return "Elapsed (or Start and End)";
    return csv->has[CPUS] || csv->has[NODES] ? NULL : "NCPUS (or NNodes, or AllocTRES)";
}

static bool is_known(struct span field)
{
    for (size_t column = 0; column < COLUMNS; column++) {
        if (is_named(field, columns[column].name))
            return true;
    }
    return false;
}

/* A trace whose GPUs or limits went unread would still give figures, and wrong ones. */
static void note_unread_columns(struct reader *reader, const struct csv *csv)
{
    for (guint i = 0; i < csv->width; i++) {
        struct span field = FIELD(csv->fields, i);
        g_autofree char *raw = g_strndup(field.start, span_length(field));
        g_autofree char *name = text_printable(raw, MAX_NAME_BYTES);
        if (!is_known(field) && (strcasestr(name, "gpu") || strcasestr(name, "gres")))
            reader_note(reader, NOTE_GPU_COLUMN,
                        "the column %s is not read; GPUs come from NGPUS or AllocTRES", name);
    }
    if (!csv->has[LIMIT])
        reader_note(reader, NOTE_NO_LIMITS,
                    "there is no Timelimit column, so each job's limit is its run time");
}

static struct csv *csv_new(void)
{
    struct csv *csv = g_new0(struct csv, 1);
    csv->fields = g_array_new(FALSE, FALSE, sizeof(struct span));
    csv->open_row = g_string_new(NULL);
    return csv;
}

void csv_free(struct csv *csv)
{
    if (!csv)
        return;
    g_array_unref(csv->fields);
    g_string_free(csv->open_row, TRUE);
    g_free(csv);
}

int csv_try_header(struct reader *reader, struct span line)
{
    struct csv *csv = csv_new();
    const char *twice = NULL;
    for (const char *separator = SEPARATORS; *separator && !reader->csv; separator++) {
        if (match_columns(csv, line, *separator, &twice) < 2)
            continue;
        if (missing_column(csv))
            error_set(&reader->near_miss, ERROR_INVALID,
                      "line %" PRId64 ": the header has no column %s", reader->line,
                      missing_column(csv));
        else
            reader->csv = csv;
    }
    if (reader->csv != csv) {
        if (!reader->near_miss.kind && match_columns(csv, line, ' ', &twice) > 2)
            error_set(&reader->near_miss, ERROR_INVALID,
                      "line %" PRId64 ": the columns are lined up with spaces; run sacct with -P",
                      reader->line);
        csv_free(csv);
        return 0;
    }
    if (twice)
        return error_set(reader->err, ERROR_INVALID, "the header has the column %s twice", twice);
    reader->decimal_comma = csv->separator == ';';
    note_unread_columns(reader, csv);
    return 0;
}

static struct span text_of(const struct csv *csv, size_t column)
{
    return csv->field_of[column] < 0 ? span_of("") : FIELD(csv->fields, csv->field_of[column]);
}

/* Start and End count only where there is no Elapsed. */
static bool is_read(const struct csv *csv, size_t column)
{
    enum quantity quantity = columns[column].quantity;
    return csv->field_of[column] >= 0 && !((quantity == START || quantity == END) && csv->has[RUN]);
}

static int read_values(struct reader *reader, int64_t values[QUANTITIES])
{
    const struct csv *csv = reader->csv;
    for (size_t i = 0; i < COLUMNS; i++) {
        enum quantity quantity = columns[i].quantity;
        if (!is_read(csv, i) || quantity == ID || values[quantity] != NOT_GIVEN)
            continue;
        if (columns[i].read(reader, text_of(csv, i), &values[quantity]) < 0)
            return error_wrap(reader->err, "%s", columns[i].name);
    }
    if (values[START] >= 0 && values[END] >= 0)
        values[RUN] = values[END] - values[START];
    return 0;
}

/* Whether the file stops within a column that is read, so that 16 may have become 1. */
static bool may_be_cut(const struct reader *reader)
{
    const struct csv *csv = reader->csv;
    for (size_t i = 0; i < COLUMNS && reader->unended; i++) {
        if (is_read(csv, i) && csv->field_of[i] == (int)csv->fields->len - 1)
            return true;
    }
    return false;
}

static int read_job(struct reader *reader)
{
    struct span id = span_of("");
    for (size_t i = 0; columns[i].quantity == ID && id.start == id.end; i++)
        id = text_of(reader->csv, i);
    if (span_find(id, ".")) {
        trace_skip(reader->trace, SKIP_STEP, reader->line);
        return 0;
    }
    int64_t values[QUANTITIES];
    for (int i = 0; i < QUANTITIES; i++)
        values[i] = NOT_GIVEN;
    if (may_be_cut(reader))
        reader_note(reader, NOTE_LAST_VALUE,
                    "the file has no final line end; if it was cut off, its last value is wrong");
    if (read_values(reader, values) < 0)
        return may_be_cut(reader) ? error_wrap(reader->err, "may be cut off") : -1;
    return reader_add(reader, id,
                      (struct trace_job){.submit_s = values[SUBMIT],
                                         .run_s = values[RUN],
                                         .limit_s = values[LIMIT],
                                         .nodes = (int)values[NODES],
                                         .cpus = (int)values[CPUS],
                                         .gpus = (int)values[GPUS]});
}

/* As where the output of several runs of sacct was joined. */
static bool repeats_header(const struct csv *csv)
{
    for (size_t i = 0; i < COLUMNS; i++) {
        if (csv->field_of[i] >= 0 && !is_named(text_of(csv, i), columns[i].name))
            return false;
    }
    return true;
}

static int parse_fields(struct reader *reader, bool comment)
{
    const struct csv *csv = reader->csv;
    guint filled = csv->fields->len;
    while (filled > 0 && span_length(FIELD(csv->fields, filled - 1)) == 0)
        filled--;
    /* With `|`, an extra field comes from a job's name, and has shifted those after it. */
    bool whole = csv->fields->len >= csv->width &&
                 (csv->separator == '|' ? csv->fields->len : filled) <= csv->width;
    if (filled == 0 || (whole ? repeats_header(csv) : comment))
        return 0;
    if (!whole)
        reader_skip_misshapen(reader);
    else if (comment)
        trace_skip(reader->trace, SKIP_COMMENT, reader->line);
    else
        return read_job(reader);
    return 0;
}

static int refuse_open_quote(struct reader *reader)
{
    return error_set(reader->err, ERROR_INVALID,
                     "the quote that opens on line %" PRId64 " is never closed",
                     reader->csv->open_line);
}

static int continue_row(struct reader *reader, struct span line)
{
    struct csv *csv = reader->csv;
    GString *row = csv->open_row;
    g_string_append_len(g_string_append_c(row, '\n'), line.start, (gssize)span_length(line));
    if (row->len > TRACE_MAX_LINE_BYTES || reader->line - csv->open_line > MAX_LINES_OF_A_ROW)
        return refuse_open_quote(reader);
    if (!fields_closing_quote(line) ||
        !fields_split((struct span){row->str, row->str + row->len}, csv->separator, csv->fields))
        return 0;
    /* A stray quote has swallowed whole rows, which a count of one would hide. */
    if (csv->fields->len > csv->width)
        return refuse_open_quote(reader);
    int result = parse_fields(reader, false);
    g_string_truncate(row, 0);
    return result;
}

int csv_parse_line(struct reader *reader, struct span line)
{
    struct csv *csv = reader->csv;
    if (csv->open_row->len > 0)
        return continue_row(reader, line);
    bool comment = line.start < line.end && *line.start == '#';
    if (fields_split(line, csv->separator, csv->fields) || comment)
        return parse_fields(reader, comment);
    csv->open_line = reader->line;
    g_string_append_len(csv->open_row, line.start, (gssize)span_length(line));
    return 0;
}

int csv_finish(struct reader *reader)
{
    if (reader->csv->open_row->len == 0)
        return 0;
    if (reader->csv->open_line < reader->line)
        return refuse_open_quote(reader);
    reader_skip_misshapen(reader);
    return 0;
}

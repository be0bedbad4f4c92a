/* What the parsers of the two formats share. Private to src/sim/trace. */
#pragma once

#include "base/span.h"
#include "sim/trace/trace.h"

#define NOT_GIVEN (-1)
#define UNLIMITED (-2)
#define DAY_S 86400

enum note {
    NOTE_FRACTIONS,
    NOTE_TWO_PARTS,
    NOTE_BARE_LIMIT,
    NOTE_LAST_VALUE,
    NOTE_TWO_SIZES,
    NOTE_GPU_COLUMN,
    NOTE_NO_LIMITS,
    NOTE_SHORT_YEAR,
    NOTE_LIKE_A_DATE,
};

struct reader {
    struct trace *trace;
    struct error *err;
    int64_t line; /* the number of the one being parsed */
    bool unended; /* it is the last, and has no line end */
    bool swf;     /* the format, once known: this or the next */
    struct csv *csv;
    struct error near_miss; /* why a line that looked like a header was none */
    int titles;
    int64_t total_run_s;
    unsigned notes_made;

    enum date_order date_order;
    bool saw_dates;
    bool saw_seconds;
    bool saw_max_procs;
    bool decimal_comma; /* the file may come from where 1.234 is over a thousand */

    GString *partial; /* a line whose end has yet to come */
    bool after_return;
};

/* reader.c. Here and below, -1 means that the reader's error is set. */
/* Applies the input rules to a row, whose numbers may be NOT_GIVEN and whose limit UNLIMITED. */
int reader_add(struct reader *reader, struct span id, struct trace_job job);
/* Skips a row that lacks fields or has too many. */
void reader_skip_misshapen(struct reader *reader);
/* Makes each kind of note once, with the line that first called for it. */
void reader_note(struct reader *reader, enum note note, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* swf.c */
bool swf_is_row(struct span line);
void swf_parse_comment(struct reader *reader, struct span line);
int swf_parse_line(struct reader *reader, struct span line);

/* csv.c */
/* Sets reader->csv if the line is a header. */
int csv_try_header(struct reader *reader, struct span line);
int csv_parse_line(struct reader *reader, struct span line);
int csv_finish(struct reader *reader);
void csv_free(struct csv *csv);

/* values.c. Empty values, negative numbers and words such as Unknown give NOT_GIVEN. */
struct span value_trim(struct span text);
bool value_is_word(struct span text, const char *word);
int value_refuse(struct reader *reader, struct span text, const char *problem);
int value_count(struct reader *reader, struct span text, int64_t *count);
int value_seconds(struct reader *reader, struct span text, int64_t *seconds);
int value_duration(struct reader *reader, struct span text, int64_t *seconds);
int value_time(struct reader *reader, struct span text, int64_t *seconds);

/* date.c */
/* Seconds since 1970, taking a date without a zone as UTC. */
int date_parse(struct reader *reader, struct span text, int64_t *seconds);

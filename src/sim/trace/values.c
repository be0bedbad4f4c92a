/* Counts, durations and times as traces spell them. What could mean two things is refused, or read
 * as Slurm reads it and noted. */
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "sim/trace/reader.h"

#define MAX_SECONDS INT64_C(100000000000)
#define MAX_SHOWN_BYTES 60
#define UNIX_2001 1000000000
#define SPREADSHEET_1990 32874
#define SPREADSHEET_2070 62094

struct span value_trim(struct span text)
{
    do {
        while (text.start < text.end && g_ascii_isspace(*text.start))
            text.start++;
    } while (span_skip(&text, "\u00A0"));
    for (;;) {
        if (text.start < text.end && g_ascii_isspace(text.end[-1]))
            text.end--;
        else if (span_length(text) >= 2 && memcmp(text.end - 2, "\u00A0", 2) == 0)
            text.end -= 2;
        else
            return text;
    }
}

bool value_is_word(struct span text, const char *word)
{
    return span_length(text) == strlen(word) &&
           g_ascii_strncasecmp(text.start, word, span_length(text)) == 0;
}

static char *shown(struct span text)
{
    g_autofree char *raw = g_strndup(text.start, span_length(text));
    return text_printable(raw, MAX_SHOWN_BYTES);
}

int value_refuse(struct reader *reader, struct span text, const char *problem)
{
    g_autofree char *value = shown(text);
    return error_set(reader->err, ERROR_INVALID, "\"%s\" %s", value, problem);
}

bool value_is_absent(struct span text)
{
    static const char *const words[] = {
        "",    "-",       "Unknown",         "None",   "null", "NA",  "N/A", "NaN",
        "NaT", "INVALID", "Partition_Limit", "(null)", "<NA>", "#N/A"};
    if (text.start < text.end && g_ascii_isdigit(*text.start))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (value_is_word(text, words[i]))
            return true;
    }
    return span_skip(&text, "-") && g_ascii_isdigit(*text.start);
}

struct decimal {
    int64_t whole;
    double fraction;
    bool like_thousands; /* such as 1.600 */
    bool rounded;        /* such as 1.71E+09, which has more places than digits */
};

/* The number began at `start`, and has `places` after its point. */
static void take_exponent(struct span *text, const char *start, int places, struct decimal *number)
{
    struct span rest = *text;
    int64_t exponent;
    if (!span_skip(&rest, "e") && !span_skip(&rest, "E"))
        return;
    bool negative = !span_skip(&rest, "+") && span_skip(&rest, "-");
    if (!span_take_number(&rest, &exponent))
        return;
    g_autofree char *copy = g_strndup(start, rest.start - start);
    double value = g_ascii_strtod(g_strdelimit(copy, ",", '.'), NULL);
    value = MIN(value, 2.0 * MAX_SECONDS);
    *number = (struct decimal){(int64_t)value, value - (double)(int64_t)value,
                               .rounded = !negative && exponent > places};
    *text = rest;
}

static bool take_decimal(const struct reader *reader, struct span *text, struct decimal *number)
{
    const char *start = text->start;
    *number = (struct decimal){0};
    if (!span_take_number(text, &number->whole))
        return false;
    int places = 0;
    if (span_skip(text, ".") || (reader->decimal_comma && span_skip(text, ","))) {
        for (double place = 1; text->start < text->end && g_ascii_isdigit(*text->start); places++)
            number->fraction += (*text->start++ - '0') * (place /= 10);
    }
    number->like_thousands = places == 3 && number->whole > 0 && number->whole < 1000;
    take_exponent(text, start, places, number);
    return true;
}

static bool is_decimal(const struct reader *reader, struct span text)
{
    struct decimal number;
    return take_decimal(reader, &text, &number) && text.start == text.end;
}

static int refuse_thousands(struct reader *reader, struct span text)
{
    return value_refuse(reader, text,
                        "may be a fraction or thousands; write numbers without separators");
}

int value_count(struct reader *reader, struct span text, int64_t *count)
{
    *count = NOT_GIVEN;
    if (value_is_absent(text))
        return 0;
    struct span rest = text;
    struct decimal number;
    bool read = take_decimal(reader, &rest, &number);
    /* sacct writes 1536 as 1.50K. */
    int unit = span_skip(&rest, "K") || span_skip(&rest, "k") ? 1024 : 1;
    if (read && number.like_thousands)
        return refuse_thousands(reader, text);
    if (!read || rest.start < rest.end || (unit == 1 && number.fraction > 0))
        return value_refuse(reader, text, "is not a whole number such as 1600");
    if (number.whole > TRACE_MAX_COUNT / unit)
        return value_refuse(reader, text, "is more than any machine has");
    *count = number.whole * unit + (int64_t)(number.fraction * unit + 0.5);
    return 0;
}

/* sacct rounds 7610M up to 7.44G, which a node of 7610M could not hold. So this gives the least
 * that such a size may stand for. */
static int64_t size_before_rounding(const char *text, int64_t size_mib)
{
    const char *point = strchr(text, '.');
    if (!point || strspn(point + 1, G_CSET_DIGITS) != 2 ||
        span_number(span_of(point + 1)) % 25 == 0)
        return size_mib;
    int64_t unit_mib = point[3] == 'G' ? 1 << 10 : point[3] == 'T' ? 1 << 20 : 0;
    return size_mib - (unit_mib + 199) / 200;
}

int value_size(struct reader *reader, struct span text, int64_t *size_mib)
{
    if (value_is_absent(text) || is_decimal(reader, text))
        return value_count(reader, text, size_mib);
    g_autofree char *copy = g_strndup(text.start, span_length(text));
    if (reader->decimal_comma)
        g_strdelimit(copy, ",", '.');
    if (units_parse_size(copy, size_mib, reader->err) < 0)
        return -1;
    if (*size_mib > TRACE_MAX_COUNT)
        return value_refuse(reader, text, "is more than any machine has");
    *size_mib = size_before_rounding(copy, *size_mib);
    return 0;
}

static int keep_seconds(struct reader *reader, struct span text, int64_t whole, double fraction,
                        int64_t *seconds)
{
    if (whole > MAX_SECONDS)
        return value_refuse(reader, text, "is too large for a number of seconds");
    if (fraction > 0)
        reader_note(reader, NOTE_FRACTIONS,
                    "numbers are read as seconds, and fractions are rounded up");
    *seconds = whole + (fraction > 0);
    return 0;
}

int value_seconds(struct reader *reader, struct span text, int64_t *seconds)
{
    *seconds = NOT_GIVEN;
    if (value_is_absent(text))
        return 0;
    struct span rest = text;
    struct decimal number;
    if (!take_decimal(reader, &rest, &number) || rest.start < rest.end)
        return value_refuse(reader, text, "is not a number such as 3600");
    if (number.like_thousands && reader->decimal_comma)
        return refuse_thousands(reader, text);
    return keep_seconds(reader, text, number.whole, number.fraction, seconds);
}

/* Slurm's "2-", or "2 days, " as Python writes it. */
static int64_t take_days(struct span *text)
{
    struct span rest = *text;
    int64_t days;
    if (!span_take_number(&rest, &days) ||
        !(span_skip(&rest, "-") || span_skip(&rest, " days") || span_skip(&rest, " day")))
        return NOT_GIVEN;
    span_skip(&rest, ",");
    *text = value_trim(rest);
    return days;
}

/* H:M:S, M:S, D-H, D-H:M or D-H:M:S. Returns how many parts follow the days; 0 if it is none. */
static int parse_clock(const struct reader *reader, struct span text, struct decimal *total)
{
    int64_t days = take_days(&text);
    int parts = 0;
    *total = (struct decimal){0};
    do {
        struct decimal part;
        if (total->fraction > 0 || !take_decimal(reader, &text, &part) ||
            part.whole > (parts ? 59 : MAX_SECONDS))
            return 0;
        *total = (struct decimal){total->whole * 60 + part.whole, part.fraction};
    } while (++parts < 3 && span_skip(&text, ":"));
    if (text.start < text.end || days > MAX_SECONDS)
        return 0;
    if (days == NOT_GIVEN)
        return parts;
    if (parts < 3 && total->fraction > 0)
        return 0;
    for (; parts < 3; parts++)
        total->whole *= 60;
    total->whole += days * DAY_S;
    return parts;
}

int value_duration(struct reader *reader, struct span text, int64_t *seconds)
{
    if (value_is_absent(text) || is_decimal(reader, text))
        return value_seconds(reader, text, seconds);
    struct decimal total;
    int parts = parse_clock(reader, text, &total);
    if (parts == 2)
        reader_note(reader, NOTE_TWO_PARTS,
                    "a duration of two parts, such as 10:30, is read as minutes and seconds");
    if (parts > 0)
        return keep_seconds(reader, text, total.whole, total.fraction, seconds);
    g_autofree char *copy = g_ascii_strdown(text.start, (gssize)span_length(text));
    int64_t ms;
    if (units_parse_duration(copy, &ms, NULL) < 0)
        return value_refuse(reader, text, "is not a duration such as 1-02:30:00, 02:30:00 or 9000");
    return keep_seconds(reader, text, ms / SECOND_MS, (double)(ms % SECOND_MS), seconds);
}

/* A trace in seconds starts near 0, or near the present. */
static bool is_spreadsheet_date(const struct reader *reader, struct span text)
{
    struct decimal number;
    return !reader->saw_seconds && take_decimal(reader, &text, &number) && number.fraction > 0 &&
           number.whole >= SPREADSHEET_1990 && number.whole < SPREADSHEET_2070;
}

static bool is_rounded_date(const struct reader *reader, struct span text)
{
    struct decimal number;
    return take_decimal(reader, &text, &number) && number.rounded && number.whole >= UNIX_2001 &&
           number.whole % 1000 == 0 && !reader->saw_seconds;
}

static bool is_compact_date(struct span text)
{
    int64_t number;
    return span_length(text) == 8 && span_take_number(&text, &number) && number / 10000 >= 1990 &&
           number / 10000 < 2070 &&
           g_date_valid_dmy(number % 100, number / 100 % 100, number / 10000);
}

int value_time(struct reader *reader, struct span text, int64_t *seconds)
{
    if (value_is_absent(text))
        return value_seconds(reader, text, seconds);
    bool number = is_decimal(reader, text);
    if (number && is_spreadsheet_date(reader, text))
        return value_refuse(reader, text,
                            "looks like a spreadsheet's count of days; save it as a date, or as "
                            "whole seconds");
    if (number && is_rounded_date(reader, text))
        return value_refuse(reader, text, "has lost its last digits; save the column as text");
    if (number && !reader->saw_seconds && is_compact_date(text))
        reader_note(reader, NOTE_LIKE_A_DATE,
                    "a time such as 20240304 is read as seconds; write a date as 2024-03-04");
    if ((number ? value_seconds : date_parse)(reader, text, seconds) < 0)
        return -1;
    *(number ? &reader->saw_seconds : &reader->saw_dates) = true;
    if (reader->saw_seconds && reader->saw_dates)
        return value_refuse(reader, text, "mixes dates and seconds in one file; use one of them");
    return 0;
}

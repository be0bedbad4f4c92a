/* Dates as programs and spreadsheets write them: 2024-03-04T10:15:00Z, 2024/03/04 10:15,
 * 04.03.2024 10:15, 3/4/24 10:15 AM, Mon Mar 4 10:15:00 2024. */
#include "sim/trace/reader.h"

#define DATE_NUMBERS 3
#define JULIAN_1970 719163

struct pieces {
    int64_t numbers[DATE_NUMBERS];
    int digits[DATE_NUMBERS];
    int count;
    char separator; /* after the first number */
    int month;      /* if it is given by name */
    bool has_clock;
    int64_t hour;
    int64_t rest_s; /* the minutes and seconds, less the zone's offset */
};

static bool take_below(struct span *text, int64_t bound, int64_t *number)
{
    const char *start = text->start;
    return span_take_number(text, number) && text->start - start == 2 && *number < bound;
}

/* What follows "10:". */
static bool take_clock(struct span *text, int64_t hour, struct pieces *pieces)
{
    int64_t minute;
    int64_t second = 0;
    int64_t fraction;
    if (pieces->has_clock || hour > 23 || !take_below(text, 60, &minute) ||
        (span_skip(text, ":") && !take_below(text, 61, &second)) ||
        (span_skip(text, ".") && !span_take_number(text, &fraction)))
        return false;
    pieces->has_clock = true;
    pieces->hour = hour;
    pieces->rest_s = minute * 60 + second;
    return true;
}

/* +01, +0100 or +01:00. */
static bool take_offset(struct span *text, struct pieces *pieces)
{
    int sign = *text->start++ == '-' ? -1 : 1;
    const char *start = text->start;
    int64_t hours;
    int64_t minutes = 0;
    if (!span_take_number(text, &hours))
        return false;
    if (text->start - start == 4) {
        minutes = hours % 100;
        hours /= 100;
    } else if (span_skip(text, ":") && !take_below(text, 60, &minutes)) {
        return false;
    }
    if (hours > 14 || minutes > 59)
        return false;
    pieces->rest_s -= sign * (hours * 60 + minutes) * 60;
    return true;
}

static bool take_number(struct span *text, struct pieces *pieces)
{
    const char *start = text->start;
    int64_t number;
    if (!span_take_number(text, &number) || text->start - start > 4)
        return false;
    if (span_skip(text, ":"))
        return take_clock(text, number, pieces);
    if (pieces->count == DATE_NUMBERS)
        return false;
    if (pieces->count == 0 && text->start < text->end)
        pieces->separator = *text->start;
    pieces->digits[pieces->count] = (int)(text->start - start);
    pieces->numbers[pieces->count++] = number;
    return true;
}

/* The position from 1 of the name that the word is, or is short for; or 0. */
static int find_name(struct span word, const char *const *names)
{
    for (int i = 0; span_length(word) >= 3 && names[i]; i++) {
        if (g_ascii_strncasecmp(names[i], word.start, span_length(word)) == 0)
            return i + 1;
    }
    return 0;
}

static bool take_word(struct span *text, struct pieces *pieces)
{
    static const char *const months[] = {"January",  "February", "March",  "April",     "May",
                                         "June",     "July",     "August", "September", "October",
                                         "November", "December", NULL};
    static const char *const harmless[] = {"Monday",   "Tuesday", "Wednesday", "Thursday", "Friday",
                                           "Saturday", "Sunday",  "UTC",       "GMT",      NULL};
    struct span word = {text->start, text->start};
    while (word.end < text->end && g_ascii_isalpha(*word.end))
        word.end++;
    text->start = word.end;
    if (value_is_word(word, "T") || value_is_word(word, "Z") || find_name(word, harmless))
        return true;
    if (value_is_word(word, "AM") || value_is_word(word, "PM")) {
        bool valid = pieces->hour >= 1 && pieces->hour <= 12;
        pieces->hour = pieces->hour % 12 + (value_is_word(word, "PM") ? 12 : 0);
        return valid;
    }
    return !pieces->month && (pieces->month = find_name(word, months));
}

static bool take_piece(struct span *text, struct pieces *pieces)
{
    char next = *text->start;
    if (g_ascii_isdigit(next))
        return take_number(text, pieces);
    if (g_ascii_isalpha(next))
        return take_word(text, pieces);
    if (pieces->has_clock && (next == '+' || next == '-'))
        return take_offset(text, pieces);
    /* Newer spreadsheets put a narrow space before AM. */
    return span_skip(text, "\u202F") || span_skip(text, "\u00A0") ||
           strchr(" -/.,_", *text->start++);
}

/* For a date of three numbers that ends with its year. A date that can go only one way settles the
 * order for those that follow. */
static enum date_order order_of(struct reader *reader, const struct pieces *pieces)
{
    if (reader->date_order == DATE_ORDER_UNKNOWN) {
        if (pieces->numbers[1] > 12)
            reader->date_order = DATE_ORDER_MDY;
        else if (pieces->numbers[0] > 12 || pieces->separator == '.')
            reader->date_order = DATE_ORDER_DMY;
        else if (pieces->numbers[0] == pieces->numbers[1])
            return DATE_ORDER_DMY;
    }
    return reader->date_order;
}

static int refuse(struct reader *reader, struct span text)
{
    return value_refuse(reader, text, "is not a time such as 2024-03-04T10:15:00, or seconds");
}

int date_parse(struct reader *reader, struct span text, int64_t *seconds)
{
    struct pieces pieces = {0};
    for (struct span rest = text; rest.start < rest.end;) {
        if (!take_piece(&rest, &pieces))
            return refuse(reader, text);
    }
    if (pieces.count + (pieces.month > 0) != DATE_NUMBERS)
        return refuse(reader, text);
    int last = pieces.count - 1;
    int year_at = pieces.digits[0] == 4 ? 0 : last;
    int day_at = last - year_at;
    if (!pieces.month && year_at == last) {
        if (pieces.digits[last] < 4 && pieces.separator == '-' && !reader->date_order)
            return value_refuse(reader, text, "may start or end with its year; write four digits");
        enum date_order order = order_of(reader, &pieces);
        if (order == DATE_ORDER_UNKNOWN)
            return value_refuse(
                reader, text, "may start with the day or the month; give --date-order dmy or mdy");
        day_at = order == DATE_ORDER_MDY;
    }
    int64_t month = pieces.month ? pieces.month : pieces.numbers[day_at == 1 ? 0 : 1];
    int64_t day = pieces.numbers[day_at];
    int64_t year = pieces.numbers[year_at];
    if (pieces.digits[year_at] == 2) {
        year += year < 70 ? 2000 : 1900;
        if (pieces.digits[0] == 2 && year <= 2031 && year > 2000 && day_at == 0)
            reader_note(reader, NOTE_SHORT_YEAR,
                        "a date such as 14/03/24 is read as ending with its year; if it starts "
                        "with it, write four digits");
    }
    if (year < 1970 || month > 12 || day > 31 || !g_date_valid_dmy(day, month, year))
        return value_refuse(reader, text,
                            year_at == 0 || pieces.month
                                ? "is not a date from 1970 on"
                                : "is not a date in this file's order of day and month");
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_dmy(&date, day, month, year);
    *seconds = ((int64_t)g_date_get_julian(&date) - JULIAN_1970) * DAY_S + pieces.hour * 3600 +
               pieces.rest_s;
    *seconds = MAX(*seconds, NOT_GIVEN);
    return 0;
}

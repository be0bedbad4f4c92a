#include "config/warm.h"

#include <string.h>

#include "base/each.h"

#define MAX_ENTRIES 100 /* of one nodeset */
#define EVERY_DAY 0x7f

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_DOLLAR_ENDONLY | G_REGEX_CASELESS, 0);
}

/* Monday is 0. Any three or more of a name's first letters will do. */
static int day_number(char *word)
{
    static const char *const names[] = {"monday", "tuesday",  "wednesday", "thursday",
                                        "friday", "saturday", "sunday"};
    size_t length = strlen(g_strstrip(word));
    for (int day = 0; day < 7 && length >= 3; day++) {
        if (g_ascii_strncasecmp(word, names[day], length) == 0)
            return day;
    }
    return -1;
}

/* The bits of "mon" or "fri-mon", or 0. */
static unsigned days_in(const char *range)
{
    g_auto(GStrv) ends = g_strsplit(range, "-", 2);
    int first = ends[0] ? day_number(ends[0]) : -1;
    int last = ends[0] && ends[1] ? day_number(ends[1]) : first;
    if (first < 0 || last < 0)
        return 0;
    unsigned days = 1U << last;
    for (int day = first; day != last; day = (day + 1) % 7)
        days |= 1U << day;
    return days;
}

static void add_days(struct reader *reader, const struct tree *value, unsigned *days)
{
    const char *text = fields_scalar(reader, value);
    g_auto(GStrv) ranges = g_strsplit(text ? text : "", ",", -1);
    for (char **range = ranges; *range; range++) {
        *days |= days_in(*range);
        if (days_in(*range))
            continue;
        problems_error(reader->problems, value->line,
                       "days: cannot use \"%.80s\"; write days such as mon-fri or [sat, sun], or "
                       "leave the key out for every day",
                       text);
        return;
    }
}

static void read_days(struct reader *reader, const struct field *field G_GNUC_UNUSED,
                      const struct tree *value, void *member)
{
    unsigned *days = member;
    *days = 0;
    if (value->kind != TREE_LIST) {
        add_days(reader, value, days);
        return;
    }
    if (value->children->len == 0)
        problems_error(reader->problems, value->line, "days is empty; name one, or remove it");
    EACH (const struct tree, item, value->children)
        add_days(reader, item, days);
}

static void read_time_of_day(struct reader *reader, const struct field *field G_GNUC_UNUSED,
                             const struct tree *value, void *member)
{
    const char *text = fields_scalar(reader, value);
    if (text && matches("^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$", text))
        *(int *)member = (int)(g_ascii_strtoll(text, NULL, 10) * 60 +
                               g_ascii_strtoll(strchr(text, ':') + 1, NULL, 10));
    else if (text)
        problems_error(reader->problems, value->line,
                       "%s: cannot use \"%.80s\"; write a time from 00:00 to 24:00, such as 18:30",
                       value->key, text);
}

static const struct field hours_fields[] = {
    {"days", read_days, offsetof(struct warm_hours, days)},
    {"from", read_time_of_day, offsetof(struct warm_hours, from_minute)},
    {"to", read_time_of_day, offsetof(struct warm_hours, to_minute)},
    {"count", read_count, offsetof(struct warm_hours, count), .required = true, .positive = true},
    {NULL},
};

void read_warm(struct reader *reader, const struct field *field G_GNUC_UNUSED,
               const struct tree *value, void *member)
{
    if (value->kind != TREE_LIST || value->children->len > MAX_ENTRIES) {
        problems_error(reader->problems, value->line,
                       "warm must be a list of up to %d entries, each like "
                       "`- {days: mon-fri, from: \"08:00\", to: \"18:00\", count: 2}`",
                       MAX_ENTRIES);
        return;
    }
    EACH (const struct tree, entry, value->children) {
        struct warm_hours hours = {entry->line, EVERY_DAY, .to_minute = MINUTES_A_DAY};
        int errors_before = reader->problems->error_count;
        fields_read(reader, hours_fields, entry, &hours);
        if ((hours.from_minute == hours.to_minute ||
             hours.from_minute - hours.to_minute == MINUTES_A_DAY) &&
            reader->problems->error_count == errors_before)
            problems_error(reader->problems, entry->line,
                           "from and to are the same; for the whole day, leave both out");
        g_array_append_val(*(GArray **)member, hours);
    }
}

void warm_check(struct reader *reader, const struct nodeset_config *nodeset)
{
    for (guint i = 0; i < nodeset->warm->len && nodeset->nodes->len > 0; i++) {
        const struct warm_hours *hours = &g_array_index(nodeset->warm, struct warm_hours, i);
        if ((guint)hours->count > nodeset->nodes->len)
            problems_error(reader->problems, hours->line,
                           "count is %d, but the nodeset has %u nodes; lower it", hours->count,
                           nodeset->nodes->len);
        else if (hours->count > 0 && (guint)hours->count <= nodeset->static_nodes->len)
            problems_warning(reader->problems, hours->line,
                             "count includes the %u static nodes, so this does nothing; raise it",
                             nodeset->static_nodes->len);
    }
}

/* GLib would also take offsets, which know no summer time, and reads UTC+2 as west of Greenwich. */
void read_time_zone(struct reader *reader, const struct field *field G_GNUC_UNUSED,
                    const struct tree *value, void *member)
{
    const char *text = fields_scalar(reader, value);
    GTimeZone **zone = member;
    if (text && matches("^(UTC|[a-z]+(/[a-z0-9_+-]+)+)$", text))
        *zone = g_time_zone_new_identifier(text);
    if (text && !*zone)
        problems_error(reader->problems, value->line,
                       "timezone: cannot use \"%.80s\"; write UTC, or a name from this machine's "
                       "tzdata such as Europe/Berlin",
                       text);
}

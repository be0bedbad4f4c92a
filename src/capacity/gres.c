#include "capacity/gres.h"

#include <string.h>

#define MAX_COUNT (INT64_C(1) << 60)

/* "4" or "10G". */
static bool read_count(struct span text, int64_t *count)
{
    static const char units[] = "KMGTP";
    int64_t number;
    if (!span_take_number(&text, &number) || span_length(text) > 1)
        return false;
    const char *unit = span_length(text) ? strchr(units, g_ascii_toupper(*text.start)) : NULL;
    if (span_length(text) && !unit)
        return false;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    *count = number > MAX_COUNT >> shift ? MAX_COUNT : number << shift;
    return true;
}

/* Drops the item's "(S:0,1)", whose commas do not separate items. */
static struct span take_item(struct span *list)
{
    struct span item, ignored;
    const char *opening = span_find(*list, "("), *comma = span_find(*list, ",");
    if (!opening || (comma && comma < opening)) {
        span_cut(list, ",", &item);
        return item;
    }
    span_cut(list, "(", &item);
    span_cut(list, ")", &ignored);
    span_skip(list, ",");
    return item;
}

bool gres_next(struct span *list, struct gres *item)
{
    if (span_length(*list) == 0)
        return false;
    struct span count = take_item(list), text;
    *item = (struct gres){.type = span_of(""), .count = 1, .understood = true};
    bool has_count = span_cut(&count, "=", &text);
    if (has_count)
        item->understood = read_count(count, &item->count);
    if (!span_skip(&text, "gres:"))
        span_skip(&text, "gres/");
    span_cut(&text, ":", &item->name);
    item->understood &= span_length(item->name) > 0 && !span_find(item->name, "/");
    for (struct span part; span_next(&text, ":", &part);) {
        bool is_last = span_length(text) == 0;
        if (span_is(part, "no_consume") ||
            (is_last && !has_count && read_count(part, &item->count)))
            continue;
        item->understood &= span_length(item->type) == 0;
        item->type = part;
    }
    return true;
}

int64_t gres_offered(struct span list, const struct gres *wanted)
{
    int64_t total = 0;
    for (struct gres offer; gres_next(&list, &offer);)
        if (span_same(offer.name, wanted->name) &&
            (span_length(wanted->type) == 0 || span_same(offer.type, wanted->type)))
            total = MIN(total + offer.count, MAX_COUNT);
    return total;
}

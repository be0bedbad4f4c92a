#include "sim/trace/fields.h"

#include "sim/trace/reader.h"

const char *fields_closing_quote(struct span text)
{
    const char *at;
    while ((at = span_find(text, "\"")) && at + 1 < text.end && at[1] == '"')
        text.start = at + 2;
    return at;
}

static const char *field_end(const char *from, const char *end, char separator)
{
    const char *at = memchr(from, separator, end - from);
    return at ? at : end;
}

bool fields_split(struct span row, char separator, GArray *fields)
{
    g_array_set_size(fields, 0);
    for (;;) {
        const char *end = field_end(row.start, row.end, separator);
        struct span field = value_trim((struct span){row.start, end});
        if (field.start < field.end && *field.start == '"') {
            const char *quote = fields_closing_quote((struct span){field.start + 1, row.end});
            if (!quote && separator != '|')
                return false;
            const char *after = quote ? field_end(quote, row.end, separator) : NULL;
            if (quote && span_length(value_trim((struct span){quote + 1, after})) == 0) {
                field = value_trim((struct span){field.start + 1, quote});
                end = after;
            }
        }
        g_array_append_val(fields, field);
        if (end == row.end)
            return true;
        row.start = end + 1;
    }
}

#include "cli/slurm_path/cells.h"

#include "base/span.h"

#define USUAL_NAMED_WIDTH 20

void cell_append(GString *line, const char *text, int width, bool to_right, const char *cut_mark)
{
    int length = (int)g_utf8_strlen(text, -1);
    if (width && length > width) {
        const char *end = g_utf8_offset_to_pointer(text, width - (int)strlen(cut_mark));
        g_string_append_printf(line, "%.*s%s", (int)(end - text), text, cut_mark);
        return;
    }
    int padding = MAX(width - length, 0);
    g_string_append_printf(line, "%*s%s%*s", to_right ? padding : 0, "", text,
                           to_right ? 0 : padding, "");
}

/* [.][WIDTH] */
static void take_width(struct span *text, struct cell *cell)
{
    int64_t width = 0;
    cell->to_right = span_skip(text, ".");
    span_skip(text, "-");
    span_take_number(text, &width);
    cell->width = (int)MIN(width, MAX_CELL_WIDTH);
}

/* What follows a %: [.][WIDTH]LETTER[SUFFIX] */
static const struct column *take_lettered(struct span *text, const struct column *column,
                                          struct cell *cell)
{
    take_width(text, cell);
    while (column->name && (text->start == text->end || column->letter != *text->start))
        column++;
    text->start += column->name != NULL;
    return column;
}

/* NAME[:[.][WIDTH][SUFFIX]] */
static const struct column *take_named(struct span *text, const struct column *column,
                                       struct cell *cell)
{
    struct span name;
    cell->width = USUAL_NAMED_WIDTH;
    if (span_cut(text, ":", &name))
        take_width(text, cell);
    g_autofree char *wanted = g_strndup(name.start, span_length(name));
    while (column->name && g_ascii_strcasecmp(column->name, wanted) != 0)
        column++;
    return column;
}

static void clear_cell(void *cell)
{
    g_free(((struct cell *)cell)->suffix);
}

GArray *cells_parse(const char *format, bool by_name, const struct column *columns,
                    struct error *err)
{
    g_autoptr(GArray) cells = g_array_new(FALSE, FALSE, sizeof(struct cell));
    g_array_set_clear_func(cells, clear_cell);
    struct span rest = span_of(format), part;
    for (bool is_text = !by_name; span_next(&rest, by_name ? "," : "%", &part); is_text = false) {
        struct cell cell = {0};
        struct span typed = part;
        if (!is_text && span_length(part) > 0)
            cell.column = (by_name ? take_named : take_lettered)(&part, columns, &cell);
        if (cell.column && !cell.column->name) {
            error_set(err, ERROR_INVALID, "the format's %s%.*s is not supported by Freshet's queue",
                      by_name ? "" : "%", (int)MIN(span_length(typed), 40), typed.start);
            return NULL;
        }
        cell.suffix = g_strndup(part.start, span_length(part));
        g_array_append_val(cells, cell);
    }
    return g_steal_pointer(&cells);
}

char *cells_format(const GArray *cells, char *(*value)(const void *subject, int field),
                   const void *subject)
{
    GString *line = g_string_new(NULL);
    for (guint i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        const struct column *column = cell->column;
        g_autofree char *text = !column ? NULL
                                : value ? value(subject, column->field)
                                        : g_strdup(column->title);
        if (column)
            cell_append(line,
                        text             ? text
                        : column->absent ? column->absent
                                         : "(null)",
                        cell->width, cell->to_right, "");
        g_string_append(line, cell->suffix);
    }
    return g_string_free(line, FALSE);
}

#include "cli/table.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/text.h"

#define MAX_CELL_BYTES 256
#define GAP 2

struct table {
    guint columns;
    int gap;
    int *widths;
    int *least_widths; /* 0 for a column that keeps its width */
    GPtrArray *cells;  /* row by row */
};

static int letter_width(const char *at)
{
    gunichar letter = g_utf8_get_char(at);
    return g_unichar_iszerowidth(letter) ? 0 : 1 + g_unichar_iswide(letter);
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += letter_width(text);
    return width;
}

/* Returns how wide that was. */
static int append_cut(GString *line, const char *text, int most)
{
    int width = width_of(text);
    if (width <= most) {
        g_string_append(line, text);
        return width;
    }
    const char *end = text;
    for (width = 1; width + letter_width(end) <= most; end = g_utf8_next_char(end))
        width += letter_width(end);
    g_string_append_len(line, text, end - text);
    g_string_append(line, "…");
    return width;
}

struct table *table_new(const char *const *headings)
{
    struct table *table = g_new0(struct table, 1);
    table->columns = g_strv_length((char **)headings);
    table->gap = GAP;
    table->widths = g_new0(int, table->columns);
    table->least_widths = g_new0(int, table->columns);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    table_add_row(table, headings);
    return table;
}

static char *fit_cell(struct table *table, guint column, const char *text)
{
    char *cell = text_printable(text ? text : "-", MAX_CELL_BYTES);
    table->widths[column] = MAX(table->widths[column], width_of(cell));
    return cell;
}

void table_add_row(struct table *table, const char *const *cells)
{
    for (guint column = 0; column < table->columns; column++)
        g_ptr_array_add(table->cells, fit_cell(table, column, cells[column]));
}

void table_fit_row(struct table *table, const char *const *cells)
{
    for (guint column = 0; column < table->columns; column++)
        g_free(fit_cell(table, column, cells[column]));
}

static void print_lines(const struct table *table, int most_width)
{
    g_autoptr(GString) line = g_string_new(NULL);
    g_autoptr(GString) shown = g_string_new(NULL);
    for (guint i = 0; i < table->cells->len; i++) {
        guint column = i % table->columns;
        int width = append_cut(line, table->cells->pdata[i], table->widths[column]);
        if (column + 1 < table->columns) {
            g_string_append_printf(line, "%*s", table->widths[column] - width + table->gap, "");
            continue;
        }
        append_cut(g_string_truncate(shown, 0), line->str, most_width);
        puts(shown->str);
        g_string_truncate(line, 0);
    }
}

void table_print(const struct table *table)
{
    print_lines(table, INT_MAX);
}

void table_flush(struct table *table)
{
    table_print(table);
    g_ptr_array_set_size(table->cells, 0);
}

int table_width(const struct table *table)
{
    int width = -table->gap;
    for (guint column = 0; column < table->columns; column++)
        width += table->widths[column] + table->gap;
    return width;
}

void table_let_shrink(struct table *table, const char *heading, int least)
{
    for (guint column = 0; column < table->columns; column++) {
        if (g_str_equal(table->cells->pdata[column], heading))
            table->least_widths[column] = least;
    }
}

/* Narrows the column that is furthest above its least. False if none is. */
static bool shrink(struct table *table)
{
    int *widest = NULL, most_spare = 0;
    for (guint column = 0; column < table->columns; column++) {
        int spare = table->widths[column] - table->least_widths[column];
        if (table->least_widths[column] && spare > most_spare) {
            widest = &table->widths[column];
            most_spare = spare;
        }
    }
    if (widest)
        --*widest;
    return widest != NULL;
}

void table_print_within(struct table *table, int width)
{
    width = width ? width : INT_MAX;
    if (table_width(table) > width)
        table->gap = 1;
    while (table_width(table) > width && shrink(table))
        continue;
    print_lines(table, width);
}

void table_free(struct table *table)
{
    if (!table)
        return;
    g_ptr_array_unref(table->cells);
    g_free(table->widths);
    g_free(table->least_widths);
    g_free(table);
}

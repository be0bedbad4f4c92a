#include "cli/table.h"

#include <glib.h>
#include <stdio.h>

#include "base/text.h"

#define MAX_CELL_BYTES 256
#define GAP 2

struct table {
    guint columns;
    int *widths;
    GPtrArray *cells; /* row by row */
};

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar letter = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(letter) ? 0 : 1 + g_unichar_iswide(letter);
    }
    return width;
}

struct table *table_new(const char *const *headings)
{
    struct table *table = g_new0(struct table, 1);
    table->columns = g_strv_length((char **)headings);
    table->widths = g_new0(int, table->columns);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    table_add_row(table, headings);
    return table;
}

void table_add_row(struct table *table, const char *const *cells)
{
    for (guint column = 0; column < table->columns; column++) {
        char *cell = text_printable(cells[column] ? cells[column] : "-", MAX_CELL_BYTES);
        table->widths[column] = MAX(table->widths[column], width_of(cell));
        g_ptr_array_add(table->cells, cell);
    }
}

void table_print(const struct table *table)
{
    for (guint i = 0; i < table->cells->len; i++) {
        const char *cell = table->cells->pdata[i];
        guint column = i % table->columns;
        if (column + 1 == table->columns)
            puts(cell);
        else
            printf("%s%*s", cell, table->widths[column] - width_of(cell) + GAP, "");
    }
}

void table_free(struct table *table)
{
    if (!table)
        return;
    g_ptr_array_unref(table->cells);
    g_free(table->widths);
    g_free(table);
}

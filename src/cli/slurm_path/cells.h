/* Lines of columns, in the formats of squeue and sinfo. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define MAX_CELL_WIDTH 4096

/* Pads `text` to `width` characters, and cuts it there; 0 is any width. `cut_mark` may be "". */
void cell_append(GString *line, const char *text, int width, bool to_right, const char *cut_mark);

struct column {
    char letter; /* or 0 */
    const char *name;
    const char *title;
    int field;
    const char *absent; /* for no value; NULL for "(null)" */
};

struct cell {
    const struct column *column; /* NULL for text alone */
    int width;
    bool to_right;
    char *suffix;
};

/* Of struct cell, from a format such as "%.18i %j", or with `by_name` "JobID:.18,Name". NULL on
 * failure. `columns` ends with one that has no name. */
GArray *cells_parse(const char *format, bool by_name, const struct column *columns,
                    struct error *err);
/* `value` gives the text of a field, to be freed, or NULL; with no `value`, the line has titles. */
char *cells_format(const GArray *cells, char *(*value)(const void *subject, int field),
                   const void *subject);

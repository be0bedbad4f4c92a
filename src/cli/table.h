/* Aligned columns for people. Every cell is made printable. */
#pragma once

struct table;

/* `headings` ends with NULL. */
struct table *table_new(const char *const *headings);
/* One cell for each heading. NULL shows as "-". */
void table_add_row(struct table *table, const char *const *cells);
void table_print(const struct table *table);
/* For more rows than are worth keeping: makes the columns wide enough for one that is added later.
 */
void table_fit_row(struct table *table, const char *const *cells);
/* Prints what was added since the last flush, and forgets it. */
void table_flush(struct table *table);
int table_width(const struct table *table);
/* Lets the column with that heading, if there is one, be cut down to `least` wide. */
void table_let_shrink(struct table *table, const char *heading, int least);
/* With no line wider than `width`, which is 0 for any. */
void table_print_within(struct table *table, int width);
void table_free(struct table *table);

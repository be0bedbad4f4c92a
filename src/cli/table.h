/* Aligned columns for people. Every cell is made printable. */
#pragma once

struct table;

/* `headings` ends with NULL. */
struct table *table_new(const char *const *headings);
/* One cell for each heading. NULL shows as "-". */
void table_add_row(struct table *table, const char *const *cells);
void table_print(const struct table *table);
void table_free(struct table *table);

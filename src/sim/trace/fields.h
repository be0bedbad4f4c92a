/* Cuts one row of CSV into its fields. Private to src/sim/trace. */
#pragma once

#include "base/span.h"

/* Fills `fields` with spans of `row`, trimmed and without their outer quotes. Returns false if the
 * row ends inside quotes. sacct quotes nothing, so with `|` an unmatched quote is text. */
bool fields_split(struct span row, char separator, GArray *fields);
/* The quote that closes a field, from within it; or NULL. */
const char *fields_closing_quote(struct span text);

#define FIELD(fields, i) g_array_index(fields, struct span, i)

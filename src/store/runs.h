/* Reads the runs of the queue's jobs. They are written like any rows, and expire with the history.
 */
#pragma once

#include "store/store.h"

/* The next `limit` ROW_RUN rows by their end, as struct row *, after the one whose key `cursor`
 * has. Moves `cursor` past them. */
GPtrArray *store_read_runs(struct store *store, struct run_row *cursor, int limit,
                           struct error *err);

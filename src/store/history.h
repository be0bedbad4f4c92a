/* The instances and uses that the engine no longer holds: reading them, and letting them expire. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "capacity/ledger.h"
#include "contract/rows.h"

/* A year, and the month before it for comparison. */
#define HISTORY_DAYS 400
#define HISTORY_MS (HOUR_MS * 24 * HISTORY_DAYS)

/* Where a walk through the instances has got to. It starts zeroed. */
struct history_cursor {
    char *cloud;
    char *id;
    bool finished;
};

void history_cursor_clear(struct history_cursor *cursor);

/* The next instances that lived `within`, each followed by all its uses, as struct row *. It stops
 * after the instance with which it has `limit` rows, or when it has passed over many others. So
 * only the cursor tells that there are no more. */
GPtrArray *history_read(sqlite3 *db, struct period within, struct history_cursor *cursor,
                        guint limit, struct error *err);
/* Deletes expired history to make up for what `rows` (struct row *) add. Returns an SQLite code.
 * `probes` starts as NULLs, and keeps the statements that it prepares for the caller to finalize.
 */
int history_expire(sqlite3 *db, sqlite3_stmt *probes[static ROW_KINDS], const GPtrArray *rows);

/* The engine's rows on disk: STATE_DIR/freshet.db, which only one process at a time may open. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "contract/rows.h"
#include "store/history.h"

#define STORE_FILE "freshet.db"
/* So many of the newest events are kept, and as many of those that are not of the queue's jobs. */
#define STORE_EVENTS_KEPT 100000

struct store;

/* Creates or upgrades the database in a folder that exists. One that is corrupt, newer or not
 * Freshet's is refused and left untouched. */
struct store *store_open(const char *state_dir, struct error *err);
void store_close(struct store *store);
/* Whether another folder has taken the place of this one, so that its lock keeps nobody out. Every
 * commit then fails. */
bool store_is_superseded(const struct store *store);

/* What engine_create() needs, as struct row *: no events, no use that has ended, and no instance
 * that has been gone for over INSTANCE_MEMORY_MS. */
GPtrArray *store_load(struct store *store, int64_t now_ms, struct error *err);
/* Writes `rows` (struct row *) in order, as one transaction that is on disk when it returns 0.
 * After a failure nothing is written, and the same rows may be committed again. */
int store_commit(struct store *store, const GPtrArray *rows, struct error *err);

/* As history_read(). */
GPtrArray *store_read_history(struct store *store, struct period within,
                              struct history_cursor *cursor, guint limit, struct error *err);

/* Events are numbered 1, 2, 3 and so on. This is the newest one's number, or 0. */
int64_t store_last_event(const struct store *store);
/* Sets `*time_ms` to that of the newest event of this kind, or to 0. */
int store_time_of_event(struct store *store, const char *kind, int64_t *time_ms, struct error *err);
/* The oldest `limit` events numbered above *after, as struct row *. Moves *after past them. */
GPtrArray *store_read_events(struct store *store, int64_t *after, int limit, struct error *err);

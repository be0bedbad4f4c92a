/* What the store's files share. */
#pragma once

#include <sqlite3.h>

#include "contract/job_name.h"
#include "store/store.h"

/* For store_query(), with the numbers that RANGE_VALUES() gives. */
#define IN_RANGE "(id, task) >= (?1, ?2) AND (id, task) <= (?3, ?4)"
#define RANGE_VALUES(range) (range).first.id, (range).first.task, (range).last.id, (range).last.task
#define VALUES(...) \
    (const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

struct event_count {
    int64_t last; /* the newest one's number */
    int64_t of_no_job;
};

struct store {
    char *path;
    char *lock_path; /* NULL in a journal's copy, which has no lock */
    int lock_fd;
    sqlite3 *db;
    sqlite3_stmt *upserts[ROW_KINDS];
    sqlite3_stmt *deletes[ROW_KINDS];
    sqlite3_stmt *expiry_probes[ROW_KINDS];
    sqlite3_stmt *begin;
    sqlite3_stmt *commit;
    sqlite3_stmt *read_events;
    sqlite3_stmt *trim_events;
    sqlite3_stmt *trim_job_events;
    GHashTable *kept; /* statements, by the address of their text */
    sqlite3_stmt *state_scans[JOB_STATE_CANCELLED + 1]; /* each prepared at its first use */
    struct event_count events;
    struct journal *journal; /* NULL until there is a queue */
};

/* Sets `err` from SQLite's last failure, and returns -1. */
int store_fail(const struct store *store, struct error *err);
int store_execute(struct store *store, const char *sql, struct error *err);
/* Takes `sql`. */
int store_prepare(struct store *store, char *sql, sqlite3_stmt **statement, struct error *err);
/* The statement for a literal, prepared at its first use, with `values` bound. Unless `kind` is
 * ROW_KINDS, the literal follows a SELECT of that kind's columns. Reset it after use. */
sqlite3_stmt *store_statement(struct store *store, enum row_kind kind, const char *sql,
                              const int64_t *values, size_t count, struct error *err);
/* Runs a literal, and sets the first `columns` of `numbers` from its first row. Returns how many
 * rows that was, 0 or 1; or -1. */
int store_query(struct store *store, const char *sql, const int64_t *values, size_t count,
                int64_t *numbers, int columns, struct error *err);
/* A database alone, with no lock. */
struct store *store_open_file(const char *path, struct error *err);
/* One transaction. `last` is one more row, or NULL. */
int store_write(struct store *store, const GPtrArray *rows, const struct row *last,
                struct error *err);

/* journal.c */
/* Accepts NULL. */
void journal_close(struct journal *journal);
/* As store_write(), and then the jobs' rows go to the journal too. */
int journal_commit(struct store *store, const GPtrArray *rows, struct error *err);
/* For a change that is no commit of rows. NULL if there is no journal, or it is behind. */
struct store *journal_copy(const struct store *store);

/* shrink.c */
/* For a database that has just been opened, and checked. */
void shrink_prepare(struct store *store);

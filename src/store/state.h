/* What the store's files share. */
#pragma once

#include <sqlite3.h>

#include "store/store.h"

enum job_query {
    QUERY_SUBMISSION,
    QUERY_COMMAND,
    QUERY_TASKS,
    QUERY_TALLY,
    QUERY_UNREPORTED,
    QUERY_MARK_REPORTED,
    JOB_QUERIES,
};

struct store {
    char *path;
    int lock_fd;
    sqlite3 *db;
    sqlite3_stmt *upserts[ROW_KINDS];
    sqlite3_stmt *deletes[ROW_KINDS];
    sqlite3_stmt *read_events;
    sqlite3_stmt *trim_events;
    sqlite3_stmt *job_queries[JOB_QUERIES]; /* each prepared at its first use */
    int64_t last_event;
};

/* Sets `err` from SQLite's last failure, and returns -1. */
int store_fail(const struct store *store, struct error *err);
int store_execute(struct store *store, const char *sql, struct error *err);
/* Takes `sql`. */
int store_prepare(struct store *store, char *sql, sqlite3_stmt **statement, struct error *err);

/* There is no busy timeout: if someone else locks the database, a commit fails at once and the
 * daemon, which must never block, tries again later. */
#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/each.h"
#include "base/protocol.h"
#include "store/row_sql.h"
#include "store/schema.h"
#include "store/state.h"

#define MANY_INSTANCES 250

int store_fail(const struct store *store, struct error *err)
{
    return error_set(err, ERROR_STORAGE, "%s: %s", store->path, sqlite3_errmsg(store->db));
}

int store_execute(struct store *store, const char *sql, struct error *err)
{
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : store_fail(store, err);
}

int store_prepare(struct store *store, char *sql, sqlite3_stmt **statement, struct error *err)
{
    int code = sqlite3_prepare_v2(store->db, sql, -1, statement, NULL);
    g_free(sql);
    return code == SQLITE_OK ? 0 : store_fail(store, err);
}

sqlite3_stmt *store_statement(struct store *store, enum row_kind kind, const char *sql,
                              const int64_t *values, size_t count, struct error *err)
{
    sqlite3_stmt *statement = g_hash_table_lookup(store->kept, sql);
    if (!statement) {
        if (store_prepare(store, kind == ROW_KINDS ? g_strdup(sql) : row_sql_select(kind, sql),
                          &statement, err) < 0)
            return NULL;
        g_hash_table_insert(store->kept, (char *)sql, statement);
    }
    for (size_t i = 0; i < count; i++)
        sqlite3_bind_int64(statement, (int)i + 1, values[i]);
    return statement;
}

int store_query(struct store *store, const char *sql, const int64_t *values, size_t count,
                int64_t *numbers, int columns, struct error *err)
{
    sqlite3_stmt *statement = store_statement(store, ROW_KINDS, sql, values, count, err);
    if (!statement)
        return -1;
    int code = sqlite3_step(statement);
    for (int i = 0; i < columns; i++)
        numbers[i] = code == SQLITE_ROW ? sqlite3_column_int64(statement, i) : 0;
    int result = code == SQLITE_ROW ? 1 : code == SQLITE_DONE ? 0 : store_fail(store, err);
    sqlite3_reset(statement);
    return result;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static int run(struct store *store, sqlite3_stmt *statement, struct error *err)
{
    int result = sqlite3_step(statement) == SQLITE_DONE ? 0 : store_fail(store, err);
    sqlite3_reset(statement);
    return result;
}

static int lock_folder(struct store *store, const char *state_dir, struct error *err)
{
    const char *path = store->lock_path = g_build_filename(state_dir, LOCK_FILE, NULL);
    store->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (store->lock_fd >= 0 && flock(store->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        return error_set(err, ERROR_UNAVAILABLE, "another freshetd is already running on %s",
                         state_dir);
    return error_set(err, ERROR_STORAGE, "%s: %s", path, g_strerror(errno));
}

static int open_database(struct store *store, struct error *err)
{
    /* SQLite would make it readable by all, and gives its WAL the same mode. */
    int fd = open(store->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set(err, ERROR_STORAGE, "%s: %s", store->path, g_strerror(errno));
    close(fd);
    /* Counting what it allocates takes a lock each time. Only the first call has an effect. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    if (sqlite3_open_v2(store->path, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK)
        return store_fail(store, err);

    /* Closing a refused database must not move its WAL into it. */
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (schema_check(store->db, err) < 0)
        return error_wrap(err, "%s is left untouched", store->path);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);

    if (chmod(store->path, 0600) < 0)
        return error_set(err, ERROR_STORAGE, "%s: %s", store->path, g_strerror(errno));
    shrink_prepare(store);
    /* The kernel caches the file too. A large cache fills slowly, and its pages, scattered among
     * short-lived blocks, keep malloc from giving those back. A large commit may take more, so
     * that it writes each page once. Both sizes are in KiB. */
    if (store_execute(store,
                      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                      "PRAGMA secure_delete = ON;"
                      "PRAGMA cache_size = -256; PRAGMA cache_spill = -2000",
                      err) < 0)
        return -1;
    return schema_migrate(store->db, err) < 0 ? error_wrap(err, "%s", store->path) : 0;
}

static int prepare_statements(struct store *store, struct error *err)
{
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        if (store_prepare(store, row_sql_upsert(kind), &store->upserts[kind], err) < 0)
            return -1;
        if (kind != ROW_EVENT &&
            store_prepare(store, row_sql_delete(kind), &store->deletes[kind], err) < 0)
            return -1;
    }
    if (store_prepare(store, g_strdup("BEGIN IMMEDIATE"), &store->begin, err) < 0 ||
        store_prepare(store, g_strdup("COMMIT"), &store->commit, err) < 0)
        return -1;
    const char *rest = ", sequence FROM events WHERE sequence > ? ORDER BY sequence LIMIT ?";
    if (store_prepare(store, row_sql_select(ROW_EVENT, rest), &store->read_events, err) < 0)
        return -1;
    if (store_prepare(store,
                      g_strdup("DELETE FROM events WHERE sequence > ? AND sequence <= ?"
                               " AND job NOT NULL"),
                      &store->trim_job_events, err) < 0)
        return -1;
    return store_prepare(store,
                         g_strdup("DELETE FROM events WHERE sequence IN (SELECT sequence"
                                  " FROM events WHERE job IS NULL ORDER BY sequence LIMIT ?)"),
                         &store->trim_events, err);
}

static int find_last_event(struct store *store, struct error *err)
{
    sqlite3_stmt *query = NULL;
    if (store_prepare(store, g_strdup("SELECT max(sequence), sum(job IS NULL) FROM events"), &query,
                      err) < 0)
        return -1;
    int result = sqlite3_step(query) == SQLITE_ROW ? 0 : store_fail(store, err);
    store->events =
        (struct event_count){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1)};
    sqlite3_finalize(query);
    return result;
}

static struct store *open_store(const char *path, const char *folder_to_lock, struct error *err)
{
    struct store *store = g_new(struct store, 1);
    *store = (struct store){g_strdup(path), .lock_fd = -1,
                            .kept = g_hash_table_new_full(NULL, NULL, NULL, finalize)};
    if ((!folder_to_lock || lock_folder(store, folder_to_lock, err) == 0) &&
        open_database(store, err) == 0 && prepare_statements(store, err) == 0 &&
        find_last_event(store, err) == 0)
        return store;
    store_close(store);
    return NULL;
}

struct store *store_open(const char *state_dir, struct error *err)
{
    g_autofree char *path = g_build_filename(state_dir, STORE_FILE, NULL);
    return open_store(path, state_dir, err);
}

struct store *store_open_file(const char *path, struct error *err)
{
    return open_store(path, NULL, err);
}

bool store_is_superseded(const struct store *store)
{
    struct stat held, named;
    return stat(store->lock_path, &named) == 0 && fstat(store->lock_fd, &held) == 0 &&
           (held.st_ino != named.st_ino || held.st_dev != named.st_dev);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    journal_close(store->journal);
    for (enum row_kind kind = 0; kind < ROW_KINDS; kind++) {
        sqlite3_finalize(store->upserts[kind]);
        sqlite3_finalize(store->deletes[kind]);
        sqlite3_finalize(store->expiry_probes[kind]);
    }
    for (enum job_state state = 0; state <= JOB_STATE_CANCELLED; state++)
        sqlite3_finalize(store->state_scans[state]);
    g_hash_table_unref(store->kept);
    sqlite3_finalize(store->begin);
    sqlite3_finalize(store->commit);
    sqlite3_finalize(store->read_events);
    sqlite3_finalize(store->trim_events);
    sqlite3_finalize(store->trim_job_events);
    sqlite3_close(store->db);
    if (store->lock_fd >= 0)
        close(store->lock_fd);
    g_free(store->path);
    g_free(store->lock_path);
    g_free(store);
}

static int load_kind(struct store *store, enum row_kind kind, int64_t now_ms, GPtrArray *rows,
                     struct error *err)
{
    g_autoptr(GString) rest = g_string_new("FROM ");
    g_string_append(rest, row_table(kind)->name);
    if (kind == ROW_INSTANCE)
        g_string_append_printf(
            rest, " WHERE state != %d OR ended_ms >= %" G_GINT64_FORMAT " ORDER BY launched_ms, id",
            INSTANCE_GONE, now_ms - INSTANCE_MEMORY_MS);
    if (kind == ROW_USE)
        g_string_append(rest, " WHERE end_ms = 0");
    sqlite3_stmt *select = NULL;
    if (store_prepare(store, row_sql_select(kind, rest->str), &select, err) < 0)
        return -1;
    int code;
    while ((code = sqlite3_step(select)) == SQLITE_ROW)
        g_ptr_array_add(rows, row_sql_read(select, kind));
    int result = code == SQLITE_DONE ? 0 : store_fail(store, err);
    sqlite3_finalize(select);
    return result;
}

GPtrArray *store_load(struct store *store, int64_t now_ms, struct error *err)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    for (enum row_kind kind = 0; kind < ROW_EVENT; kind++) {
        if (load_kind(store, kind, now_ms, rows, err) < 0)
            return NULL;
    }
    return g_steal_pointer(&rows);
}

/* `before` is the row that has just been written, or NULL. */
static int write_row(struct store *store, const struct row *row, const struct row *before,
                     struct error *err)
{
    sqlite3_stmt *statement = (row->deleted ? store->deletes : store->upserts)[row->kind];
    g_assert(statement);
    bool is_alike = before && before->kind == row->kind && before->deleted == row->deleted;
    row_sql_bind(statement, row, is_alike ? before : NULL);
    return run(store, statement, err);
}

/* Only jobs' events make room for those of jobs, so a flood of them pushes out no others. */
static int trim_events(struct store *store, struct event_count *events, struct error *err)
{
    sqlite3_bind_int64(store->trim_job_events, 1, store->events.last - STORE_EVENTS_KEPT);
    sqlite3_bind_int64(store->trim_job_events, 2, events->last - STORE_EVENTS_KEPT);
    if (events->last > STORE_EVENTS_KEPT && run(store, store->trim_job_events, err) < 0)
        return -1;
    if (events->of_no_job <= STORE_EVENTS_KEPT)
        return 0;
    sqlite3_bind_int64(store->trim_events, 1, events->of_no_job - STORE_EVENTS_KEPT);
    events->of_no_job = STORE_EVENTS_KEPT;
    return run(store, store->trim_events, err);
}

static int write_rows(struct store *store, const GPtrArray *rows, struct event_count *events,
                      struct error *err)
{
    EACH (const struct row, row, rows) {
        if (write_row(store, row, row_at > 0 ? rows->pdata[row_at - 1] : NULL, err) < 0)
            return -1;
        if (row->kind == ROW_EVENT) {
            events->last = sqlite3_last_insert_rowid(store->db);
            events->of_no_job += !row->as.event.job;
        }
    }
    if (history_expire(store->db, store->expiry_probes, rows) != SQLITE_OK)
        return store_fail(store, err);
    return events->last == store->events.last ? 0 : trim_events(store, events, err);
}

/* The engine keeps its own copy of those, so caching their pages would only add to its peak. */
static bool has_many_instances(const GPtrArray *rows)
{
    int count = 0;
    EACH (const struct row, row, rows)
        count += row->kind == ROW_INSTANCE;
    return count >= MANY_INSTANCES;
}

int store_write(struct store *store, const GPtrArray *rows, const struct row *last,
                struct error *err)
{
    if (rows->len == 0)
        return 0;
    struct event_count events = store->events;
    if (run(store, store->begin, err) < 0 || write_rows(store, rows, &events, err) < 0 ||
        (last && write_row(store, last, NULL, err) < 0) || run(store, store->commit, err) < 0) {
        if (!sqlite3_get_autocommit(store->db))
            store_execute(store, "ROLLBACK", NULL);
        return -1;
    }
    store->events = events;
    if (has_many_instances(rows))
        sqlite3_db_release_memory(store->db);
    return 0;
}

int store_commit(struct store *store, const GPtrArray *rows, struct error *err)
{
    if (store_is_superseded(store))
        return error_set(err, ERROR_STORAGE, "state_dir was replaced while freshetd ran");
    return store->journal ? journal_commit(store, rows, err) : store_write(store, rows, NULL, err);
}

GPtrArray *store_read_history(struct store *store, struct period within,
                              struct history_cursor *cursor, guint limit, struct error *err)
{
    return history_read(store->db, within, cursor, limit, err);
}

int64_t store_last_event(const struct store *store)
{
    return store->events.last;
}

int store_time_of_event(struct store *store, const char *kind, int64_t *time_ms, struct error *err)
{
    sqlite3_stmt *query = NULL;
    if (store_prepare(store, g_strdup("SELECT max(time_ms) FROM events WHERE kind = ?"), &query,
                      err) < 0)
        return -1;
    sqlite3_bind_text(query, 1, kind, -1, SQLITE_STATIC);
    int result = sqlite3_step(query) == SQLITE_ROW ? 0 : store_fail(store, err);
    *time_ms = sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
    return result;
}

GPtrArray *store_read_events(struct store *store, int64_t *after, int limit, struct error *err)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    sqlite3_stmt *select = store->read_events;
    sqlite3_bind_int64(select, 1, *after);
    sqlite3_bind_int(select, 2, limit);
    int code;
    while ((code = sqlite3_step(select)) == SQLITE_ROW) {
        g_ptr_array_add(rows, row_sql_read(select, ROW_EVENT));
        *after = sqlite3_column_int64(select, sqlite3_column_count(select) - 1);
    }
    if (code != SQLITE_DONE) {
        store_fail(store, err);
        g_clear_pointer(&rows, g_ptr_array_unref);
    }
    sqlite3_reset(select);
    return rows;
}

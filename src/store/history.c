#include "store/history.h"

#include "base/each.h"
#include "base/text.h"
#include "store/row_sql.h"

/* Enough to catch up, and little enough that a clock set far ahead cannot empty the history. */
#define EXPIRED_PER_NEW_ROW 2
#define MOST_PASSED_OVER 32768

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

void history_cursor_clear(struct history_cursor *cursor)
{
    g_clear_pointer(&cursor->cloud, g_free);
    g_clear_pointer(&cursor->id, g_free);
}

static sqlite3_stmt *prepare_select(sqlite3 *db, enum row_kind kind, const char *rest)
{
    g_autofree char *sql = row_sql_select(kind, rest);
    sqlite3_stmt *select = NULL;
    sqlite3_prepare_v2(db, sql, -1, &select, NULL);
    return select;
}

static void bind_instance(sqlite3_stmt *select, const struct history_cursor *cursor)
{
    sqlite3_reset(select);
    sqlite3_bind_text(select, 1, cursor->cloud ? cursor->cloud : "", -1, SQLITE_TRANSIENT);
    sqlite3_bind_text(select, 2, cursor->id ? cursor->id : "", -1, SQLITE_TRANSIENT);
}

static void move_cursor(struct history_cursor *cursor, sqlite3_stmt *keys)
{
    text_replace(&cursor->cloud, (const char *)sqlite3_column_text(keys, 0));
    text_replace(&cursor->id, (const char *)sqlite3_column_text(keys, 1));
}

/* Those of the instance at the cursor. */
static int read_rows(sqlite3_stmt *select, enum row_kind kind, const struct history_cursor *cursor,
                     GPtrArray *rows)
{
    int code;
    bind_instance(select, cursor);
    while ((code = sqlite3_step(select)) == SQLITE_ROW)
        g_ptr_array_add(rows, row_sql_read(select, kind));
    return code;
}

static sqlite3_stmt *prepare_keys(sqlite3 *db, struct period within,
                                  const struct history_cursor *cursor)
{
    sqlite3_stmt *keys = NULL;
    if (sqlite3_prepare_v2(db,
                           "SELECT cloud, id, launched_ms < ?3 AND (ended_ms = 0 OR ended_ms > ?4)"
                           " FROM instances WHERE (cloud, id) > (?1, ?2) ORDER BY cloud, id",
                           -1, &keys, NULL) != SQLITE_OK)
        return NULL;
    bind_instance(keys, cursor);
    sqlite3_bind_int64(keys, 3, within.end_ms);
    sqlite3_bind_int64(keys, 4, within.start_ms);
    return keys;
}

GPtrArray *history_read(sqlite3 *db, struct period within, struct history_cursor *cursor,
                        guint limit, struct error *err)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    g_autoptr(sqlite3_stmt) keys = prepare_keys(db, within, cursor);
    g_autoptr(sqlite3_stmt) instance =
        prepare_select(db, ROW_INSTANCE, "FROM instances WHERE cloud = ? AND id = ?");
    g_autoptr(sqlite3_stmt) uses =
        prepare_select(db, ROW_USE, "FROM uses WHERE cloud = ? AND instance = ?");
    int code = keys && instance && uses ? SQLITE_DONE : SQLITE_ERROR;
    for (int passed = 0; code == SQLITE_DONE && rows->len < limit && passed < MOST_PASSED_OVER;) {
        code = sqlite3_step(keys);
        cursor->finished = code == SQLITE_DONE;
        if (code != SQLITE_ROW)
            break;
        bool lived = sqlite3_column_int(keys, 2);
        if (lived || ++passed == MOST_PASSED_OVER)
            move_cursor(cursor, keys);
        code = lived ? read_rows(instance, ROW_INSTANCE, cursor, rows) : SQLITE_DONE;
        if (lived && code == SQLITE_DONE)
            code = read_rows(uses, ROW_USE, cursor, rows);
    }
    if (code == SQLITE_DONE)
        return g_steal_pointer(&rows);
    error_set(err, ERROR_STORAGE, "cannot read the history: %s", sqlite3_errmsg(db));
    return NULL;
}

struct expiring {
    enum row_kind kind;
    const char *table;
    const char *key;
    const char *end;
};

/* Mostly there is nothing to delete, and asking costs far less than trying. */
static int probe_expired(sqlite3 *db, sqlite3_stmt **probe, const struct expiring *what,
                         int64_t until_ms)
{
    if (!*probe) {
        g_autofree char *sql = g_strdup_printf("SELECT 1 FROM %s WHERE %s > 0 AND %s <= ?",
                                               what->table, what->end, what->end);
        int code = sqlite3_prepare_v2(db, sql, -1, probe, NULL);
        if (code != SQLITE_OK)
            return code;
    }
    sqlite3_bind_int64(*probe, 1, until_ms);
    int code = sqlite3_step(*probe);
    sqlite3_reset(*probe);
    return code;
}

static int expire(sqlite3 *db, sqlite3_stmt **probe, const struct expiring *what, int64_t until_ms,
                  int added)
{
    int code = added ? probe_expired(db, probe, what, until_ms) : SQLITE_DONE;
    if (code != SQLITE_ROW)
        return code == SQLITE_DONE ? SQLITE_OK : code;
    g_autofree char *sql = g_strdup_printf(
        "DELETE FROM %s WHERE (%s) IN (SELECT %s FROM %s WHERE %s > 0 AND %s <= %" G_GINT64_FORMAT
        " LIMIT %d)",
        what->table, what->key, what->key, what->table, what->end, what->end, until_ms,
        EXPIRED_PER_NEW_ROW * added);
    return sqlite3_exec(db, sql, NULL, NULL, NULL);
}

int history_expire(sqlite3 *db, sqlite3_stmt *probes[static ROW_KINDS], const GPtrArray *rows)
{
    static const struct expiring all[] = {
        {ROW_INSTANCE, "instances", "cloud, id", "ended_ms"},
        {ROW_RUN, "runs", "ended_ms, id, task, attempt", "ended_ms"},
        {ROW_USE, "uses", "cloud, instance, job_id, slurm_start_s", "end_ms"},
    };
    int added[ROW_KINDS] = {0};
    int64_t now_ms = 0;
    EACH (const struct row, row, rows) {
        int64_t end_ms = row->kind == ROW_INSTANCE ? row->as.instance.ended_ms
                         : row->kind == ROW_USE    ? row->as.use.end_ms
                         : row->kind == ROW_RUN    ? row->as.run.ended_ms
                                                   : 0;
        added[row->kind] += end_ms != 0;
        now_ms = MAX(now_ms, end_ms);
    }
    int code = SQLITE_OK;
    for (size_t i = 0; code == SQLITE_OK && i < G_N_ELEMENTS(all); i++)
        code = expire(db, &probes[all[i].kind], &all[i], now_ms - HISTORY_MS, added[all[i].kind]);
    return code;
}

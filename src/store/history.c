#include "store/history.h"

#include "base/each.h"
#include "base/text.h"
#include "store/row_sql.h"

/* Enough to catch up, and little enough that a clock set far ahead cannot empty the history. */
#define EXPIRED_PER_NEW_ROW 2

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

static int read_instance(sqlite3_stmt *instances, sqlite3_stmt *uses, struct history_cursor *cursor,
                         GPtrArray *rows)
{
    int code = sqlite3_step(instances);
    cursor->finished = code == SQLITE_DONE;
    if (code != SQLITE_ROW)
        return code;
    struct row *row = row_sql_read(instances, ROW_INSTANCE);
    g_ptr_array_add(rows, row);
    text_replace(&cursor->cloud, row->as.instance.cloud);
    text_replace(&cursor->id, row->as.instance.id);
    bind_instance(uses, cursor);
    while ((code = sqlite3_step(uses)) == SQLITE_ROW)
        g_ptr_array_add(rows, row_sql_read(uses, ROW_USE));
    return code;
}

GPtrArray *history_read(sqlite3 *db, struct period within, struct history_cursor *cursor,
                        guint limit, struct error *err)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    g_autoptr(sqlite3_stmt) instances =
        prepare_select(db, ROW_INSTANCE,
                       "FROM instances WHERE (cloud, id) > (?, ?) AND +launched_ms < ? AND"
                       " (+ended_ms = 0 OR +ended_ms > ?) ORDER BY cloud, id");
    g_autoptr(sqlite3_stmt) uses =
        prepare_select(db, ROW_USE, "FROM uses WHERE cloud = ? AND instance = ?");
    int code = instances && uses ? SQLITE_DONE : SQLITE_ERROR;
    if (code == SQLITE_DONE) {
        bind_instance(instances, cursor);
        sqlite3_bind_int64(instances, 3, within.end_ms);
        sqlite3_bind_int64(instances, 4, within.start_ms);
    }
    while (code == SQLITE_DONE && !cursor->finished && rows->len < limit)
        code = read_instance(instances, uses, cursor, rows);
    if (code == SQLITE_DONE)
        return g_steal_pointer(&rows);
    error_set(err, ERROR_STORAGE, "cannot read the history: %s", sqlite3_errmsg(db));
    return NULL;
}

static int expire(sqlite3 *db, const char *table, const char *key, const char *end, int64_t now_ms,
                  int added)
{
    g_autofree char *sql = g_strdup_printf(
        "DELETE FROM %s WHERE (%s) IN (SELECT %s FROM %s WHERE %s > 0 AND %s <= %" G_GINT64_FORMAT
        " LIMIT %d)",
        table, key, key, table, end, end, now_ms - HISTORY_MS, EXPIRED_PER_NEW_ROW * added);
    return added ? sqlite3_exec(db, sql, NULL, NULL, NULL) : SQLITE_OK;
}

int history_expire(sqlite3 *db, const GPtrArray *rows)
{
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
    if (!now_ms)
        return SQLITE_OK;
    int code = expire(db, "instances", "cloud, id", "ended_ms", now_ms, added[ROW_INSTANCE]);
    if (code == SQLITE_OK)
        code =
            expire(db, "runs", "ended_ms, id, task, attempt", "ended_ms", now_ms, added[ROW_RUN]);
    return code != SQLITE_OK ? code
                             : expire(db, "uses", "cloud, instance, job_id, slurm_start_s",
                                      "end_ms", now_ms, added[ROW_USE]);
}

#include "store/runs.h"

#include "store/row_sql.h"
#include "store/state.h"

#define KEY "ended_ms, id, task, attempt"

GPtrArray *store_read_runs(struct store *store, struct run_row *cursor, int limit,
                           struct error *err)
{
    const char *rest = "FROM runs WHERE (" KEY ") > (?, ?, ?, ?) ORDER BY " KEY " LIMIT ?";
    sqlite3_stmt *select = NULL;
    if (store_prepare(store, row_sql_select(ROW_RUN, rest), &select, err) < 0)
        return NULL;
    const int64_t values[] = {cursor->ended_ms, cursor->id, cursor->task, cursor->attempt, limit};
    for (int i = 0; i < (int)G_N_ELEMENTS(values); i++)
        sqlite3_bind_int64(select, i + 1, values[i]);
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    int code;
    while ((code = sqlite3_step(select)) == SQLITE_ROW) {
        struct row *row = row_sql_read(select, ROW_RUN);
        const struct run_row *run = &row->as.run;
        *cursor = (struct run_row){run->ended_ms, run->id, run->task, run->attempt};
        g_ptr_array_add(rows, row);
    }
    if (code != SQLITE_DONE) {
        store_fail(store, err);
        g_clear_pointer(&rows, g_ptr_array_unref);
    }
    sqlite3_finalize(select);
    return rows;
}

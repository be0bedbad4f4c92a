#include "store/settings.h"

#include "store/row_sql.h"
#include "store/state.h"

GPtrArray *store_read_settings(struct store *store, const char *prefix, struct error *err)
{
    sqlite3_stmt *select = NULL;
    if (store_prepare(store, row_sql_select(ROW_SETTING, "FROM settings WHERE instr(name, ?) = 1"),
                      &select, err) < 0)
        return NULL;
    sqlite3_bind_text(select, 1, prefix, -1, SQLITE_STATIC);
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    int code;
    while ((code = sqlite3_step(select)) == SQLITE_ROW)
        g_ptr_array_add(rows, row_sql_read(select, ROW_SETTING));
    if (code != SQLITE_DONE) {
        store_fail(store, err);
        g_clear_pointer(&rows, g_ptr_array_unref);
    }
    sqlite3_finalize(select);
    return rows;
}

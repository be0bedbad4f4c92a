/* Every search goes through tasks_by_state, one state at a time. */
#include "store/job_search.h"

#include <inttypes.h>

#include "store/row_sql.h"
#include "store/state.h"

#define TASKS "tasks INDEXED BY tasks_by_state"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

static void append_one_of(GString *sql, const char *column, char **values)
{
    if (!values)
        return;
    g_string_append_printf(sql, " AND (SELECT %s FROM submissions WHERE id = tasks.id) IN (",
                           column);
    for (char **value = values; *value; value++) {
        char *quoted = sqlite3_mprintf(value == values ? "%Q" : ",%Q", *value);
        g_string_append(sql, quoted);
        sqlite3_free(quoted);
    }
    g_string_append_c(sql, ')');
}

/* What follows the columns of a SELECT. The caller frees it. */
static char *source_of(const struct job_filter *filter, enum job_state state,
                       struct job_range range)
{
    GString *sql = g_string_new(NULL);
    g_string_printf(sql,
                    "FROM " TASKS " WHERE state = %d AND (id, task) >= (%" PRId64
                    ", %d) AND (id, task) <= (%" PRId64 ", %d)",
                    state, range.first.id, range.first.task, range.last.id, range.last.task);
    if (filter->since_ms && state > JOB_STATE_RUNNING)
        g_string_append_printf(sql, " AND ended_ms >= %" PRId64, filter->since_ms);
    if (filter->only_held && state == JOB_STATE_PENDING)
        g_string_append(sql, " AND held");
    if (filter->group && state == JOB_STATE_PENDING)
        g_string_append_printf(sql, " AND held = %d AND priority = %d", filter->group->held,
                               filter->group->priority);
    append_one_of(sql, "user", filter->users);
    append_one_of(sql, "name", filter->names);
    return g_string_free(sql, FALSE);
}

/* SQLite merges the parts of such a union as it reads them. */
static char *union_of_states(const struct job_filter *filter, struct job_range range, int limit)
{
    GString *sql = g_string_new(NULL);
    for (enum job_state state = 0; state <= JOB_STATE_CANCELLED; state++) {
        if (!(filter->states >> state & 1))
            continue;
        g_autofree char *source = source_of(filter, state, range);
        g_autofree char *part = row_sql_select(ROW_TASK, source);
        g_string_append_printf(sql, "%s%s", sql->len ? " UNION ALL " : "", part);
    }
    g_string_append_printf(sql, " ORDER BY id, task LIMIT %d", limit);
    return g_string_free(sql, FALSE);
}

GPtrArray *store_search_tasks(struct store *store, const struct job_filter *filter,
                              struct job_range *range, int limit, struct error *err)
{
    if (filter->states == ALL_STATES && !filter->users && !filter->names && !filter->since_ms &&
        !filter->only_held)
        return store_read_tasks(store, range, limit, err);
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    g_autoptr(sqlite3_stmt) select = NULL;
    if (!filter->states)
        return g_steal_pointer(&rows);
    if (store_prepare(store, union_of_states(filter, *range, limit), &select, err) < 0)
        return NULL;
    int code;
    while ((code = sqlite3_step(select)) == SQLITE_ROW) {
        struct row *row = row_sql_read(select, ROW_TASK);
        const struct task_row *job = &row->as.task;
        range->first = job->task < INT_MAX ? (struct job_name){job->id, job->task + 1}
                                           : (struct job_name){job->id + 1, NO_TASK};
        g_ptr_array_add(rows, row);
    }
    if (code == SQLITE_DONE)
        return g_steal_pointer(&rows);
    store_fail(store, err);
    return NULL;
}

static int add_groups(struct store *store, const char *source, enum job_state state, GArray *groups,
                      struct error *err)
{
    g_autoptr(sqlite3_stmt) select = NULL;
    if (store_prepare(
            store,
            g_strconcat("SELECT id, min(task), max(task), count(*), max(ended_ms),"
                        " (SELECT uid FROM submissions WHERE id = tasks.id), held, priority ",
                        source, " GROUP BY id",
                        state == JOB_STATE_PENDING ? ", held, priority" : "", NULL),
            &select, err) < 0)
        return -1;
    int code;
    while ((code = sqlite3_step(select)) == SQLITE_ROW) {
        int64_t id = sqlite3_column_int64(select, 0);
        struct job_group group = {
            {{id, sqlite3_column_int(select, 1)}, {id, sqlite3_column_int(select, 2)}},
            state,
            .count = sqlite3_column_int(select, 3),
            .ended_ms = sqlite3_column_int64(select, 4),
            .uid = sqlite3_column_int64(select, 5),
            .held = sqlite3_column_int(select, 6),
            .priority = sqlite3_column_int(select, 7)};
        g_array_append_val(groups, group);
    }
    return code == SQLITE_DONE ? 0 : store_fail(store, err);
}

int store_search_groups(struct store *store, const struct job_filter *filter,
                        struct job_range range, GArray *groups, struct error *err)
{
    for (enum job_state state = 0; state <= JOB_STATE_CANCELLED; state++) {
        g_autofree char *source = source_of(filter, state, range);
        if (filter->states >> state & 1 && add_groups(store, source, state, groups, err) < 0)
            return -1;
    }
    return 0;
}

static void append_span(GString *list, int first, int last)
{
    g_string_append_printf(list, "%s%d", list->len ? "," : "", first);
    if (last > first)
        g_string_append_printf(list, "-%d", last);
}

char *store_list_group(struct store *store, const struct job_filter *filter,
                       const struct job_group *group, size_t most_bytes, struct error *err)
{
    g_autoptr(GString) list = g_string_new(NULL);
    int first = group->range.first.task, last = group->range.last.task;
    if (last - first + 1 == group->count) {
        append_span(list, first, last);
        return g_strdup(list->str);
    }
    g_autofree char *source = source_of(filter, group->state, group->range);
    g_autoptr(sqlite3_stmt) select = NULL;
    if (store_prepare(store, g_strconcat("SELECT task ", source, " ORDER BY id, task", NULL),
                      &select, err) < 0)
        return NULL;
    int code;
    for (last = first; (code = sqlite3_step(select)) == SQLITE_ROW;) {
        int task = sqlite3_column_int(select, 0);
        if (task > last + 1) {
            append_span(list, first, last);
            first = task;
        }
        last = task;
        if (list->len >= most_bytes)
            return g_strconcat(list->str, ",...", NULL);
    }
    if (code != SQLITE_DONE) {
        store_fail(store, err);
        return NULL;
    }
    append_span(list, first, last);
    return g_strdup(list->str);
}

/* The column `reported` holds the time of the report, or 1 if an earlier release made it. */
#include "store/jobs.h"

#include <inttypes.h>

#include "store/row_sql.h"
#include "store/state.h"

#define IN_RANGE "(id, task) >= (?1, ?2) AND (id, task) <= (?3, ?4)"
#define NOT_NEEDED "ifnull(detail, '') GLOB '" DETAIL_NOT_NEEDED "*'"
#define UNREPORTED \
    "state > %d AND NOT reported AND (state != %d OR detail IS NOT NULL) AND NOT " NOT_NEEDED \
    " AND ?5 = (SELECT uid FROM submissions WHERE id = tasks.id)"
#define RESTORED_AT_ONCE 1024

static char *query_sql(enum job_query query)
{
    if (query == QUERY_SUBMISSION)
        return row_sql_select(ROW_SUBMISSION, "FROM submissions WHERE id = ?");
    if (query == QUERY_COMMAND)
        return row_sql_select(ROW_COMMAND, "FROM commands WHERE id = ?");
    if (query == QUERY_TASKS)
        return row_sql_select(ROW_TASK, "FROM tasks WHERE " IN_RANGE " ORDER BY id, task LIMIT ?5");
    if (query == QUERY_UNREPORTED)
        return g_strdup_printf("SELECT min(id) FROM tasks WHERE " IN_RANGE " AND " UNREPORTED,
                               JOB_STATE_COMPLETED, JOB_STATE_CANCELLED);
    if (query == QUERY_MARK_REPORTED)
        return g_strdup_printf("UPDATE tasks SET reported = ?6 WHERE " IN_RANGE " AND " UNREPORTED,
                               JOB_STATE_COMPLETED, JOB_STATE_CANCELLED);
    /* SQLite takes `id` and `task` from a row that has the maximum. */
    return g_strdup_printf("SELECT count(*), sum(state > %d), id, task,"
                           " max(2 * (state > %d) - (state = %d))"
                           " FROM tasks JOIN submissions USING (id)"
                           " WHERE " IN_RANGE " AND (?5 < 0 OR uid = ?5)"
                           " AND NOT (reported > 0 AND reported <= ?6)"
                           " AND NOT (?6 > 0 AND " NOT_NEEDED ")"
                           " AND NOT (state = %d AND detail IS NULL AND ended_ms < ?6)",
                           JOB_STATE_COMPLETED, JOB_STATE_COMPLETED, JOB_STATE_CANCELLED,
                           JOB_STATE_CANCELLED);
}

static sqlite3_stmt *prepared(struct store *store, enum job_query query, struct error *err)
{
    if (!store->job_queries[query])
        store_prepare(store, query_sql(query), &store->job_queries[query], err);
    return store->job_queries[query];
}

static void bind_range(sqlite3_stmt *select, const struct job_range *range, int64_t fifth)
{
    const int64_t values[] = {range->first.id, range->first.task, range->last.id, range->last.task,
                              fifth};
    for (int i = 0; i < (int)G_N_ELEMENTS(values); i++)
        sqlite3_bind_int64(select, i + 1, values[i]);
}

int store_last_submission(struct store *store, int64_t *id, struct error *err)
{
    sqlite3_stmt *select = NULL;
    if (store_prepare(store, g_strdup("SELECT max(id) FROM submissions"), &select, err) < 0)
        return -1;
    int result = sqlite3_step(select) == SQLITE_ROW ? 0 : store_fail(store, err);
    *id = sqlite3_column_int64(select, 0);
    sqlite3_finalize(select);
    return result;
}

struct row *store_read_by_id(struct store *store, enum row_kind kind, int64_t id, struct error *err)
{
    sqlite3_stmt *select =
        prepared(store, kind == ROW_COMMAND ? QUERY_COMMAND : QUERY_SUBMISSION, err);
    if (!select)
        return NULL;
    sqlite3_bind_int64(select, 1, id);
    int code = sqlite3_step(select);
    struct row *row = code == SQLITE_ROW ? row_sql_read(select, kind) : NULL;
    if (code == SQLITE_DONE)
        error_set(err, ERROR_NOT_FOUND, "there is no job f%" PRId64, id);
    else if (!row)
        store_fail(store, err);
    sqlite3_reset(select);
    return row;
}

GPtrArray *store_read_tasks(struct store *store, struct job_range *range, int limit,
                            struct error *err)
{
    sqlite3_stmt *select = prepared(store, QUERY_TASKS, err);
    if (!select)
        return NULL;
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    bind_range(select, range, limit);
    int code;
    while ((code = sqlite3_step(select)) == SQLITE_ROW) {
        struct row *row = row_sql_read(select, ROW_TASK);
        const struct task_row *job = &row->as.task;
        range->first = job->task < INT_MAX ? (struct job_name){job->id, job->task + 1}
                                           : (struct job_name){job->id + 1, NO_TASK};
        g_ptr_array_add(rows, row);
    }
    if (code != SQLITE_DONE) {
        store_fail(store, err);
        g_clear_pointer(&rows, g_ptr_array_unref);
    }
    sqlite3_reset(select);
    return rows;
}

int store_tally(struct store *store, struct job_range range, int64_t uid, struct job_tally *tally,
                struct error *err)
{
    return store_tally_news(store, range, uid, 0, tally, err);
}

int store_tally_news(struct store *store, struct job_range range, int64_t uid, int64_t since_ms,
                     struct job_tally *tally, struct error *err)
{
    sqlite3_stmt *select = prepared(store, QUERY_TALLY, err);
    if (!select)
        return -1;
    bind_range(select, &range, uid);
    sqlite3_bind_int64(select, 6, since_ms);
    int result = sqlite3_step(select) == SQLITE_ROW ? 0 : store_fail(store, err);
    *tally = (struct job_tally){sqlite3_column_int(select, 0),
                                sqlite3_column_int(select, 1),
                                {sqlite3_column_int64(select, 2), sqlite3_column_int(select, 3)}};
    sqlite3_reset(select);
    return result;
}

int store_first_unreported(struct store *store, struct job_range range, int64_t uid, int64_t *id,
                           struct error *err)
{
    sqlite3_stmt *select = prepared(store, QUERY_UNREPORTED, err);
    if (!select)
        return -1;
    bind_range(select, &range, uid);
    int result = sqlite3_step(select) == SQLITE_ROW ? 0 : store_fail(store, err);
    *id = sqlite3_column_int64(select, 0);
    sqlite3_reset(select);
    return result;
}

int store_mark_reported(struct store *store, struct job_range range, int64_t uid, int64_t now_ms,
                        struct error *err)
{
    sqlite3_stmt *update = prepared(store, QUERY_MARK_REPORTED, err);
    if (!update)
        return -1;
    bind_range(update, &range, uid);
    sqlite3_bind_int64(update, 6, now_ms);
    int result = sqlite3_step(update) == SQLITE_DONE ? 0 : store_fail(store, err);
    sqlite3_reset(update);
    if (journal_copy(store))
        store_mark_reported(journal_copy(store), range, uid, now_ms, NULL);
    return result;
}

int store_load_submission(struct store *store, const struct row *submission,
                          void (*each)(const struct row *row, void *arg), void *arg,
                          struct error *err)
{
    int64_t id = submission->as.submission.id;
    struct job_range range = job_range_of((struct job_name){id, NO_TASK});
    each(submission, arg);
    for (int left = submission->as.submission.count; left > 0;) {
        g_autoptr(GPtrArray) rows =
            store_read_tasks(store, &range, MIN(left, RESTORED_AT_ONCE), err);
        if (!rows)
            return -1;
        if (rows->len == 0)
            return error_set(err, ERROR_STORAGE, "%s is corrupt: jobs of f%" PRId64 " are missing",
                             store->path, id);
        g_ptr_array_foreach(rows, (GFunc)each, arg);
        left -= (int)rows->len;
    }
    return 0;
}

static int load_recent_use(struct store *store, void (*each)(const struct row *row, void *arg),
                           void *arg, struct error *err)
{
    sqlite3_stmt *select = NULL;
    if (store_prepare(store, row_sql_select(ROW_RECENT_USE, "FROM recent_use"), &select, err) < 0)
        return -1;
    int code;
    while ((code = sqlite3_step(select)) == SQLITE_ROW) {
        g_autoptr(row_t) row = row_sql_read(select, ROW_RECENT_USE);
        each(row, arg);
    }
    int result = code == SQLITE_DONE ? 0 : store_fail(store, err);
    sqlite3_finalize(select);
    return result;
}

static int visit_where(struct store *store, const char *condition, submission_visitor visit,
                       void *arg, struct error *err)
{
    g_autofree char *rest = g_strdup_printf("FROM submissions WHERE %s ORDER BY id", condition);
    sqlite3_stmt *select = NULL;
    if (store_prepare(store, row_sql_select(ROW_SUBMISSION, rest), &select, err) < 0)
        return -1;
    int code = SQLITE_DONE, result = 0;
    while (result == 0 && (code = sqlite3_step(select)) == SQLITE_ROW) {
        g_autoptr(row_t) row = row_sql_read(select, ROW_SUBMISSION);
        result = visit(row, arg, err);
    }
    if (result == 0 && code != SQLITE_DONE)
        result = store_fail(store, err);
    sqlite3_finalize(select);
    return result;
}

int store_visit_submissions(struct store *store, int64_t first, int64_t last,
                            submission_visitor visit, void *arg, struct error *err)
{
    g_autofree char *condition =
        g_strdup_printf("id BETWEEN %" PRId64 " AND %" PRId64, first, last);
    return visit_where(store, condition, visit, arg, err);
}

int store_visit_dependents(struct store *store, int64_t first, submission_visitor visit, void *arg,
                           struct error *err)
{
    g_autofree char *condition = g_strdup_printf("id >= %" PRId64 " AND after NOT NULL", first);
    return visit_where(store, condition, visit, arg, err);
}

struct loading {
    struct store *store;
    void (*each)(const struct row *row, void *arg);
    void *arg;
};

static int load_one(const struct row *submission, void *arg, struct error *err)
{
    const struct loading *loading = arg;
    return store_load_submission(loading->store, submission, loading->each, loading->arg, err);
}

int store_load_queue(struct store *store, void (*each)(const struct row *row, void *arg), void *arg,
                     struct error *err)
{
    if (load_recent_use(store, each, arg, err) < 0)
        return -1;
    g_autofree char *unfinished =
        g_strdup_printf("id IN (SELECT id FROM tasks WHERE state <= %d)", JOB_STATE_RUNNING);
    return visit_where(store, unfinished, load_one, &(struct loading){store, each, arg}, err);
}

int store_forget_jobs(struct store *store, int64_t before_ms, struct error *err)
{
    g_autofree char *expired =
        g_strdup_printf("SELECT id FROM submissions AS s WHERE submitted_ms < %" PRId64
                        " AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = s.id"
                        " AND (state <= %d OR ended_ms >= %" PRId64 "))",
                        before_ms, JOB_STATE_RUNNING, before_ms);
    g_autofree char *old =
        g_strconcat(expired, " AND id < (SELECT max(id) FROM submissions)", NULL);
    g_autofree char *sql = g_strdup_printf("BEGIN IMMEDIATE; DELETE FROM commands WHERE id IN (%s);"
                                           "DELETE FROM tasks WHERE id IN (%s);"
                                           "DELETE FROM submissions WHERE id IN (%s); COMMIT",
                                           expired, old, old);
    int result = store_execute(store, sql, err);
    if (!sqlite3_get_autocommit(store->db))
        store_execute(store, "ROLLBACK", NULL);
    if (result == 0 && journal_copy(store))
        return store_forget_jobs(journal_copy(store), before_ms, err);
    return result;
}

int store_scrub(struct store *store, struct error *err)
{
    int code = sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    return code == SQLITE_OK ? 0 : store_fail(store, err);
}

/* The column `reported` holds the time of the report, or 1 if an earlier release made it. */
#include "store/outcomes.h"

#include "store/state.h"

#define COMPLETED "2"
#define CANCELLED "5"
G_STATIC_ASSERT(JOB_STATE_COMPLETED == 2 && JOB_STATE_CANCELLED == 5);

#define NOT_NEEDED "ifnull(detail, '') GLOB '" DETAIL_NOT_NEEDED "*'"
/* Exactly as the index tasks_unreported has it. */
#define UNREPORTED \
    "state > " COMPLETED " AND NOT reported AND (state != " CANCELLED \
    " OR detail IS NOT NULL) AND NOT " NOT_NEEDED
#define OWNER "(SELECT uid FROM submissions WHERE id = tasks.id)"

static int find_worst(struct store *store, struct job_range range, struct job_tally *tally,
                      struct error *err)
{
    for (enum job_state state = JOB_STATE_FAILED; state <= JOB_STATE_CANCELLED; state++) {
        int64_t task;
        int found = store_query(store,
                                "SELECT task FROM tasks INDEXED BY tasks_by_state"
                                " WHERE state = ?5 AND " IN_RANGE,
                                VALUES(RANGE_VALUES(range), state), &task, 1, err);
        if (found < 0)
            return -1;
        bool is_cancelled = state == JOB_STATE_CANCELLED;
        if (found && (!tally->unsuccessful || (!is_cancelled && task < tally->worst.task)))
            *tally = (struct job_tally){tally->count, 1, {range.first.id, (int)task}, is_cancelled};
    }
    return 0;
}

int store_tally_roughly(struct store *store, struct job_name name, struct job_tally *tally,
                        struct error *err)
{
    struct job_range range = job_range_of(name);
    int64_t count;
    if (store_query(store,
                    "SELECT count(*) FROM (SELECT 1 FROM tasks WHERE " IN_RANGE " LIMIT 2)"
                    " WHERE EXISTS (SELECT 1 FROM submissions WHERE id = ?1)",
                    VALUES(RANGE_VALUES(range)), &count, 1, err) < 0)
        return -1;
    *tally = (struct job_tally){(int)count};
    return count ? find_worst(store, range, tally, err) : 0;
}

int store_add_to_tally(struct store *store, struct job_range range, int64_t uid, int64_t since_ms,
                       struct job_tally *tally, struct error *err)
{
    enum { COUNT, UNSUCCESSFUL, ID, TASK, BADNESS, COLUMNS };
    int64_t found[COLUMNS];
    /* SQLite takes `id` and `task` from a row that has the maximum. */
    if (store_query(store,
                    "SELECT count(*), sum(state > " COMPLETED "), id, task,"
                    " max(2 * (state > " COMPLETED ") - (state = " CANCELLED "))"
                    " FROM tasks CROSS JOIN submissions USING (id)"
                    " WHERE " IN_RANGE " AND (?5 < 0 OR uid = ?5)"
                    " AND NOT (reported > 0 AND reported <= ?6)"
                    " AND NOT (?6 > 0 AND " NOT_NEEDED ")"
                    " AND NOT (state = " CANCELLED " AND detail IS NULL AND ended_ms < ?6)",
                    VALUES(RANGE_VALUES(range), uid, since_ms), found, COLUMNS, err) < 0)
        return -1;
    if (found[BADNESS] > (tally->unsuccessful ? 2 - tally->worst_was_cancelled : 0)) {
        tally->worst = (struct job_name){found[ID], (int)found[TASK]};
        tally->worst_was_cancelled = found[BADNESS] == 1;
    }
    tally->count += (int)found[COUNT];
    tally->unsuccessful += (int)found[UNSUCCESSFUL];
    return 0;
}

/* The query stops at each array, so that the tasks of another user's are passed over at once. */
int store_first_unreported(struct store *store, int64_t last, int64_t uid, int64_t *id,
                           struct error *err)
{
    enum { ID, IS_OWN, COLUMNS };
    int64_t found[COLUMNS] = {0};
    int result;
    do
        result = store_query(store,
                             "SELECT id, " OWNER " = ?3 FROM tasks INDEXED BY tasks_unreported"
                             " WHERE id > ?1 AND id <= ?2 AND " UNREPORTED
                             " AND (task != ?4 OR " OWNER " = ?3) ORDER BY id",
                             VALUES(found[ID], last, uid, NO_TASK), found, COLUMNS, err);
    while (result > 0 && !found[IS_OWN]);
    *id = found[ID];
    return MIN(result, 0);
}

/* The plus keeps SQLite to the range, where the index has only the submission's number. */
int store_mark_reported(struct store *store, struct job_range range, int64_t uid, int64_t now_ms,
                        struct error *err)
{
    if (journal_copy(store))
        store_mark_reported(journal_copy(store), range, uid, now_ms, NULL);
    return store_query(store,
                       "UPDATE tasks SET reported = ?6 WHERE " IN_RANGE " AND +" UNREPORTED
                       " AND " OWNER " = ?5",
                       VALUES(RANGE_VALUES(range), uid, now_ms), NULL, 0, err);
}

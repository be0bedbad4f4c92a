/* The journal is a store of its own, written just after each commit and never synced. Both count
 * the commits that changed a job, and at the start the one with the higher count is believed. A
 * submission is the same in both only if its number and its time are. */
#include "store/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"
#include "store/state.h"

#define JOURNAL_FILE "jobs.db"
#define INNER_FOLDER "journal"
#define SETTING_COMMITS "queue_commits"
#define SETTING_FOLDER "queue_journal" /* the one setting that is text */
#define REWRITE_RETRY_MS SECOND_MS

struct journal {
    struct journal_report report;
    char *folder;
    char *former_folder;
    struct store *copy; /* NULL if it cannot be opened */
    int64_t commits;
    char *trouble; /* while it is set, the copy is behind */
    int64_t retry_ms;
};

/* NULL in `*value` if it is not set. */
static int read_setting(struct store *store, const char *name, char **value, struct error *err)
{
    sqlite3_stmt *select = NULL;
    if (store_prepare(store, g_strdup("SELECT value FROM settings WHERE name = ?"), &select, err) <
        0)
        return -1;
    sqlite3_bind_text(select, 1, name, -1, SQLITE_STATIC);
    int code = sqlite3_step(select);
    *value = code == SQLITE_ROW ? g_strdup((const char *)sqlite3_column_text(select, 0)) : NULL;
    int result = code == SQLITE_ROW || code == SQLITE_DONE ? 0 : store_fail(store, err);
    sqlite3_finalize(select);
    return result;
}

static int read_commits(struct store *store, int64_t *commits, struct error *err)
{
    g_autofree char *text = NULL;
    int result = read_setting(store, SETTING_COMMITS, &text, err);
    *commits = text ? g_ascii_strtoll(text, NULL, 10) : 0;
    return result;
}

/* `format` has one %Q. */
static int execute_with_text(struct store *store, const char *format, const char *text,
                             struct error *err)
{
    char *sql = sqlite3_mprintf(format, text);
    int result = store_execute(store, sql, err);
    sqlite3_free(sql);
    return result;
}

/* As one transaction, in which the copy is called `journal`. */
static int execute_on_both(struct store *store, const struct store *copy, const char *sql,
                           struct error *err)
{
    if (execute_with_text(store, "ATTACH %Q AS journal", copy->path, err) < 0)
        return -1;
    g_autofree char *whole = g_strconcat("BEGIN;", sql, "COMMIT", NULL);
    int result = store_execute(store, whole, err);
    if (!sqlite3_get_autocommit(store->db))
        store_execute(store, "ROLLBACK", NULL);
    store_execute(store, "DETACH journal", NULL);
    return result;
}

/* A job that has ended stays so, unless it was rerun. One that failed for want of its command waits
 * again if the database that has the command is back. */
static int catch_up(struct store *store, const struct store *copy, int64_t now_ms,
                    struct error *err)
{
    g_autofree char *sql = g_strdup_printf(
        "INSERT OR IGNORE INTO main.submissions SELECT * FROM journal.submissions;"

        "INSERT OR REPLACE INTO main.tasks SELECT later.* FROM journal.tasks AS later"
        " JOIN journal.submissions AS theirs ON theirs.id = later.id"
        " JOIN main.submissions AS ours"
        "  ON ours.id = later.id AND ours.submitted_ms = theirs.submitted_ms"
        " LEFT JOIN main.tasks AS known ON known.id = later.id AND known.task = later.task"
        " WHERE known.id IS NULL OR later.reruns > known.reruns OR (known.state <= %1$d"
        "  AND NOT instr(coalesce(later.detail, ''), '" COMMAND_LOST "'));"

        "UPDATE main.tasks SET state = %2$d, detail = '" COMMAND_LOST "', promise = NULL, held = 0,"
        " ended_ms = %3$" PRId64 " WHERE state = %4$d AND mark IS NULL"
        " AND id NOT IN (SELECT id FROM main.commands WHERE environment NOT NULL);"
        "INSERT OR IGNORE INTO main.commands (id)"
        " SELECT DISTINCT id FROM main.tasks WHERE state <= %1$d;"
        "UPDATE main.commands SET environment = NULL WHERE environment NOT NULL AND NOT EXISTS"
        " (SELECT 1 FROM main.tasks WHERE id = commands.id AND state != %5$d);"

        "INSERT OR REPLACE INTO main.settings"
        " SELECT * FROM journal.settings WHERE name = '" SETTING_COMMITS "';",
        JOB_STATE_RUNNING, JOB_STATE_FAILED, now_ms, JOB_STATE_PENDING, JOB_STATE_COMPLETED);
    return execute_on_both(store, copy, sql, err);
}

static void note_trouble(struct journal *journal, const struct error *trouble)
{
    text_replace(&journal->trouble, trouble->text);
    journal->retry_ms = clock_now().mono_ms + REWRITE_RETRY_MS;
}

static void rewrite(struct store *store)
{
    struct journal *journal = store->journal;
    struct error trouble;
    g_clear_pointer(&journal->trouble, g_free);
    if (execute_on_both(store, journal->copy,
                        "DELETE FROM journal.submissions; DELETE FROM journal.tasks;"
                        "INSERT INTO journal.submissions SELECT * FROM main.submissions;"
                        "INSERT INTO journal.tasks SELECT * FROM main.tasks;"
                        "INSERT OR REPLACE INTO journal.settings"
                        " SELECT * FROM main.settings WHERE name = '" SETTING_COMMITS "';",
                        &trouble) == 0)
        return;
    error_set(&trouble, ERROR_STORAGE, "%s: %s", journal->copy->path,
              trouble.text + strlen(store->path) + strlen(": "));
    note_trouble(journal, &trouble);
}

/* Whoever can write there could have jobs run for others. */
static bool is_own_folder(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH)) && access(path, W_OK) == 0;
}

/* Inside state_dir it still outlasts the database. */
static char *make_folder(const char *state_dir, struct error *err)
{
    g_autofree char *beside = protocol_journal_folder(state_dir);
    g_autofree char *inside = g_build_filename(state_dir, INNER_FOLDER, NULL);
    mkdir(beside, 0700);
    if (is_own_folder(beside))
        return g_steal_pointer(&beside);
    mkdir(inside, 0700);
    if (is_own_folder(inside))
        return g_steal_pointer(&inside);
    error_set(err, ERROR_STORAGE, "cannot make a folder of freshetd's own at %s", beside);
    return NULL;
}

static struct store *open_copy(const char *folder, int64_t *commits, struct error *err)
{
    g_autofree char *path = g_build_filename(folder, JOURNAL_FILE, NULL);
    struct store *copy = store_open_file(path, err);
    if (copy &&
        (store_execute(copy, "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF", err) < 0 ||
         read_commits(copy, commits, err) < 0))
        g_clear_pointer(&copy, store_close);
    return copy;
}

static int catch_up_if_behind(struct store *store, const struct store *copy, int64_t commits,
                              int64_t now_ms, struct error *err)
{
    struct journal *journal = store->journal;
    if (!copy || commits <= journal->commits)
        return 0;
    if (catch_up(store, copy, now_ms, err) < 0)
        return error_wrap(err, "catching up with %s", copy->path);
    journal->commits = commits;
    journal->report.caught_up = true;
    return 0;
}

/* The database names its last journal, which a state_dir that was moved has left behind. */
static int leave_former_folder(struct store *store, int64_t now_ms, struct error *err)
{
    struct journal *journal = store->journal;
    g_autofree char *former = NULL;
    if (read_setting(store, SETTING_FOLDER, &former, err) < 0)
        return -1;
    if (!journal->folder || g_strcmp0(former, journal->folder) == 0)
        return 0;
    if (former && is_own_folder(former)) {
        int64_t commits = 0;
        struct store *copy = open_copy(former, &commits, NULL);
        int result = catch_up_if_behind(store, copy, commits, now_ms, err);
        store_close(copy);
        if (result < 0)
            return -1;
        journal->former_folder = g_steal_pointer(&former);
    }
    /* A full disk is no reason not to start, and the next daemon tries again. */
    execute_with_text(store, "INSERT OR REPLACE INTO settings VALUES ('" SETTING_FOLDER "', %Q)",
                      journal->folder, NULL);
    return 0;
}

static int bring_into_step(struct store *store, int64_t now_ms, struct error *err)
{
    struct journal *journal = store->journal;
    g_autofree char *state_dir = g_path_get_dirname(store->path);
    struct error trouble;
    int64_t commits = 0;
    journal->folder = make_folder(state_dir, &trouble);
    journal->copy = journal->folder ? open_copy(journal->folder, &commits, &trouble) : NULL;
    if (read_commits(store, &journal->commits, err) < 0 ||
        leave_former_folder(store, now_ms, err) < 0 ||
        catch_up_if_behind(store, journal->copy, commits, now_ms, err) < 0)
        return -1;
    if (!journal->copy)
        note_trouble(journal, &trouble);
    else if (journal->report.caught_up || commits != journal->commits || commits == 0)
        rewrite(store);
    journal->report.folder = journal->folder;
    journal->report.former_folder = journal->former_folder;
    return 0;
}

const struct journal_report *store_open_journal(struct store *store, int64_t now_ms,
                                                struct error *err)
{
    if (store->journal)
        return &store->journal->report;
    store->journal = g_new0(struct journal, 1);
    if (bring_into_step(store, now_ms, err) == 0)
        return &store->journal->report;
    g_clear_pointer(&store->journal, journal_close);
    return NULL;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    store_close(journal->copy);
    g_free(journal->folder);
    g_free(journal->former_folder);
    g_free(journal->trouble);
    g_free(journal);
}

struct store *journal_copy(const struct store *store)
{
    return store->journal && !store->journal->trouble ? store->journal->copy : NULL;
}

const char *store_journal_trouble(struct store *store)
{
    struct journal *journal = store->journal;
    if (journal && journal->copy && journal->trouble && clock_now().mono_ms >= journal->retry_ms)
        rewrite(store);
    return journal ? journal->trouble : NULL;
}

int journal_commit(struct store *store, const GPtrArray *rows, struct error *err)
{
    struct journal *journal = store->journal;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    EACH (struct row, row, rows) {
        if (row->kind == ROW_SUBMISSION || row->kind == ROW_TASK)
            g_ptr_array_add(jobs, row);
    }
    if (jobs->len == 0)
        return store_write(store, rows, NULL, err);
    struct row count = {ROW_SETTING, .as.setting = {SETTING_COMMITS, journal->commits + 1}};
    if (store_write(store, rows, &count, err) < 0)
        return -1;
    journal->commits++;
    struct error trouble;
    if (journal->trouble)
        store_journal_trouble(store);
    else if (store_write(journal->copy, jobs, &count, &trouble) < 0)
        note_trouble(journal, &trouble);
    return 0;
}

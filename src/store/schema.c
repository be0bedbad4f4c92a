#include "store/schema.h"

#define APPLICATION_ID 0x46525348 /* "FRSH" */

/* user_version counts those applied. Add at the end, and never change one that was released. */
static const char *const migrations[] = {
    "CREATE TABLE launches ("
    "  token TEXT NOT NULL PRIMARY KEY, cloud TEXT, nodeset TEXT, pool TEXT, zone TEXT,"
    "  names TEXT, count INTEGER, minimum INTEGER, one_zone INTEGER, state INTEGER,"
    "  price_micros INTEGER, created_ms INTEGER"
    ") WITHOUT ROWID;"

    "CREATE TABLE instances ("
    "  cloud TEXT NOT NULL, id TEXT NOT NULL, nodeset TEXT, pool TEXT, launch TEXT, node TEXT,"
    "  address TEXT, zone TEXT, state INTEGER, for_job INTEGER, launched_ms INTEGER,"
    "  ready_ms INTEGER, ended_ms INTEGER, price_micros INTEGER, rival TEXT,"
    "  PRIMARY KEY (cloud, id)"
    ") WITHOUT ROWID;"

    "CREATE INDEX instances_by_end ON instances (ended_ms) WHERE ended_ms > 0;"

    "CREATE TABLE uses ("
    "  cloud TEXT NOT NULL, instance TEXT NOT NULL, job_id INTEGER NOT NULL,"
    "  slurm_start_s INTEGER NOT NULL, label TEXT, name TEXT, user TEXT, account TEXT, uid INTEGER,"
    "  share INTEGER, start_ms INTEGER, end_ms INTEGER,"
    "  PRIMARY KEY (cloud, instance, job_id, slurm_start_s)"
    ") WITHOUT ROWID;"
    "CREATE INDEX uses_by_end ON uses (end_ms);"

    "CREATE TABLE lost_nodes ("
    "  name TEXT NOT NULL PRIMARY KEY, cause INTEGER, code TEXT, message TEXT, pool TEXT,"
    "  kept_reason TEXT"
    ") WITHOUT ROWID;"

    "CREATE TABLE pools ("
    "  nodeset TEXT NOT NULL, name TEXT NOT NULL, definition TEXT, code TEXT, message TEXT,"
    "  quota_ceiling INTEGER, boot_failures INTEGER, state INTEGER, cause INTEGER,"
    "  allowance INTEGER, level INTEGER, attempts INTEGER, refused INTEGER, since_ms INTEGER,"
    "  refusing_since_ms INTEGER, changed_ms INTEGER, next_try_ms INTEGER, probe_sent_ms INTEGER,"
    "  PRIMARY KEY (nodeset, name)"
    ") WITHOUT ROWID;"

    "CREATE TABLE displaced_jobs ("
    "  id INTEGER PRIMARY KEY, phase INTEGER, restarts INTEGER, attempts INTEGER,"
    "  had_live_node INTEGER, pinned INTEGER, cause INTEGER, code TEXT, message TEXT,"
    "  nodeset TEXT, pool TEXT, avoid TEXT, own_excluded TEXT, added_excluded TEXT,"
    "  since_ms INTEGER, left_ms INTEGER,"
    "  start_s INTEGER, cost_micros INTEGER, offers_micros INTEGER"
    ");"

    "CREATE TABLE settings (name TEXT NOT NULL PRIMARY KEY, value INTEGER) WITHOUT ROWID;"

    "CREATE TABLE submissions ("
    "  id INTEGER PRIMARY KEY, uid INTEGER, user TEXT, name TEXT, directory TEXT, output TEXT,"
    "  after TEXT, count INTEGER, most_at_once INTEGER, time_ms INTEGER, nodes INTEGER,"
    "  cpus INTEGER, gpus INTEGER, gpu_type TEXT, memory_mib INTEGER, scratch_mib INTEGER,"
    "  exclusive INTEGER, bound INTEGER, submitted_ms INTEGER, partition TEXT, account TEXT,"
    "  qos TEXT, features TEXT"
    ");"

    "CREATE TABLE commands ("
    "  id INTEGER PRIMARY KEY, arguments TEXT, environment TEXT, gid INTEGER, groups TEXT,"
    "  umask INTEGER"
    ");"

    "CREATE TABLE tasks ("
    "  id INTEGER NOT NULL, task INTEGER NOT NULL, state INTEGER, exit_code INTEGER,"
    "  promise TEXT, reported INTEGER,"
    "  signal INTEGER, cancelling INTEGER, allocation TEXT, boot TEXT, detail TEXT,"
    "  started_ms INTEGER, ended_ms INTEGER, mark TEXT, nodes TEXT, handed_ms INTEGER,"
    "  slurm_id INTEGER, withdrawing INTEGER, losses INTEGER,"
    "  PRIMARY KEY (id, task)"
    ") WITHOUT ROWID;"

    "CREATE TABLE events ("
    "  sequence INTEGER PRIMARY KEY, time_ms INTEGER, kind TEXT, summary TEXT, nodeset TEXT,"
    "  pool TEXT, code TEXT, count INTEGER, warning INTEGER"
    ");",

    "ALTER TABLE instances ADD COLUMN type TEXT;"
    "ALTER TABLE instances ADD COLUMN spot INTEGER DEFAULT 0;"
    "ALTER TABLE instances ADD COLUMN price_kind INTEGER DEFAULT 0;"
    "ALTER TABLE instances ADD COLUMN past_prices TEXT;",

    "ALTER TABLE instances ADD COLUMN settings TEXT;"
    "ALTER TABLE instances ADD COLUMN rolled INTEGER DEFAULT 0;"
    "ALTER TABLE launches ADD COLUMN made_for TEXT;"
    "ALTER TABLE launches ADD COLUMN placement_group TEXT;"
    "ALTER TABLE instances ADD COLUMN made_for TEXT;"
    "ALTER TABLE instances ADD COLUMN placement_group TEXT;"
    "ALTER TABLE instances ADD COLUMN reclaim_counted INTEGER DEFAULT 0;"
    "ALTER TABLE pools ADD COLUMN reclaim_ms INTEGER DEFAULT 0;"
    "ALTER TABLE pools ADD COLUMN earlier_reclaim_ms INTEGER DEFAULT 0;"
    "ALTER TABLE displaced_jobs ADD COLUMN moves INTEGER DEFAULT 0;"
    "ALTER TABLE displaced_jobs ADD COLUMN requeue_lent INTEGER DEFAULT 0;"
    "ALTER TABLE instances ADD COLUMN kept_until_ms INTEGER DEFAULT 0;"
    "CREATE TABLE failed_boots ("
    "  cloud TEXT NOT NULL, instance TEXT NOT NULL, node TEXT, nodeset TEXT, pool TEXT, code TEXT,"
    "  message TEXT, step TEXT, status INTEGER, output TEXT, console TEXT, console_error TEXT,"
    "  outweighed INTEGER, launched_ms INTEGER, failed_ms INTEGER, PRIMARY KEY (cloud, instance)"
    ");"
    "ALTER TABLE events ADD COLUMN incident TEXT;"
    "CREATE TABLE incidents ("
    "  kind TEXT NOT NULL, place TEXT NOT NULL, pool TEXT NOT NULL, summary TEXT, root TEXT,"
    "  since_ms INTEGER, absent_ms INTEGER,"
    "  PRIMARY KEY (kind, place, pool)"
    ") WITHOUT ROWID;",

    "ALTER TABLE submissions ADD COLUMN error TEXT;"
    "ALTER TABLE submissions ADD COLUMN input TEXT;"
    "ALTER TABLE submissions ADD COLUMN appends INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN after_any TEXT;"
    "ALTER TABLE submissions ADD COLUMN after_not_ok TEXT;"
    "ALTER TABLE submissions ADD COLUMN retries INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN gpu_memory_mib INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN tasks INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN cpus_per_task INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN warning_signal INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN warning_before_s INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN warns_leader_only INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN attached INTEGER DEFAULT 0;"
    "ALTER TABLE submissions ADD COLUMN sbatch TEXT;"
    "CREATE TABLE recent_use ("
    "  uid INTEGER PRIMARY KEY, core_millis INTEGER, gpu_millis INTEGER, mib_millis INTEGER,"
    "  counted_ms INTEGER"
    ");"
    "ALTER TABLE displaced_jobs ADD COLUMN previous_start_s INTEGER DEFAULT 0;"
    "ALTER TABLE commands ADD COLUMN script TEXT;"
    "ALTER TABLE commands ADD COLUMN lines TEXT;"
    "ALTER TABLE tasks ADD COLUMN priority INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN outranks INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN held INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN time_ms INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN attempts INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN retried INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN reruns INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN requeuing INTEGER DEFAULT 0;"
    "ALTER TABLE events ADD COLUMN job TEXT;"
    "ALTER TABLE events ADD COLUMN job_name TEXT;"
    "ALTER TABLE events ADD COLUMN user TEXT;"
    "ALTER TABLE events ADD COLUMN uid INTEGER DEFAULT 0;"
    "ALTER TABLE events ADD COLUMN outcome TEXT;"
    "ALTER TABLE events ADD COLUMN exit_code INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN cpu_micros INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN max_rss_kib INTEGER DEFAULT 0;"
    "ALTER TABLE tasks ADD COLUMN max_gpu_memory_mib INTEGER DEFAULT 0;"
    "UPDATE tasks SET attempts = 1 + ifnull(losses, 0) WHERE started_ms > 0;"
    "CREATE INDEX tasks_by_state ON tasks (state, id, task, ended_ms, held, priority);"
    "ALTER TABLE uses ADD COLUMN millicores INTEGER DEFAULT 0;"
    "ALTER TABLE uses ADD COLUMN milligpus INTEGER DEFAULT 0;"
    "CREATE TABLE runs ("
    "  ended_ms INTEGER NOT NULL, id INTEGER NOT NULL, task INTEGER NOT NULL,"
    "  attempt INTEGER NOT NULL, started_ms INTEGER, uid INTEGER, user TEXT, name TEXT,"
    "  account TEXT, slurm_id INTEGER, cores INTEGER, milligpus INTEGER,"
    "  PRIMARY KEY (ended_ms, id, task, attempt)"
    ") WITHOUT ROWID;"
    "INSERT INTO runs SELECT ended_ms, id, task, attempts, started_ms, uid, user, name, account,"
    "  slurm_id, cpus * submissions.nodes, 1000 * gpus * submissions.nodes"
    "  FROM tasks JOIN submissions USING (id) WHERE started_ms > 0 AND ended_ms > 0;",

    "ALTER TABLE uses ADD COLUMN idle_s INTEGER DEFAULT -1;"
    "ALTER TABLE uses ADD COLUMN queued_ms INTEGER DEFAULT 0;"
    "ALTER TABLE uses ADD COLUMN limit_s INTEGER DEFAULT 0;"
    "ALTER TABLE uses ADD COLUMN memory_mib INTEGER DEFAULT 0;"
    "ALTER TABLE uses ADD COLUMN partition TEXT;"
    "ALTER TABLE uses ADD COLUMN features TEXT;"
    "ALTER TABLE uses ADD COLUMN gpu_type TEXT;"
    "ALTER TABLE events ADD COLUMN cause INTEGER DEFAULT 0;"
    "CREATE INDEX tasks_unreported ON tasks (id) WHERE state > 2 AND NOT reported"
    "  AND (state != 5 OR detail IS NOT NULL)"
    "  AND NOT ifnull(detail, '') GLOB 'it was to run only if *';",
};
#define SCHEMA_VERSION ((int)G_N_ELEMENTS(migrations))

static int fail(sqlite3 *db, struct error *err)
{
    int code = sqlite3_errcode(db);
    gboolean corrupt = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    return error_set(err, ERROR_STORAGE, "%s%s", corrupt ? "it is corrupt: " : "",
                     sqlite3_errmsg(db));
}

static int query_number(sqlite3 *db, const char *sql, int *number, struct error *err)
{
    sqlite3_stmt *query = NULL;
    int result = 0;
    if (sqlite3_prepare_v2(db, sql, -1, &query, NULL) == SQLITE_OK &&
        sqlite3_step(query) == SQLITE_ROW)
        *number = sqlite3_column_int(query, 0);
    else
        result = fail(db, err);
    sqlite3_finalize(query);
    return result;
}

int schema_check(sqlite3 *db, struct error *err)
{
    int application = 0, version = 0, tables = 0, faults = 0;
    if (query_number(db, "PRAGMA application_id", &application, err) < 0 ||
        query_number(db, "PRAGMA user_version", &version, err) < 0)
        return -1;
    if (version > SCHEMA_VERSION && application == APPLICATION_ID)
        return error_set(err, ERROR_STORAGE,
                         "a newer Freshet wrote it (schema %d; this one knows up to %d)", version,
                         SCHEMA_VERSION);
    if (query_number(db, "SELECT count(*) FROM sqlite_master", &tables, err) < 0)
        return -1;
    if (version < 0 || (application != APPLICATION_ID && (application || version || tables)))
        return error_set(err, ERROR_STORAGE, "it is not a database of Freshet's");
    if (query_number(db, "SELECT count(*) FROM pragma_quick_check WHERE quick_check != 'ok'",
                     &faults, err) < 0)
        return -1;
    return faults ? error_set(err, ERROR_STORAGE, "it is corrupt: SQLite's quick_check fails") : 0;
}

int schema_migrate(sqlite3 *db, struct error *err)
{
    int version = 0;
    if (query_number(db, "PRAGMA user_version", &version, err) < 0)
        return -1;
    if (version == SCHEMA_VERSION)
        return 0;
    g_autoptr(GString) sql = g_string_new("BEGIN IMMEDIATE;");
    for (int i = version; i < SCHEMA_VERSION; i++)
        g_string_append(sql, migrations[i]);
    g_string_append_printf(sql, "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                           APPLICATION_ID, SCHEMA_VERSION);
    if (sqlite3_exec(db, sql->str, NULL, NULL, NULL) == SQLITE_OK)
        return 0;
    fail(db, err);
    sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    return error_wrap(err, "upgrading from schema %d", version);
}

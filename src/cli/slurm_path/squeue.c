#include <stdio.h>
#include <time.h>

#include "base/each.h"
#include "cli/slurm_path/cells.h"
#include "cli/slurm_path/fields.h"

#define USUAL_FORMAT "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
#define LONG_FORMAT "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
#define START_FORMAT "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
#define USUAL_ORDER "P,t,-Q"
#define REMEMBERS_MS (5 * MINUTE_MS) /* an ended job, as Slurm's MinJobAge */

static const struct tool_option options[] = {
    {"account", 'A', FORM_VALUE, .variable = "ACCOUNT"},
    {"array", 'r', .variable = "ARRAY"},
    {"format", 'o', FORM_VALUE, .variable = "FORMAT"},
    {"Format", 'O', FORM_VALUE, .variable = "FORMAT2"},
    {"jobs", 'j', FORM_OPTIONAL},
    {"long", 'l'},
    {"me"},
    {"name", 'n', FORM_VALUE, .variable = "NAMES"},
    {"nodelist", 'w', FORM_VALUE},
    {"noheader", 'h'},
    {"partition", 'p', FORM_VALUE, .variable = "PARTITION"},
    {"qos", 'q', FORM_VALUE, .variable = "QOS"},
    {"sort", 'S', FORM_VALUE, .variable = "SORT"},
    {"start"},
    {"states", 't', FORM_VALUE, .variable = "STATES"},
    {"user", 'u', FORM_VALUE, .variable = "USERS"},
    {"users", 0, FORM_VALUE, FATE_MOOT},
    {"all", 'a', .fate = FATE_MOOT},
    {"hide", .fate = FATE_MOOT},
    {"local", .fate = FATE_MOOT},
    {"noconvert", .fate = FATE_MOOT},
    {"priority", 'P', .fate = FATE_MOOT},
    {"clusters", 'M', FORM_VALUE, FATE_REFUSED, "it has no other cluster"},
    {"iterate", 'i', FORM_VALUE, FATE_REFUSED, "use `watch squeue`"},
    {"json", 0, FORM_OPTIONAL, FATE_REFUSED, "use `freshet jobs --json`"},
    {"steps", 's', FORM_OPTIONAL, FATE_REFUSED, "it does not know steps"},
    {NULL},
};

static const struct column columns[] = {
    {'a', "Account", "ACCOUNT", FIELD_ACCOUNT},
    {'A', "JobID", "JOBID", FIELD_NUMBER},
    {'b', "tres-per-node", "TRES_PER_NODE", FIELD_GRES, "N/A"},
    {'B', "BatchHost", "EXEC_HOST", FIELD_NODES, "n/a"},
    {'c', "MinCpus", "MIN_CPUS", FIELD_CPUS_PER_TASK},
    {'C', "NumCPUs", "CPUS", FIELD_CPUS},
    {'d', "MinTmpDisk", "MIN_TMP_DISK", FIELD_SCRATCH},
    {'D', "NumNodes", "NODES", FIELD_NODE_COUNT},
    {'e', "EndTime", "END_TIME", FIELD_DUE, "N/A"},
    {'E', "Dependency", "DEPENDENCY", FIELD_DEPENDENCY},
    {'f', "Feature", "FEATURES", FIELD_NOTHING},
    {'F', "ArrayJobID", "ARRAY_JOB_ID", FIELD_ARRAY_ID},
    {'g', "GroupName", "GROUP", FIELD_GROUP},
    {'G', "GroupID", "GROUP", FIELD_GID},
    {'i', "JobArrayID", "JOBID", FIELD_ID},
    {'j', "Name", "NAME", FIELD_NAME},
    {'k', "Comment", "COMMENT", FIELD_COMMENT},
    {'K', "ArrayTaskID", "ARRAY_TASK_ID", FIELD_ARRAY_TASK, "N/A"},
    {'l', "TimeLimit", "TIME_LIMIT", FIELD_LIMIT},
    {'L', "TimeLeft", "TIME_LEFT", FIELD_LEFT},
    {'m', "MinMemory", "MIN_MEMORY", FIELD_MEMORY},
    {'M', "TimeUsed", "TIME", FIELD_USED},
    {'n', "ReqNodes", "REQ_NODES", FIELD_NOTHING, ""},
    {'N', "NodeList", "NODELIST", FIELD_NODES, ""},
    {'o', "Command", "COMMAND", FIELD_COMMAND},
    {'p', "Priority", "PRIORITY", FIELD_PRIORITY},
    {'P', "Partition", "PARTITION", FIELD_PARTITION},
    {'q', "QOS", "QOS", FIELD_QOS},
    {'Q', "PriorityLong", "PRIORITY", FIELD_PRIORITY},
    {'r', "Reason", "REASON", FIELD_REASON},
    {'R', "ReasonList", "NODELIST(REASON)", FIELD_NODES_OR_REASON, ""},
    {'S', "StartTime", "START_TIME", FIELD_STARTED, "N/A"},
    {'t', "StateCompact", "ST", FIELD_STATE_CODE},
    {'T', "State", "STATE", FIELD_STATE},
    {'u', "UserName", "USER", FIELD_USER},
    {'U', "UserID", "UID", FIELD_UID},
    {'v', "Reservation", "RESERVATION", FIELD_NOTHING},
    {'V', "SubmitTime", "SUBMIT_TIME", FIELD_SUBMITTED},
    {'w', "WCKey", "WCKEY", FIELD_WCKEY},
    {'x', "ExcNodes", "EXC_NODES", FIELD_NOTHING, ""},
    {'y', "Nice", "NICE", FIELD_NICE},
    {'Y', "SchedNodes", "SCHEDNODES", FIELD_NOTHING},
    {'Z', "WorkDir", "WORK_DIR", FIELD_DIRECTORY},
    {0, "Cluster", "CLUSTER", FIELD_CLUSTER},
    {0, "cpus-per-task", "CPUS_PER_TASK", FIELD_CPUS_PER_TASK},
    {0, "Gres", "TRES_PER_NODE", FIELD_GRES, "N/A"},
    {0, "NumTasks", "TASKS", FIELD_TASKS},
    {0, "Requeue", "REQUEUE", FIELD_REQUEUE},
    {0, "RestartCnt", "RESTART_COUNT", FIELD_RESTARTS},
    {0, "StdErr", "STDERR", FIELD_ERROR},
    {0, "StdOut", "STDOUT", FIELD_OUTPUT},
    {0, "tres-alloc", "TRES_ALLOC", FIELD_TRES},
    {0},
};

struct sort_key {
    enum field field;
    int direction;
};

struct report {
    struct tool_call *call;
    unsigned states;
    GArray *cells;
    GArray *keys;    /* struct sort_key */
    GPtrArray *rows; /* char **: the line, and then the value of each key */
};

static int parse_order(const char *list, GArray *keys, struct error *err)
{
    g_auto(GStrv) words = g_strsplit(list, ",", -1);
    for (char **word = words; *word; word++) {
        const char *letter = *word + (**word == '-' || **word == '+');
        const struct column *column = columns;
        while (column->letter && column->letter != *letter)
            column++;
        if (!column->letter)
            return error_set(err, ERROR_INVALID, "--sort: \"%.40s\" names no column", *word);
        enum field field = column->field == FIELD_USED    ? FIELD_ELAPSED_S
                           : column->field == FIELD_LIMIT ? FIELD_LIMIT_MINUTES
                                                          : (enum field)column->field;
        g_array_append_vals(keys, &(struct sort_key){field, **word == '-' ? -1 : 1}, 1);
    }
    return 0;
}

static char *value_of(const void *job, int field)
{
    return field_text(job, field);
}

static void add_row(const struct listed_job *job, void *arg)
{
    struct report *report = arg;
    if (!(report->states & fields_state_of(job)) || !listing_admits(report->call, job))
        return;
    char **row = g_new0(char *, report->keys->len + 2);
    row[0] = cells_format(report->cells, value_of, job);
    for (guint i = 0; i < report->keys->len; i++) {
        char *value = field_text(job, g_array_index(report->keys, struct sort_key, i).field);
        row[i + 1] = value ? value : g_strdup("");
    }
    g_ptr_array_add(report->rows, row);
}

static int compare_rows(const void *a, const void *b, void *arg)
{
    const GArray *keys = arg;
    char *const *first = *(char **const *)a, *const *second = *(char **const *)b;
    int order = 0;
    for (guint i = 0; !order && i < keys->len; i++)
        order = strverscmp(first[i + 1], second[i + 1]) *
                g_array_index(keys, struct sort_key, i).direction;
    return order;
}

static GArray *choose_cells(struct tool_call *call)
{
    const char *named = option_text(call->given, "Format");
    const char *format = option_text(call->given, "format");
    if (named && !format)
        return cells_parse(named, true, columns, call->err);
    if (!format)
        format = option_has(call->given, "start")  ? START_FORMAT
                 : option_has(call->given, "long") ? LONG_FORMAT
                                                   : USUAL_FORMAT;
    return cells_parse(format, false, columns, call->err);
}

/* A variable yields to any option that says the same in another way. */
static void add_variables(struct tool_call *call)
{
    g_autoptr(GHashTable) variables = options_new();
    options_read_variables(call->tables, "SQUEUE_", variables);
    if (option_has(call->given, "users"))
        g_hash_table_insert(call->given, "user", g_strdup(option_text(call->given, "users")));
    if (option_has(call->given, "Format") || option_has(call->given, "long"))
        g_hash_table_remove(variables, "format");
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, variables);
    for (void *name, *value; g_hash_table_iter_next(&iterator, &name, &value);) {
        if (!option_has(call->given, name))
            g_hash_table_insert(call->given, name, g_strdup(value));
    }
}

static void ignore_job(const struct listed_job *job G_GNUC_UNUSED, void *arg G_GNUC_UNUSED)
{
}

static int gather(struct report *report, const GArray *names)
{
    struct tool_call *call = report->call;
    json_auto_t *filter = listing_filter(call, report->states);
    if (names->len == 0)
        json_object_set_new(filter, "since_ms", json_integer(clock_now().wall_ms - REMEMBERS_MS));
    struct listing_query query = {filter, names, !option_has(call->given, "array")};
    int count = listing_visit(call, &query, add_row, report);
    if (count != 0 || names->len != 1)
        return count;
    json_auto_t *briefly = json_pack("{s:i}", "fold_above", 1);
    count = listing_visit(call, &(struct listing_query){briefly, names}, ignore_job, NULL);
    return count == 0 ? error_set(call->err, ERROR_NOT_FOUND, "Invalid job id specified") : count;
}

static void print_report(const struct report *report)
{
    GHashTable *given = report->call->given;
    g_autofree char *titles = cells_format(report->cells, NULL, NULL);
    if (!option_has(given, "noheader"))
        printf("%s%s\n", option_has(given, "long") ? ctime(&(time_t){time(NULL)}) : "", titles);
    g_ptr_array_sort_with_data(report->rows, compare_rows, report->keys);
    EACH (char *, row, report->rows)
        puts(*row);
}

static int run(struct tool_call *call)
{
    add_variables(call);
    g_autoptr(GArray) cells = choose_cells(call);
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(struct sort_key));
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    struct report report = {call, UNFINISHED_STATES, cells, keys, rows};
    if (option_has(call->given, "start"))
        report.states = 1U << JOB_STATE_PENDING;
    const char *states = option_text(call->given, "states");
    const char *order = option_text(call->given, "sort");
    /* As -j need not have a value, `-j 7` leaves the 7 among the operands. */
    g_autofree char *operands = g_strjoinv(",", call->operands);
    if (*operands && !option_has(call->given, "jobs"))
        return error_set(call->err, ERROR_INVALID, "unexpected argument '%.80s'", *call->operands);
    if (!cells || (states && listing_parse_states(states, &report.states, call->err) < 0) ||
        parse_order(order ? order : USUAL_ORDER, keys, call->err) < 0 ||
        listing_parse_ids(option_text(call->given, "jobs"), names, call->err) < 0 ||
        listing_parse_ids(operands, names, call->err) < 0 || gather(&report, names) < 0)
        return -1;
    print_report(&report);
    return EXIT_DONE;
}

const struct slurm_tool squeue_tool = {"squeue", "", options, .run = run};

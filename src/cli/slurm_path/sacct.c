#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/environment.h"
#include "cli/slurm_path/cells.h"
#include "cli/slurm_path/fields.h"

#define USUAL_FORMAT "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
#define BRIEF_FORMAT "JobID,State,ExitCode"
#define LONG_FORMAT \
    "JobID,JobIDRaw,JobName,Partition,MaxRSS,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem," \
    "AllocTRES"

static const struct tool_option options[] = {
    {"account", 'A', FORM_LIST},
    {"accounts", 0, FORM_LIST, FATE_MOOT},
    {"allocations", 'X'},
    {"allusers", 'a'},
    {"brief", 'b'},
    {"delimiter", 0, FORM_VALUE},
    {"endtime", 'E', FORM_VALUE},
    {"format", 'o', FORM_LIST},
    {"fields", 0, FORM_LIST, FATE_MOOT},
    {"help", 'h', .fate = FATE_MOOT},
    {"helpformat", 'e'},
    {"jobs", 'j', FORM_LIST},
    {"long", 'l'},
    {"name", 0, FORM_LIST},
    {"nodelist", 'N', FORM_VALUE},
    {"noconvert"},
    {"noheader", 'n'},
    {"parsable", 'p'},
    {"parsable2", 'P'},
    {"partition", 'r', FORM_LIST},
    {"qos", 'q', FORM_LIST},
    {"starttime", 'S', FORM_VALUE},
    {"state", 's', FORM_LIST},
    {"units", 0, FORM_VALUE},
    {"user", 'u', FORM_LIST},
    {"uid", 0, FORM_LIST, FATE_MOOT},
    {"allclusters", 'L', .fate = FATE_MOOT},
    {"local", .fate = FATE_MOOT},
    {"duplicates", 'D', FORM_FLAG, FATE_NOTED, "only a job's last run is kept"},
    {"clusters", 'M', FORM_VALUE, FATE_REFUSED, "it has no other cluster"},
    {"json", 0, FORM_OPTIONAL, FATE_REFUSED, "use `freshet jobs --json`"},
    {"truncate", 'T', .fate = FATE_REFUSED},
    {NULL},
};

/* A job that has started has a second line, for its batch step. */
enum lines { ON_BOTH, ON_JOB, ON_STEP };

struct account_column {
    const char *title;
    int width; /* negative for the left */
    enum field field;
    enum lines lines;
    const char *absent; /* NULL for nothing */
};

/* A name may be cut short, and then stands for the first that it begins. */
static const struct account_column columns[] = {
    {"Account", 10, FIELD_ACCOUNT},
    {"AllocCPUS", 10, FIELD_CPUS},
    {"AllocNodes", 10, FIELD_NODE_COUNT},
    {"AllocTRES", 10, FIELD_TRES},
    {"AveCPU", 10, FIELD_CPU_TIME, ON_STEP},
    {"AveRSS", 10, FIELD_MAX_RSS, ON_STEP},
    {"AveVMSize", 10, FIELD_NOTHING},
    {"Cluster", 10, FIELD_CLUSTER},
    {"Comment", 14, FIELD_COMMENT, ON_JOB},
    {"CPUTime", 10, FIELD_CORE_TIME},
    {"CPUTimeRAW", 10, FIELD_CORE_TIME_S},
    {"Elapsed", 10, FIELD_ELAPSED},
    {"ElapsedRaw", 10, FIELD_ELAPSED_S},
    {"Eligible", 19, FIELD_SUBMITTED},
    {"End", 19, FIELD_ENDED, ON_BOTH, "Unknown"},
    {"ExitCode", 8, FIELD_EXIT_CODE},
    {"GID", 6, FIELD_GID, ON_JOB},
    {"Group", 9, FIELD_GROUP, ON_JOB},
    {"JobID", -12, FIELD_ID},
    {"JobIDRaw", -12, FIELD_NUMBER},
    {"JobName", 10, FIELD_NAME},
    {"MaxDiskRead", 12, FIELD_NOTHING},
    {"MaxDiskWrite", 12, FIELD_NOTHING},
    {"MaxRSS", 10, FIELD_MAX_RSS, ON_STEP},
    {"MaxVMSize", 10, FIELD_NOTHING},
    {"NCPUS", 10, FIELD_CPUS},
    {"NNodes", 8, FIELD_NODE_COUNT},
    {"NodeList", 15, FIELD_NODES, ON_BOTH, "None assigned"},
    {"NTasks", 8, FIELD_NODE_COUNT, ON_STEP},
    {"Partition", 10, FIELD_PARTITION, ON_JOB},
    {"Priority", 10, FIELD_PRIORITY, ON_JOB},
    {"QOS", 10, FIELD_QOS, ON_JOB},
    {"Reason", 22, FIELD_REASON, ON_JOB},
    {"ReqCPUS", 8, FIELD_CPUS},
    {"ReqMem", 10, FIELD_MEMORY, ON_JOB},
    {"ReqNodes", 8, FIELD_NODE_COUNT},
    {"ReqTRES", 10, FIELD_TRES, ON_JOB},
    {"Restarts", 8, FIELD_RESTARTS, ON_JOB},
    {"Start", 19, FIELD_STARTED, ON_BOTH, "Unknown"},
    {"State", 10, FIELD_STATE},
    {"StdErr", 20, FIELD_ERROR, ON_JOB},
    {"StdOut", 20, FIELD_OUTPUT, ON_JOB},
    {"Submit", 19, FIELD_SUBMITTED},
    {"Suspended", 10, FIELD_NOTHING, ON_BOTH, "00:00:00"},
    {"Timelimit", 10, FIELD_LONG_LIMIT, ON_JOB},
    {"TimelimitRaw", 10, FIELD_LIMIT_MINUTES, ON_JOB},
    {"TotalCPU", 10, FIELD_CPU_TIME},
    {"UID", 6, FIELD_UID, ON_JOB},
    {"User", 9, FIELD_USER, ON_JOB},
    {"WCKey", 10, FIELD_WCKEY, ON_JOB},
    {"WorkDir", 20, FIELD_DIRECTORY, ON_JOB},
};

struct report {
    struct tool_call *call;
    GArray *columns; /* struct account_column */
    unsigned states;
    int64_t until_ms;
    int unit; /* a letter of KMGT, or 0 */
    bool has_header;
};

/* NAME[%[-]WIDTH],... */
static int parse_format(const char *format, GArray *chosen, struct error *err)
{
    g_auto(GStrv) words = g_strsplit_set(format, ", ", -1);
    for (char **word = words; *word; word++) {
        size_t length = strcspn(*word, "%"), i = 0;
        while (i < G_N_ELEMENTS(columns) && g_ascii_strncasecmp(*word, columns[i].title, length))
            i++;
        if (!**word)
            continue;
        if (i == G_N_ELEMENTS(columns) || !length)
            return error_set(err, ERROR_INVALID,
                             "Invalid field requested: \"%.80s\"; --helpformat lists those of "
                             "Freshet's queue",
                             *word);
        struct account_column column = columns[i];
        gint64 width = (*word)[length] ? g_ascii_strtoll(*word + length + 1, NULL, 10) : 0;
        column.width = width ? (int)CLAMP(width, -MAX_CELL_WIDTH, MAX_CELL_WIDTH) : column.width;
        g_array_append_val(chosen, column);
    }
    return 0;
}

static void append_cell(const struct report *report, GString *line, guint position,
                        const char *text, const char *cut_mark)
{
    GHashTable *given = report->call->given;
    const char *delimiter = option_text(given, "delimiter") ? option_text(given, "delimiter") : "|";
    int width = g_array_index(report->columns, struct account_column, position).width;
    if (option_has(given, "parsable2")) {
        g_string_append_printf(line, "%s%s", position ? delimiter : "", text);
    } else if (option_has(given, "parsable")) {
        g_string_append_printf(line, "%s%s", text, delimiter);
    } else {
        cell_append(line, text, abs(width), width > 0, cut_mark);
        g_string_append_c(line, ' ');
    }
}

static void print_header(struct report *report)
{
    GHashTable *given = report->call->given;
    if (report->has_header || option_has(given, "noheader"))
        return;
    report->has_header = true;
    g_autoptr(GString) titles = g_string_new(NULL);
    g_autoptr(GString) rules = g_string_new(NULL);
    for (guint i = 0; i < report->columns->len; i++) {
        const struct account_column *column =
            &g_array_index(report->columns, struct account_column, i);
        g_autofree char *rule = g_strnfill(abs(column->width), '-');
        append_cell(report, titles, i, column->title, "");
        append_cell(report, rules, i, rule, "");
    }
    puts(titles->str);
    if (!option_has(given, "parsable") && !option_has(given, "parsable2"))
        puts(rules->str);
}

/* Takes a size such as "2G". */
static char *convert(char *size, int unit)
{
    static const char units[] = "KMGT";
    char *end;
    double value = g_ascii_strtod(size, &end);
    if (!*end)
        return size;
    for (ptrdiff_t steps = strchr(units, *end) - strchr(units, unit); steps;
         steps += steps > 0 ? -1 : 1)
        value = steps > 0 ? value * 1024 : value / 1024;
    g_free(size);
    return g_strdup_printf("%.*f%c", value == (double)(int64_t)value ? 0 : 2, value, unit);
}

/* Slurm calls a step that a signal ended cancelled, whatever became of its job. */
static char *step_text(const struct listed_job *job, enum field field)
{
    bool was_stopped = job->state == JOB_STATE_TIMEOUT || job->state == JOB_STATE_CANCELLED;
    bool was_killed =
        protocol_get_integer(job->item, "signal") && fields_state_of(job) != OUT_OF_MEMORY_BIT;
    g_autofree char *text = field_text(job, field == FIELD_SUBMITTED ? FIELD_STARTED : field);
    if (field == FIELD_ID || field == FIELD_NUMBER)
        return g_strconcat(text, ".batch", NULL);
    if (field == FIELD_NAME)
        return g_strdup("batch");
    if (field == FIELD_STATE && (was_stopped || was_killed))
        return g_strdup("CANCELLED");
    return field == FIELD_EXIT_CODE && was_stopped ? g_strdup("0:15") : g_steal_pointer(&text);
}

static void print_line(const struct report *report, const struct listed_job *job, enum lines kind)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (guint i = 0; i < report->columns->len; i++) {
        const struct account_column *column =
            &g_array_index(report->columns, struct account_column, i);
        g_autofree char *text = NULL;
        if (column->lines == ON_BOTH || column->lines == kind)
            text = (kind == ON_STEP ? step_text : field_text)(job, column->field);
        if (text && column->field == FIELD_MEMORY && option_has(report->call->given, "noconvert"))
            text = convert(text, 'M');
        else if (text && report->unit &&
                 (column->field == FIELD_MEMORY || column->field == FIELD_MAX_RSS))
            text = convert(text, report->unit);
        append_cell(report, line, i, text ? text : column->absent ? column->absent : "", "+");
    }
    puts(line->str);
}

static void print_job(const struct listed_job *job, void *arg)
{
    struct report *report = arg;
    if (!(report->states & fields_state_of(job)) || !listing_admits(report->call, job) ||
        (report->until_ms && fields_time_ms(job, "submitted") > report->until_ms))
        return;
    print_header(report);
    print_line(report, job, ON_JOB);
    if (job->state != JOB_STATE_PENDING && fields_time_ms(job, "started") &&
        !option_has(report->call->given, "allocations"))
        print_line(report, job, ON_STEP);
}

/* What follows "now": [{+|-}COUNT[UNIT]] */
static bool parse_offset(const char *text, int64_t *offset_s)
{
    static const struct {
        const char *name;
        int seconds;
    } units[] = {
        {"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"days", 86400}, {"weeks", 604800}};
    char *unit;
    gint64 count = g_ascii_strtoll(text, &unit, 10);
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_ascii_strncasecmp(unit, units[i].name, strlen(unit)) == 0) {
            *offset_s = CLAMP(count, INT_MIN, INT_MAX) * units[i].seconds;
            return !*text || *text == '+' || *text == '-';
        }
    }
    return false;
}

static int parse_moment(const char *text, int64_t *wall_ms, struct error *err)
{
    static const char *const forms[] = {"%Y-%m-%dT%H:%M:%S",
                                        "%Y-%m-%dT%H:%M",
                                        "%Y-%m-%d-%H:%M:%S",
                                        "%Y-%m-%d-%H:%M",
                                        "%Y-%m-%d",
                                        "%m/%d/%y-%H:%M:%S",
                                        "%m/%d/%y-%H:%M",
                                        "%m/%d/%y",
                                        "%m/%d-%H:%M",
                                        "%m/%d",
                                        "%m%d%y",
                                        "%m%d",
                                        "%H:%M:%S",
                                        "%H:%M",
                                        "today",
                                        "midnight"};
    time_t now = time(NULL);
    int64_t offset_s;
    if (g_str_has_prefix(text, "now") && parse_offset(text + strlen("now"), &offset_s)) {
        *wall_ms = MAX(now + offset_s, 1) * SECOND_MS;
        return 0;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        struct tm local;
        localtime_r(&now, &local);
        local.tm_hour = local.tm_min = local.tm_sec = 0;
        local.tm_isdst = -1;
        const char *rest = strptime(text, forms[i], &local);
        if (rest && !*rest) {
            *wall_ms = MAX(mktime(&local), 1) * SECOND_MS;
            return 0;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "Invalid time specification \"%.80s\"; write 2026-03-01, 2026-03-01T09:30, "
                     "09:30 or now-2days",
                     text);
}

/* Without ids or a time, Slurm shows the jobs since midnight; or, for some states, those of now. */
static json_t *make_filter(struct report *report, bool has_ids)
{
    struct tool_call *call = report->call;
    const char *states = option_text(call->given, "state");
    const char *start = option_text(call->given, "starttime");
    const char *end = option_text(call->given, "endtime");
    int64_t since_ms = 0;
    if (!start && !has_ids)
        start = states && !end ? "now" : "today";
    if ((states && listing_parse_states(states, &report->states, call->err) < 0) ||
        (start && parse_moment(start, &since_ms, call->err) < 0) ||
        (end && parse_moment(end, &report->until_ms, call->err) < 0))
        return NULL;
    if (option_has(call->given, "allusers"))
        g_hash_table_remove(call->given, "user");
    else if (!option_text(call->given, "user") && !has_ids && geteuid() != 0)
        g_hash_table_insert(call->given, "me", g_strdup(""));
    json_t *filter = listing_filter(call, report->states);
    json_object_set_new(filter, "since_ms", json_integer(since_ms));
    return filter;
}

static void take_synonym(GHashTable *given, const char *synonym, const char *name)
{
    if (option_text(given, synonym))
        g_hash_table_insert(given, (void *)name, g_strdup(option_text(given, synonym)));
}

static const char *choose_format(GHashTable *given)
{
    return option_text(given, "format")      ? option_text(given, "format")
           : option_has(given, "brief")      ? BRIEF_FORMAT
           : option_has(given, "long")       ? LONG_FORMAT
           : environment_get("SACCT_FORMAT") ? environment_get("SACCT_FORMAT")
                                             : USUAL_FORMAT;
}

/* The one step that there is comes with its job. */
static int parse_ids(const char *list, GArray *names, struct error *err)
{
    g_autoptr(GString) bare = g_string_new(list);
    g_string_replace(bare, ".batch", "", 0);
    return listing_parse_ids(bare->str, names, err);
}

static int run(struct tool_call *call)
{
    GHashTable *given = call->given;
    if (option_has(given, "helpformat")) {
        for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
            puts(columns[i].title);
        return EXIT_DONE;
    }
    take_synonym(given, "accounts", "account");
    take_synonym(given, "fields", "format");
    take_synonym(given, "uid", "user");
    g_autoptr(GArray) chosen = g_array_new(FALSE, FALSE, sizeof(struct account_column));
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    const char *unit = option_text(given, "units");
    struct report report = {call, chosen, ANY_STATE | OUT_OF_MEMORY_BIT,
                            .unit = unit ? g_ascii_toupper(*unit) : 0};
    if (unit && !strchr("KMGT", report.unit))
        return error_set(call->err, ERROR_INVALID, "--units must be K, M, G or T");
    if (parse_format(choose_format(given), chosen, call->err) < 0 ||
        parse_ids(option_text(given, "jobs"), names, call->err) < 0)
        return -1;
    json_auto_t *filter = make_filter(&report, names->len > 0);
    if (!filter ||
        listing_visit(call, &(struct listing_query){filter, names, true}, print_job, &report) < 0)
        return -1;
    print_header(&report);
    return EXIT_DONE;
}

const struct slurm_tool sacct_tool = {"sacct", NULL, options, .run = run};

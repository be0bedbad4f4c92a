#include <stdio.h>

#include "base/each.h"
#include "base/environment.h"
#include "base/hostlist.h"
#include "cli/slurm_path/fields.h"
#include "cli/slurm_path/job_options.h"
#include "queue/request.h"

#define REMEMBERS_MS (5 * MINUTE_MS) /* an ended job, as Slurm's MinJobAge */
#define COMMANDS "show job, show hostnames, show hostlist, hold, release, requeue and update"

static const struct tool_option options[] = {
    {"help", 'h', .fate = FATE_MOOT},
    {"oneliner", 'o'},
    {"quiet", 'Q'},
    {"all", 'a', .fate = FATE_MOOT},
    {"details", 'd', .fate = FATE_MOOT},
    {"local", .fate = FATE_MOOT},
    {"clusters", 'M', FORM_VALUE, FATE_REFUSED, "it has no other cluster"},
    {"json", 0, FORM_OPTIONAL, FATE_REFUSED, "use `freshet jobs --json`"},
    {NULL},
};

/* A key that starts with a line break begins a line. With no `absent`, no value means no key. */
static const struct {
    const char *key;
    enum field field;
    const char *absent;
} layout[] = {
    {"\nPriority", FIELD_PRIORITY},
    {"Nice", FIELD_NICE},
    {"Account", FIELD_ACCOUNT, "(null)"},
    {"QOS", FIELD_QOS, "(null)"},
    {"\nJobState", FIELD_STATE},
    {"Reason", FIELD_REASON},
    {"Dependency", FIELD_DEPENDENCY, "(null)"},
    {"\nRequeue", FIELD_REQUEUE},
    {"Restarts", FIELD_RESTARTS},
    {"BatchFlag", FIELD_NOTHING, "1"},
    {"Reboot", FIELD_ZERO},
    {"ExitCode", FIELD_EXIT_CODE},
    {"\nRunTime", FIELD_ELAPSED},
    {"TimeLimit", FIELD_LONG_LIMIT},
    {"TimeMin", FIELD_NOTHING, "N/A"},
    {"\nSubmitTime", FIELD_SUBMITTED},
    {"EligibleTime", FIELD_SUBMITTED},
    {"\nStartTime", FIELD_STARTED, "Unknown"},
    {"EndTime", FIELD_DUE, "Unknown"},
    {"Deadline", FIELD_NOTHING, "N/A"},
    {"\nPartition", FIELD_PARTITION},
    {"\nNodeList", FIELD_NODES, ""},
    {"\nBatchHost", FIELD_NODES},
    {"\nNumNodes", FIELD_NODE_COUNT},
    {"NumCPUs", FIELD_CPUS},
    {"NumTasks", FIELD_TASKS},
    {"CPUs/Task", FIELD_CPUS_PER_TASK},
    {"\nTRES", FIELD_TRES},
    {"\nMinCPUsNode", FIELD_CPUS_PER_TASK},
    {"MinMemoryNode", FIELD_MEMORY},
    {"MinTmpDiskNode", FIELD_SCRATCH},
    {"\nCommand", FIELD_COMMAND, "(null)"},
    {"\nWorkDir", FIELD_DIRECTORY},
    {"\nComment", FIELD_COMMENT},
    {"\nStdErr", FIELD_ERROR},
    {"\nStdOut", FIELD_OUTPUT},
    {"\nTresPerNode", FIELD_GRES},
};

static void print_field(const char *before, const struct listed_job *job, enum field field,
                        const char *after)
{
    g_autofree char *text = field_text(job, field);
    printf("%s%s%s", before, text ? text : "(null)", after);
}

static void print_job(const struct listed_job *job, void *arg)
{
    const struct tool_call *call = arg;
    bool on_one_line = option_has(call->given, "oneliner");
    const char *line_break = on_one_line ? " " : "\n   ";
    print_field("JobId=", job, FIELD_NUMBER, " ");
    if (job->name.task != NO_TASK) {
        print_field("ArrayJobId=", job, FIELD_ARRAY_ID, " ");
        print_field("ArrayTaskId=", job, FIELD_ARRAY_TASK, " ");
    }
    print_field("JobName=", job, FIELD_NAME, line_break);
    print_field("UserId=", job, FIELD_USER, "(");
    print_field("", job, FIELD_UID, ") ");
    print_field("GroupId=", job, FIELD_GROUP, "(");
    print_field("", job, FIELD_GID, ")");
    for (size_t i = 0; i < G_N_ELEMENTS(layout); i++) {
        g_autofree char *text = field_text(job, layout[i].field);
        bool begins_line = *layout[i].key == '\n';
        if (text || layout[i].absent)
            printf("%s%s=%s", begins_line ? line_break : " ", layout[i].key + begins_line,
                   text ? text : layout[i].absent);
    }
    puts(on_one_line ? "" : "\n");
}

/* `list` may be NULL. */
static int show_jobs(struct tool_call *call, const char *list)
{
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    if (listing_parse_ids(list, names, call->err) < 0)
        return -1;
    json_auto_t *filter = json_pack(
        "{s:I}", "since_ms", (json_int_t)(names->len ? 0 : clock_now().wall_ms - REMEMBERS_MS));
    int count = listing_visit(call, &(struct listing_query){filter, names, true}, print_job, call);
    if (count == 0 && names->len > 0)
        return error_set(call->err, ERROR_NOT_FOUND, "Invalid job id specified");
    if (count == 0)
        puts("No jobs in the system");
    return count < 0 ? -1 : EXIT_DONE;
}

static int show_hosts(struct tool_call *call, const char *list, bool expanded)
{
    list = list ? list : environment_get("SLURM_JOB_NODELIST");
    if (!list)
        return error_set(call->err, ERROR_INVALID, "host list is empty");
    g_autoptr(GPtrArray) names = hostlist_expand(list, call->err);
    if (!names)
        return -1;
    if (!expanded) {
        g_autofree char *compressed = hostlist_compress(names);
        puts(compressed);
        return EXIT_DONE;
    }
    EACH (const char, name, names)
        command_print_line("%s", name);
    return EXIT_DONE;
}

/* Words may be cut short, to no fewer than `least` letters. */
static bool is_word(const char *typed, const char *word, size_t least)
{
    return typed && strlen(typed) >= least && g_ascii_strncasecmp(typed, word, strlen(typed)) == 0;
}

static int refuse(struct tool_call *call)
{
    g_autofree char *typed = g_strjoinv(" ", call->operands);
    return error_set(call->err, ERROR_INVALID,
                     "\"%.80s\" is not supported by Freshet's queue, whose scontrol has " COMMANDS,
                     typed);
}

/* WHAT [NAME], or WHAT=NAME */
static int show(struct tool_call *call, char **words)
{
    g_auto(GStrv) parts = g_strsplit(*words && **words ? *words : "=", "=", 2);
    const char *name = parts[1] ? parts[1] : words[1];
    if (is_word(*parts, "jobs", 1) || is_word(*parts, "jobid", 1))
        return show_jobs(call, name);
    if (is_word(*parts, "hostnames", 5) || is_word(*parts, "hostlist", 5))
        return show_hosts(call, name, is_word(*parts, "hostnames", 5));
    return refuse(call);
}

static const char *without_key(const char *word, const char *key)
{
    return g_ascii_strncasecmp(word, key, strlen(key)) == 0 ? word + strlen(key) : NULL;
}

static void note_no_requeue(const struct listed_job *job, void *found)
{
    *(bool *)found |= protocol_get_integer(json_object_get(job->item, "sbatch"), "no_requeue") != 0;
}

static int check_requeueable(struct tool_call *call, const char *list)
{
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    json_auto_t *briefly = json_pack("{s:i}", "fold_above", 1);
    bool found = false;
    if (listing_parse_ids(list, names, call->err) < 0 ||
        listing_visit(call, &(struct listing_query){briefly, names}, note_no_requeue, &found) < 0)
        return -1;
    return found ? error_set(call->err, ERROR_INVALID, "the job was submitted with --no-requeue")
                 : 0;
}

static int control(struct tool_call *call, const char *verb, bool hold, char **words)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (; *words; words++) {
        const char *id = without_key(*words, "JobId=");
        g_string_append_printf(list, "%s,", id ? id : *words);
    }
    g_auto(GStrv) ids = listing_split_ids(list->str);
    if (!*ids)
        return error_set(call->err, ERROR_INVALID, "name a job, as in `scontrol %s 7`", verb);
    if (tool_open(call) < 0 ||
        (g_str_equal(verb, "requeue") && check_requeueable(call, list->str) < 0))
        return -1;
    json_auto_t *request = json_pack("{s:s, s:b}", "request", verb, "hold", hold);
    return listing_control(call, request, ids, false);
}

static int add_change(struct tool_call *call, json_t *request, const char *word)
{
    const char *limit = without_key(word, "TimeLimit="), *nice = without_key(word, "Nice=");
    gint64 number;
    if (limit && (g_ascii_isalnum(*limit) || g_str_equal(limit, "-1")))
        return job_time_parse(limit, &number, call->err) < 0
                   ? error_wrap(call->err, "TimeLimit")
                   : json_object_set_new(request, "time_ms", json_integer(number));
    if (nice && g_ascii_string_to_signed(nice, 10, -INT_MAX, INT_MAX, &number, NULL))
        return json_object_set_new(request, "priority",
                                   json_integer(CLAMP(-number, -MAX_PRIORITY, MAX_PRIORITY)));
    return error_set(call->err, ERROR_INVALID,
                     "\"%.80s\" is not supported by Freshet's queue, which updates a JobId's "
                     "TimeLimit=TIME and Nice=NUMBER",
                     word);
}

static int update(struct tool_call *call, char **words)
{
    json_auto_t *request = json_pack("{s:s}", "request", "update");
    const char *list = NULL;
    for (; *words; words++) {
        const char *id = without_key(*words, "JobId=");
        id = id ? id : without_key(*words, "Job=");
        list = id ? id : list;
        if (!id && add_change(call, request, *words) < 0)
            return -1;
    }
    g_auto(GStrv) ids = listing_split_ids(list);
    if (!*ids || json_object_size(request) == 1)
        return error_set(call->err, ERROR_INVALID,
                         "name a job and a change, as in `scontrol update JobId=7 TimeLimit=90`");
    return tool_open(call) < 0 ? -1 : listing_control(call, request, ids, false);
}

static int run(struct tool_call *call)
{
    const char *verb = *call->operands;
    char **rest = call->operands + (verb != NULL);
    if (tool_open(call) < 0)
        return -1;
    if (is_word(verb, "show", 3))
        return show(call, rest);
    if (is_word(verb, "hold", 4) || is_word(verb, "uhold", 5))
        return control(call, "hold", false, rest);
    if (is_word(verb, "release", 3))
        return control(call, "release", false, rest);
    if (is_word(verb, "requeuehold", 3))
        return control(call, "requeue", !is_word(verb, "requeue", 3), rest);
    return is_word(verb, "update", 1) ? update(call, rest) : refuse(call);
}

const struct slurm_tool scontrol_tool = {"scontrol", "COMMAND, one of: " COMMANDS, options,
                                         .run = run};

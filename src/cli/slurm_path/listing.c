#include "cli/slurm_path/listing.h"

#include <pwd.h>
#include <unistd.h>

#include "cli/slurm_path/fields.h"
#include "contract/slurm_face.h"
#include "queue/array.h"

#define NAMES_PER_REQUEST 4096
#define MAX_NAMED_JOBS (4 * MAX_ARRAY_TASKS)

int listing_parse_id(const char *text, struct job_name *name, struct error *err)
{
    g_autofree char *own = g_strconcat("f", text, NULL);
    guint64 number = 0;
    if (g_ascii_string_to_unsigned(text, 10, 1, INT64_MAX, &number, NULL))
        *name = slurm_face_name((int64_t)number);
    else if (job_name_parse(*text == 'f' ? text : own, name, NULL) < 0)
        *name = (struct job_name){0};
    if (job_name_is_valid(job_label(*name).text) && name->id > 0)
        return 0;
    return error_set(err, ERROR_INVALID, "Invalid job id %.80s%s", text,
                     strchr(text, '.') ? ": the queue does not know steps" : "");
}

char **listing_split_ids(const char *list)
{
    g_autoptr(GStrvBuilder) ids = g_strv_builder_new();
    for (const char *at = list ? list : ""; *at; at += *at != '\0') {
        size_t length = strcspn(at, ", [");
        if (at[length] == '[')
            length += strcspn(at + length, "]");
        length += strcspn(at + length, ", ");
        g_autofree char *id = g_strndup(at, length);
        if (length)
            g_strv_builder_add(ids, id);
        at += length;
    }
    return g_strv_builder_end(ids);
}

/* Sets `*tasks` to what is in the brackets of 7_[1-4%2], less any %N, or to NULL. */
static int parse_id_or_range(const char *id, struct job_name *name, char **tasks, struct error *err)
{
    const char *open = strstr(id, "_[");
    bool has_range = open && g_str_has_suffix(id, "]");
    g_autofree char *head = has_range ? g_strndup(id, open - id) : g_strdup(id);
    *tasks = has_range ? g_strndup(open + 2, strcspn(open + 2, "%]")) : NULL;
    return listing_parse_id(head, name, err);
}

static int append_id(const char *id, GArray *names, struct error *err)
{
    struct job_name name;
    g_autofree char *range = NULL;
    if (parse_id_or_range(id, &name, &range, err) < 0)
        return -1;
    if (!range) {
        g_array_append_val(names, name);
        return 0;
    }
    g_autoptr(GArray) tasks = array_parse(range, &(int){0}, err);
    if (!tasks)
        return error_wrap(err, "Invalid job id %.80s", id);
    if (names->len + tasks->len > MAX_NAMED_JOBS)
        return error_set(err, ERROR_INVALID, "more than %d jobs are named", MAX_NAMED_JOBS);
    for (guint i = 0; i < tasks->len; i++)
        g_array_append_vals(names, &(struct job_name){name.id, g_array_index(tasks, int, i)}, 1);
    return 0;
}

int listing_parse_ids(const char *list, GArray *names, struct error *err)
{
    g_auto(GStrv) ids = listing_split_ids(list);
    for (char **id = ids; *id; id++) {
        if (append_id(*id, names, err) < 0)
            return -1;
    }
    return 0;
}

int listing_parse_states(const char *list, unsigned *states, struct error *err)
{
    /* No job here is ever in one of these. */
    static const char others[] = ",BF,BOOT_FAIL,CF,CONFIGURING,CG,COMPLETING,DL,DEADLINE,NF,"
                                 "NODE_FAIL,PR,PREEMPTED,RD,RESV_DEL_HOLD,RF,REQUEUE_FED,RH,"
                                 "REQUEUE_HOLD,RQ,REQUEUED,RS,RESIZING,RV,REVOKED,SI,SIGNALING,SE,"
                                 "SPECIAL_EXIT,SO,STAGE_OUT,ST,STOPPED,S,SUSPENDED,";
    g_autofree char *upper = g_ascii_strup(list, -1);
    g_auto(GStrv) words = g_strsplit(upper, ",", -1);
    *states = 0;
    for (char **word = words; *word; word++) {
        g_autofree char *marked = g_strdup_printf(",%s,", *word);
        unsigned bit =
            g_str_equal(*word, "ALL") ? ANY_STATE | OUT_OF_MEMORY_BIT : fields_state_bit(*word);
        if (!bit && **word && !strstr(others, marked))
            return error_set(err, ERROR_INVALID, "Invalid job state specified: %.80s", *word);
        *states |= bit;
    }
    return 0;
}

static json_t *split_texts(const char *list, bool of_users)
{
    g_auto(GStrv) words = g_strsplit(list, ",", -1);
    json_t *texts = json_array();
    for (char **word = words; *word; word++) {
        guint64 uid;
        bool is_uid = of_users && g_ascii_string_to_unsigned(*word, 10, 0, UINT32_MAX, &uid, NULL);
        const struct passwd *user = is_uid ? getpwuid((uid_t)uid) : NULL;
        json_array_append_new(texts, protocol_text(user ? user->pw_name : *word));
    }
    return texts;
}

json_t *listing_filter(struct tool_call *call, unsigned states)
{
    json_t *names = json_array();
    states |= states & OUT_OF_MEMORY_BIT ? 1U << JOB_STATE_FAILED : 0;
    for (enum job_state state = 0; state <= JOB_STATE_CANCELLED; state++) {
        if (states & 1U << state)
            json_array_append_new(names, json_string(job_state_name(state)));
    }
    json_t *filter = json_pack("{s:o}", "states", names);
    g_autofree char *own = g_strdup_printf("%u", geteuid());
    const char *users = option_has(call->given, "me") ? own : option_text(call->given, "user");
    if (users)
        json_object_set_new(filter, "users", split_texts(users, true));
    if (option_text(call->given, "name"))
        json_object_set_new(filter, "names", split_texts(option_text(call->given, "name"), false));
    return filter;
}

bool listing_admits(const struct tool_call *call, const struct listed_job *job)
{
    static const struct {
        const char *option;
        enum field field;
    } labels[] = {{"partition", FIELD_PARTITION},
                  {"account", FIELD_ACCOUNT},
                  {"qos", FIELD_QOS},
                  {"wckey", FIELD_WCKEY},
                  {"nodelist", FIELD_NODES}};
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        if (!option_text(call->given, labels[i].option))
            continue;
        g_autofree char *value = field_text(job, labels[i].field);
        /* Whatever partition a job named, it is in the only one. */
        if (!option_admits(call->given, labels[i].option, value) &&
            !(labels[i].field == FIELD_PARTITION &&
              option_admits(call->given, "partition", FACE_PARTITION)))
            return false;
    }
    return true;
}

/* The tasks of one array that are held, or those that wait and are not. */
struct fold {
    json_t *item; /* the first */
    struct job_name name;
    GString *tasks;
    int first, last; /* of the run of tasks that is not in `tasks` yet */
};

struct walk {
    struct tool_call *call;
    const struct listing_query *query;
    listing_visit_fn visit;
    void *arg;
    GArray *names; /* sorted */
    GArray *folds; /* of the array that is being sent */
    bool picks_tasks;
    int visits;
};

static int compare_names(const void *a, const void *b)
{
    const struct job_name *first = a, *second = b;
    if (first->id != second->id)
        return first->id > second->id ? 1 : -1;
    return (first->task > second->task) - (first->task < second->task);
}

static void close_run(struct fold *fold)
{
    g_string_append_printf(fold->tasks, "%s%d", fold->tasks->len ? "," : "", fold->first);
    if (fold->last > fold->first)
        g_string_append_printf(fold->tasks, "-%d", fold->last);
}

static void flush_folds(struct walk *walk)
{
    for (guint i = 0; i < walk->folds->len; i++) {
        struct fold *fold = &g_array_index(walk->folds, struct fold, i);
        int throttle = (int)protocol_get_integer(json_object_get(fold->item, "sbatch"), "throttle");
        close_run(fold);
        if (throttle)
            g_string_append_printf(fold->tasks, "%%%d", throttle);
        const char *tasks = fold->last > fold->name.task ? fold->tasks->str : NULL;
        walk->visit(&(struct listed_job){fold->item, fold->name, JOB_STATE_PENDING, tasks},
                    walk->arg);
        walk->visits++;
        json_decref(fold->item);
        g_string_free(fold->tasks, TRUE);
    }
    g_array_set_size(walk->folds, 0);
}

static void add_to_fold(struct walk *walk, json_t *item, const struct listed_job *job)
{
    int task = job->name.task;
    for (guint i = 0; i < walk->folds->len; i++) {
        struct fold *fold = &g_array_index(walk->folds, struct fold, i);
        if (json_equal(json_object_get(fold->item, "held"), json_object_get(item, "held"))) {
            if (task != fold->last + 1) {
                close_run(fold);
                fold->first = task;
            }
            fold->last = task;
            return;
        }
    }
    struct fold fold = {json_incref(item), job->name, g_string_new(NULL), task, task};
    g_array_append_val(walk->folds, fold);
}

static bool was_named(const struct walk *walk, struct job_name name)
{
    return walk->names->len == 0 ||
           g_array_binary_search(walk->names, &name, compare_names, NULL) ||
           g_array_binary_search(walk->names, &(struct job_name){name.id, NO_TASK}, compare_names,
                                 NULL);
}

static void take_job(struct walk *walk, json_t *item, const struct listed_job *job)
{
    if (!was_named(walk, job->name))
        return;
    if (walk->folds->len > 0 && g_array_index(walk->folds, struct fold, 0).name.id != job->name.id)
        flush_folds(walk);
    if (walk->query->folds && job->state == JOB_STATE_PENDING && job->name.task != NO_TASK) {
        add_to_fold(walk, item, job);
        return;
    }
    walk->visit(job, walk->arg);
    walk->visits++;
}

static void on_item(json_t *item, void *walk)
{
    struct listed_job job = {item};
    if (job_name_parse(protocol_get_text(item, "id"), &job.name, NULL) < 0)
        return;
    while (job.state < JOB_STATE_CANCELLED &&
           g_strcmp0(job_state_name(job.state), protocol_get_text(item, "state")) != 0)
        job.state++;
    take_job(walk, item, &job);
    const json_t *alike = json_object_get(item, "alike");
    for (size_t i = 0; i < json_array_size(alike); i++) {
        job.name.task = (int)json_integer_value(json_array_get(alike, i));
        take_job(walk, item, &job);
    }
}

static int ask(struct walk *walk, const struct job_name *names, guint count)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < count; i++)
        g_string_append_printf(list, "%s%s", i ? "," : "", job_label(names[i]).text);
    json_auto_t *request = json_pack("{s:s, s:s}", "request", "jobs", "jobs", list->str);
    json_object_update(request, walk->query->filter);
    /* Where only some tasks were named, the one that is described might not be among them. */
    json_object_set_new(request, "lists_alike",
                        json_boolean(walk->query->folds && !walk->picks_tasks));
    json_auto_t *answer =
        tool_ask(walk->call, &(struct question){request, .on_item = on_item, .arg = walk});
    flush_folds(walk);
    return answer ? 0 : -1;
}

/* The daemon refuses a whole request for one unknown job. */
static int ask_for_known(struct walk *walk, const struct job_name *names, guint count)
{
    for (guint done = 0, size = NAMES_PER_REQUEST; done < count;) {
        size = MIN(size, count - done);
        bool failed = ask(walk, names + done, size) < 0;
        if (failed && walk->call->err->kind != ERROR_NOT_FOUND)
            return -1;
        walk->call->err->kind = 0;
        done += !failed || size == 1 ? size : 0;
        size = failed ? MAX(size / 2, 1) : MIN(size * 2, NAMES_PER_REQUEST);
    }
    return 0;
}

int listing_visit(struct tool_call *call, const struct listing_query *query, listing_visit_fn visit,
                  void *arg)
{
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    g_autoptr(GArray) asked = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    g_autoptr(GArray) folds = g_array_new(FALSE, FALSE, sizeof(struct fold));
    if (query->names)
        g_array_append_vals(names, query->names->data, query->names->len);
    g_array_sort(names, compare_names);
    /* Several tasks of one array are picked from all of it. */
    for (guint i = 0; i < names->len; i++) {
        struct job_name name = g_array_index(names, struct job_name, i);
        if (i > 0 && g_array_index(names, struct job_name, i - 1).id == name.id)
            g_array_index(asked, struct job_name, asked->len - 1).task = NO_TASK;
        else
            g_array_append_val(asked, name);
    }
    struct walk walk = {call, query, visit, arg, names, folds, asked->len < names->len};
    if (tool_open(call) < 0)
        return -1;
    int result =
        asked->len ? ask_for_known(&walk, (void *)asked->data, asked->len) : ask(&walk, NULL, 0);
    return result < 0 ? -1 : walk.visits;
}

static int send_control(struct tool_call *call, json_t *request, const char *id)
{
    struct job_name name;
    g_autofree char *tasks = NULL;
    if (id && parse_id_or_range(id, &name, &tasks, call->err) < 0)
        return -1;
    if (id)
        json_object_set_new(request, "jobs",
                            tasks ? json_sprintf("%s_[%s]", job_label(name).text, tasks)
                                  : json_string(job_label(name).text));
    json_auto_t *answer = tool_ask(call, &(struct question){request});
    if (protocol_get_text(answer, "refusal"))
        return error_set(call->err, ERROR_INVALID, "%s", protocol_get_text(answer, "refusal"));
    return answer ? 0 : -1;
}

int listing_control(struct tool_call *call, json_t *request, char **ids, bool may_be_unknown)
{
    if (!ids)
        return send_control(call, request, NULL);
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    for (char **id = ids; *id; id++, g_array_set_size(names, 0)) {
        if (append_id(*id, names, call->err) < 0)
            return -1;
    }
    int status = EXIT_DONE;
    for (char **id = ids; *id; id++) {
        if (send_control(call, request, *id) == 0)
            continue;
        if (call->err->kind == ERROR_UNAVAILABLE)
            return -1;
        if (may_be_unknown && call->err->kind == ERROR_NOT_FOUND)
            call->err->kind = 0;
        status = call->err->kind ? EXIT_FAILED : status;
        tool_print_error(call);
    }
    return status;
}

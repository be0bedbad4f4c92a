#include "cli/slurm_path/job_request.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/hostlist.h"
#include "base/signals.h"
#include "base/units.h"
#include "base/words.h"
#include "cli/slurm_path/export.h"
#include "cli/slurm_path/job_options.h"
#include "cli/slurm_path/listing.h"
#include "contract/slurm_face.h"
#include "queue/array.h"
#include "queue/request.h"

#define USUAL_NICE 100
#define MAX_LABEL_BYTES 1024 /* Slurm's limit for a comment */
#define MAX_SHOWN_DEPENDENCY_BYTES 256

struct draft {
    struct tool_call *call;
    GHashTable *given;
    const char *name;
    struct job_shape shape;
    json_t *request, *wishes, *conduct;
    json_t *extras; /* becomes the submission's `sbatch`, which every user can see */
    json_t *nodes;  /* NULL until they are needed */
    char **environment;
};

static void put_number(json_t *object, const char *key, int64_t number)
{
    if (number)
        json_object_set_new(object, key, json_integer(number));
}

static void put_words(json_t *object, const char *key, const char *const *words)
{
    g_autofree char *packed = words_pack(words);
    json_object_set_new(object, key, json_string_nocheck(packed));
}

static const json_t *first_node(struct draft *draft)
{
    if (!draft->nodes)
        draft->nodes = tool_nodes(draft->call);
    return json_array_get(draft->nodes, 0);
}

static int check_hosts(struct tool_call *call, const char *option, bool wanted, const json_t *nodes)
{
    const char *list = option_text(call->given, option);
    if (!list)
        return 0;
    g_autoptr(GPtrArray) names = hostlist_expand(list, call->err);
    if (!names)
        return error_wrap(call->err, "--%s", option);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *node = protocol_get_text(json_array_get(nodes, i), "name");
        bool named = g_ptr_array_find_with_equal_func(names, node, g_str_equal, NULL);
        if (named != wanted || (wanted && names->len > 1))
            return error_set(call->err, ERROR_INVALID, "--%s=%.80s: the job would run on %s alone",
                             option, list, node);
    }
    return 0;
}

int job_request_check_hosts(struct tool_call *call, const json_t *nodes)
{
    return check_hosts(call, "nodelist", true, nodes) < 0
               ? -1
               : check_hosts(call, "exclude", false, nodes);
}

static int add_node(struct draft *draft)
{
    GHashTable *given = draft->given;
    bool exclusive = option_has(given, "exclusive");
    if (!exclusive && !option_text(given, "nodelist") && !option_text(given, "exclude"))
        return 0;
    const json_t *node = first_node(draft);
    if (!node || job_request_check_hosts(draft->call, draft->nodes) < 0)
        return -1;
    if (!exclusive)
        return 0;
    /* Slurm gives such a job all that the node has, whatever it asked for. */
    json_object_set_new(draft->wishes, "exclusive", json_true());
    draft->shape.cpus = MAX(draft->shape.cpus, (int)protocol_get_integer(node, "cpus"));
    if (!*draft->shape.gpu_type)
        draft->shape.gpus = MAX(draft->shape.gpus, (int)protocol_get_integer(node, "gpus"));
    return 0;
}

static void add_shape(struct draft *draft)
{
    const struct job_shape *shape = &draft->shape;
    put_number(draft->wishes, "nodes", 1);
    put_number(draft->wishes, "cpus", shape->cpus);
    put_number(draft->wishes, "gpus", MAX(shape->gpus, 0));
    put_number(draft->wishes, "time_ms", shape->time_ms);
    if (*shape->gpu_type && shape->gpus > 0)
        json_object_set_new(draft->wishes, "gpu_type", protocol_text(shape->gpu_type));
    put_number(draft->conduct, "tasks", shape->tasks);
    put_number(draft->conduct, "cpus_per_task", shape->cpus_per_task);
    if (shape->tasks) {
        environment_put_number(&draft->environment, "SLURM_NTASKS", shape->tasks);
        environment_put_number(&draft->environment, "SLURM_NPROCS", shape->tasks);
    }
    static const char *const echoed[][2] = {
        {"cpus-per-task", "SLURM_CPUS_PER_TASK"},
        {"cpus-per-gpu", "SLURM_CPUS_PER_GPU"},
        {"ntasks-per-node", "SLURM_NTASKS_PER_NODE"},
        {"ntasks-per-gpu", "SLURM_NTASKS_PER_GPU"},
        {"gpus-per-node", "SLURM_GPUS_PER_NODE"},
        {"gpus", "SLURM_GPUS"},
        {"gpus-per-task", "SLURM_GPUS_PER_TASK"},
        {"dependency", "SLURM_JOB_DEPENDENCY"},
        {"account", "SLURM_JOB_ACCOUNT"},
        {"qos", "SLURM_JOB_QOS"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(echoed); i++)
        environment_put(&draft->environment, echoed[i][1], option_text(draft->given, echoed[i][0]));
    if (option_has(draft->given, "overcommit"))
        environment_put(&draft->environment, "SLURM_OVERCOMMIT", "1");
}

/* `variable` may be NULL. --mem=0 asks for all of the node's memory. */
static int add_size(struct draft *draft, const char *option, const char *key, int times,
                    const char *variable)
{
    const char *text = g_hash_table_lookup(draft->given, option);
    int64_t size_mib, total_mib;
    if (!text)
        return 0;
    if (units_parse_size(text, &size_mib, draft->call->err) < 0)
        return error_wrap(draft->call->err, "--%s", option);
    if (__builtin_mul_overflow(size_mib, times, &total_mib))
        return error_set(draft->call->err, ERROR_INVALID, "--%s is out of range", option);
    if (size_mib == 0 && g_str_equal(option, "mem")) {
        if (!first_node(draft))
            return -1;
        total_mib = protocol_get_integer(first_node(draft), "memory_mib");
    }
    put_number(draft->wishes, key, total_mib);
    if (variable && size_mib)
        environment_put_number(&draft->environment, variable, size_mib);
    return 0;
}

static int add_sizes(struct draft *draft)
{
    if (add_size(draft, "mem", "memory_mib", 1, "SLURM_MEM_PER_NODE") < 0 ||
        add_size(draft, "mem-per-cpu", "memory_per_cpu_mib", 1, "SLURM_MEM_PER_CPU") < 0 ||
        add_size(draft, "mem-per-gpu", "memory_mib", MAX(draft->shape.gpus, 0),
                 "SLURM_MEM_PER_GPU") < 0)
        return -1;
    return add_size(draft, "tmp", "scratch_mib", 1, NULL);
}

static int add_array(struct draft *draft)
{
    const char *text = option_text(draft->given, "array");
    if (!text)
        return 0;
    /* Slurm takes the list in brackets too. */
    g_autofree char *bare = g_strdup(text + (*text == '['));
    char *bracket = *text == '[' ? strchr(bare, ']') : NULL;
    if (bracket)
        memmove(bracket, bracket + 1, strlen(bracket));
    int throttle = 0;
    g_autoptr(GArray) tasks = array_parse(bare, &throttle, draft->call->err);
    if (!tasks)
        return error_wrap(draft->call->err, "--array");
    const int *task = (const int *)(void *)tasks->data;
    int step = tasks->len > 1 ? task[1] - task[0] : 1;
    for (guint i = 2; i < tasks->len; i++)
        step = task[i] - task[i - 1] == step ? step : 1;
    json_object_set_new(draft->request, "array", json_string(bare));
    put_number(draft->extras, "throttle", throttle);
    environment_put_number(&draft->environment, "SLURM_ARRAY_TASK_MIN", task[0]);
    environment_put_number(&draft->environment, "SLURM_ARRAY_TASK_MAX", task[tasks->len - 1]);
    environment_put_number(&draft->environment, "SLURM_ARRAY_TASK_STEP", step);
    return 0;
}

/* [R|B|RB:]SIGNAL[@SECONDS] */
static int add_signal(struct draft *draft)
{
    const char *text = option_text(draft->given, "signal");
    if (!text)
        return 0;
    size_t flags = text[strspn(text, "RBrb")] == ':' ? strspn(text, "RBrb") + 1 : 0;
    g_auto(GStrv) parts = g_strsplit(text + flags, "@", 2);
    guint64 before_s = 60;
    int number = signal_parse(*parts ? *parts : "", draft->call->err);
    if (number < 0)
        return error_wrap(draft->call->err, "--signal");
    if (parts[1] && !g_ascii_string_to_unsigned(parts[1], 10, 0, MAX_WARNING_S, &before_s, NULL))
        return error_set(draft->call->err, ERROR_INVALID,
                         "--signal: the seconds must be from 0 to %d", MAX_WARNING_S);
    put_number(draft->conduct, "signal", number);
    put_number(draft->conduct, "signal_before_s", (int64_t)before_s);
    return json_object_set_new(draft->conduct, "signal_leader_only",
                               json_boolean(strcspn(text, "Bb") < flags));
}

static int add_conduct(struct draft *draft)
{
    GHashTable *given = draft->given;
    int nice = option_has(given, "nice") ? USUAL_NICE : 0;
    if (option_text(given, "nice") &&
        option_count(given, "nice", -MAX_REQUESTED_COUNT, &nice, draft->call->err) < 0)
        return -1;
    put_number(draft->conduct, "priority", CLAMP(-nice, -MAX_PRIORITY, MAX_PRIORITY));
    json_object_set_new(draft->conduct, "hold", json_boolean(option_has(given, "hold")));
    put_number(draft->extras, "no_requeue", option_has(given, "no-requeue"));
    const char *mode = option_text(given, "open-mode");
    if (mode && !strchr("aAtT", *mode))
        return error_set(draft->call->err, ERROR_INVALID,
                         "--open-mode: \"%.80s\" is neither append nor truncate", mode);
    if (mode && g_ascii_tolower(*mode) == 'a') {
        json_object_set_new(draft->conduct, "append", json_true());
        environment_put(&draft->environment, "SLURM_OPEN_MODE", "a");
    }
    return add_signal(draft);
}

static void add_need(struct draft *draft, const char *key, const char *name)
{
    g_autofree char *all = g_strjoin(",", name, protocol_get_text(draft->request, key), NULL);
    json_object_set_new(draft->request, key, json_string(all));
}

static void add_namesake(const struct listed_job *job, void *arg)
{
    add_need(arg, "after_any", job_label((struct job_name){job->name.id, NO_TASK}).text);
}

static int add_singleton(struct draft *draft)
{
    json_auto_t *filter = json_pack("{s:[s, s], s:[o], s:[o], s:i}", "states", "pending", "running",
                                    "names", protocol_text(draft->name), "users",
                                    protocol_text(g_get_user_name()), "fold_above", 1);
    return listing_visit(draft->call, &(struct listing_query){filter}, add_namesake, draft);
}

/* KIND:JOB[:JOB...], `singleton`, or JOB alone for afterany. */
static int add_dependency(struct draft *draft, const char *text)
{
    if (g_ascii_strcasecmp(text, "singleton") == 0)
        return add_singleton(draft);
    g_auto(GStrv) parts = g_strsplit(text, ":", -1);
    bool bare = g_ascii_isdigit(*text);
    const char *key = bare || g_ascii_strcasecmp(*parts, "afterany") == 0 ? "after_any"
                      : g_ascii_strcasecmp(*parts, "afterok") == 0        ? "after"
                      : g_ascii_strcasecmp(*parts, "afternotok") == 0     ? "after_not_ok"
                                                                          : NULL;
    if (!key || strpbrk(text, "?+"))
        return error_set(draft->call->err, ERROR_INVALID,
                         "\"%.80s\" is not supported by Freshet's queue, which knows afterok, "
                         "afterany, afternotok and singleton, joined by commas",
                         text);
    if (!bare && !parts[1])
        return error_set(draft->call->err, ERROR_INVALID, "%s names no job", *parts);
    for (char **id = parts + !bare; *id; id++) {
        struct job_name name;
        if (listing_parse_id(*id, &name, draft->call->err) < 0)
            return -1;
        add_need(draft, key, job_label(name).text);
    }
    return 0;
}

static int add_dependencies(struct draft *draft)
{
    const char *text = option_text(draft->given, "dependency");
    g_auto(GStrv) parts = g_strsplit(text ? text : "", ",", -1);
    for (char **part = parts; *part; part++) {
        if (**part && add_dependency(draft, *part) < 0)
            return error_wrap(draft->call->err, "--dependency");
    }
    g_autofree char *shown = text ? g_strndup(text, MAX_SHOWN_DEPENDENCY_BYTES) : NULL;
    return shown ? json_object_set_new(draft->extras, "dependency", protocol_text(shown)) : 0;
}

static int add_labels(struct draft *draft)
{
    static const char *const labels[] = {"partition", "account", "qos", "comment", "wckey"};
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++) {
        const char *text = option_text(draft->given, labels[i]);
        if (text && strlen(text) > MAX_LABEL_BYTES)
            return error_set(draft->call->err, ERROR_INVALID, "--%s is longer than %d bytes",
                             labels[i], MAX_LABEL_BYTES);
        if (text)
            json_object_set_new(draft->extras, labels[i], protocol_text(text));
    }
    const char *partition = option_text(draft->given, "partition");
    if (partition && !g_str_equal(partition, FACE_PARTITION))
        tool_note(draft->call, "--partition is ignored: the queue has only one");
    environment_put(&draft->environment, "SLURM_JOB_PARTITION",
                    partition ? partition : FACE_PARTITION);
    g_autofree char *packed = json_dumps(draft->extras, JSON_COMPACT);
    return json_object_set_new(draft->conduct, "sbatch", json_string(packed));
}

static const char *file_option(const struct draft *draft, const char *name, const char *usual)
{
    const char *text = option_text(draft->given, name);
    return !text ? usual : g_ascii_strcasecmp(text, "none") == 0 ? "/dev/null" : text;
}

static int add_surroundings(struct draft *draft)
{
    const char *given = option_text(draft->given, "chdir");
    g_autofree char *here = realpath(".", NULL);
    g_autofree char *directory = here ? realpath(given ? given : ".", NULL) : NULL;
    if (!directory)
        return error_set(draft->call->err, ERROR_NOT_FOUND, "%s: %s",
                         here && given ? given : "the current folder", g_strerror(errno));
    bool is_array = option_text(draft->given, "array");
    put_words(
        draft->request, "texts",
        (const char *[]){
            directory, file_option(draft, "output", is_array ? "slurm-%A_%a.out" : "slurm-%j.out"),
            draft->name, file_option(draft, "error", ""), file_option(draft, "input", ""), NULL});
    environment_put(&draft->environment, "SLURM_SUBMIT_DIR", here);
    environment_put(&draft->environment, "SLURM_SUBMIT_HOST", g_get_host_name());
    environment_put_number(&draft->environment, "SLURM_JOB_GID", getegid());
    put_words(draft->request, "environment", (const char *const *)draft->environment);
    mode_t mask = umask(0);
    umask(mask);
    return json_object_set_new(draft->request, "umask", json_integer(mask));
}

static void start_environment(struct draft *draft)
{
    const char *list = option_text(draft->given, "export");
    bool nil = list && g_ascii_strcasecmp(list, "NIL") == 0;
    bool from_login = option_has(draft->given, "get-user-env") || (!export_is_all(list) && !nil);
    draft->environment =
        export_apply(draft->call, slurm_face_forget(g_get_environ()), list, from_login);
    environment_put(&draft->environment, "SLURM_EXPORT_ENV", list);
    if (draft->call->tool == &sbatch_tool)
        environment_put(&draft->environment, "ENVIRONMENT", "BATCH");
    if (!g_environ_getenv(draft->environment, "TMPDIR"))
        environment_put(&draft->environment, "TMPDIR", "/tmp");
}

static int fill(struct draft *draft)
{
    if (job_shape_read(draft->given, 0, &draft->shape, draft->call->err) < 0 || add_node(draft) < 0)
        return -1;
    start_environment(draft);
    add_shape(draft);
    if (add_sizes(draft) < 0 || add_array(draft) < 0 || add_conduct(draft) < 0 ||
        add_dependencies(draft) < 0 || add_labels(draft) < 0)
        return -1;
    return add_surroundings(draft);
}

json_t *job_request_make(struct tool_call *call, const char *usual_name, char **arguments)
{
    json_auto_t *request = json_pack("{s:s, s:{}, s:{}}", "request", "submit", "wishes", "conduct");
    json_auto_t *extras = json_object();
    const char *name = option_text(call->given, "job-name");
    struct draft draft = {call,
                          call->given,
                          name ? name : usual_name,
                          .request = request,
                          .wishes = json_object_get(request, "wishes"),
                          .conduct = json_object_get(request, "conduct"),
                          .extras = extras};
    put_words(request, "arguments", (const char *const *)arguments);
    int result = fill(&draft);
    json_decref(draft.nodes);
    g_strfreev(draft.environment);
    return result < 0 ? NULL : json_incref(request);
}

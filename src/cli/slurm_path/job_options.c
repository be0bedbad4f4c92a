#include "cli/slurm_path/job_options.h"

#include "base/clock.h"
#include "base/units.h"
#include "queue/request.h"

#define NO_MAIL "the queue sends no mail; see `notify` in Freshet's configuration"
#define ONE_NODE "the job has one node"
#define OWN_PLACEMENT "the queue picks the cores"

const struct tool_option job_options[] = {
    {"array", 'a', FORM_VALUE, .variable = "ARRAY_INX"},
    {"begin", 'b', FORM_VALUE, FATE_REFUSED, "submit with --hold, and release the job then"},
    {"chdir", 'D', FORM_VALUE},
    {"comment", 0, FORM_VALUE},
    {"cpus-per-gpu", 0, FORM_VALUE, .variable = "CPUS_PER_GPU"},
    {"cpus-per-task", 'c', FORM_VALUE},
    {"dependency", 'd', FORM_VALUE},
    {"error", 'e', FORM_VALUE, .variable = "ERROR"},
    {"exclude", 'x', FORM_VALUE},
    {"exclusive", 0, FORM_OPTIONAL, .variable = "EXCLUSIVE"},
    {"export", 0, FORM_VALUE, .variable = "EXPORT"},
    {"gpus", 'G', FORM_VALUE, .variable = "GPUS"},
    {"gpus-per-node", 0, FORM_VALUE, .variable = "GPUS_PER_NODE"},
    {"gpus-per-task", 0, FORM_VALUE, .variable = "GPUS_PER_TASK"},
    {"gres", 0, FORM_VALUE, .variable = "GRES"},
    {"hold", 'H'},
    {"input", 'i', FORM_VALUE, .variable = "INPUT"},
    {"job-name", 'J', FORM_VALUE, .variable = "JOB_NAME"},
    {"mem", 0, FORM_VALUE, .variable = "MEM_PER_NODE"},
    {"mem-per-cpu", 0, FORM_VALUE, .variable = "MEM_PER_CPU"},
    {"mem-per-gpu", 0, FORM_VALUE, .variable = "MEM_PER_GPU"},
    {"mincpus", 0, FORM_VALUE},
    {"nice", 0, FORM_OPTIONAL},
    {"nodelist", 'w', FORM_VALUE},
    {"nodes", 'N', FORM_VALUE},
    {"ntasks", 'n', FORM_VALUE},
    {"ntasks-per-gpu", 0, FORM_VALUE},
    {"ntasks-per-node", 0, FORM_VALUE},
    {"tasks-per-node", 0, FORM_VALUE, FATE_MOOT},
    {"open-mode", 0, FORM_VALUE, .variable = "OPEN_MODE"},
    {"output", 'o', FORM_VALUE, .variable = "OUTPUT"},
    {"overcommit", 'O', .variable = "OVERCOMMIT"},
    {"partition", 'p', FORM_VALUE, .variable = "PARTITION"},
    {"quiet", 'Q'},
    {"signal", 0, FORM_VALUE, .variable = "SIGNAL"},
    {"time", 't', FORM_VALUE, .variable = "TIMELIMIT"},
    {"tmp", 0, FORM_VALUE},

    {"contiguous", .fate = FATE_MOOT},
    {"no-kill", 'k', FORM_OPTIONAL, FATE_MOOT},
    {"use-min-nodes", .fate = FATE_MOOT},
    {"wckey", 0, FORM_VALUE, FATE_MOOT, .variable = "WCKEY"},

    {"account", 'A', FORM_VALUE, FATE_NOTED, "the queue has no accounts", "ACCOUNT"},
    {"acctg-freq", 0, FORM_VALUE, FATE_NOTED},
    {"cores-per-socket", 0, FORM_VALUE, FATE_NOTED, OWN_PLACEMENT},
    {"cpu-freq", 0, FORM_VALUE, FATE_NOTED},
    {"delay-boot", 0, FORM_VALUE, FATE_NOTED},
    {"distribution", 'm', FORM_VALUE, FATE_NOTED, ONE_NODE},
    {"gpu-freq", 0, FORM_VALUE, FATE_NOTED},
    {"gres-flags", 0, FORM_VALUE, FATE_NOTED, OWN_PLACEMENT},
    {"hint", 0, FORM_VALUE, FATE_NOTED, OWN_PLACEMENT},
    {"mail-type", 0, FORM_VALUE, FATE_NOTED, NO_MAIL},
    {"mail-user", 0, FORM_VALUE, FATE_NOTED, NO_MAIL},
    {"mcs-label", 0, FORM_VALUE, FATE_NOTED},
    {"mem-bind", 0, FORM_VALUE, FATE_NOTED},
    {"network", 0, FORM_VALUE, FATE_NOTED, ONE_NODE},
    {"ntasks-per-core", 0, FORM_VALUE, FATE_NOTED, OWN_PLACEMENT},
    {"ntasks-per-socket", 0, FORM_VALUE, FATE_NOTED, OWN_PLACEMENT},
    {"oversubscribe", 's', FORM_FLAG, FATE_NOTED, "jobs do not share cores"},
    {"prefer", 0, FORM_VALUE, FATE_NOTED, "nodes have no features"},
    {"priority", 0, FORM_VALUE, FATE_NOTED, "use --nice, or `freshet update --priority`"},
    {"profile", 0, FORM_VALUE, FATE_NOTED},
    {"qos", 'q', FORM_VALUE, FATE_NOTED, "the queue has no qualities of service", "QOS"},
    {"sockets-per-node", 0, FORM_VALUE, FATE_NOTED, OWN_PLACEMENT},
    {"spread-job", 0, FORM_FLAG, FATE_NOTED, ONE_NODE},
    {"switches", 0, FORM_VALUE, FATE_NOTED, ONE_NODE},
    {"threads-per-core", 0, FORM_VALUE, FATE_NOTED, "a job gets whole cores"},
    {"time-min", 0, FORM_VALUE, FATE_NOTED, "the job gets all of its --time"},

    {"bb", 0, FORM_VALUE, FATE_REFUSED},
    {"bbf", 0, FORM_VALUE, FATE_REFUSED},
    {"cluster-constraint", 0, FORM_VALUE, FATE_REFUSED},
    {"clusters", 'M', FORM_VALUE, FATE_REFUSED, "it has no other cluster", "CLUSTERS"},
    {"constraint", 'C', FORM_VALUE, FATE_REFUSED,
     "its nodes have no features. Ask for a GPU model with --gres=gpu:MODEL:N, and override a "
     "script's line with --constraint=",
     "CONSTRAINT"},
    {"container", 0, FORM_VALUE, FATE_REFUSED, NULL, "CONTAINER"},
    {"core-spec", 'S', FORM_VALUE, FATE_REFUSED, NULL, "CORE_SPEC"},
    {"deadline", 0, FORM_VALUE, FATE_REFUSED},
    {"extra-node-info", 'B', FORM_VALUE, FATE_REFUSED, "use --ntasks and --cpus-per-task"},
    {"gid", 0, FORM_VALUE, FATE_REFUSED, "a job runs with its submitter's groups"},
    {"gpu-bind", 0, FORM_VALUE, FATE_REFUSED, "use --gpus-per-task", "GPU_BIND"},
    {"gpus-per-socket", 0, FORM_VALUE, FATE_REFUSED, "use --gpus"},
    {"licenses", 'L', FORM_VALUE, FATE_REFUSED, "it counts no licences"},
    {"nodefile", 'F', FORM_VALUE, FATE_REFUSED, ONE_NODE},
    {"power", 0, FORM_VALUE, FATE_REFUSED},
    {"propagate", 0, FORM_OPTIONAL, FATE_REFUSED, "set limits with `ulimit` in the script"},
    {"reboot", .fate = FATE_REFUSED},
    {"reservation", 0, FORM_VALUE, FATE_REFUSED, "it has no reservations", "RESERVATION"},
    {"test-only", .fate = FATE_REFUSED},
    {"thread-spec", 0, FORM_VALUE, FATE_REFUSED, NULL, "THREAD_SPEC"},
    {"uid", 0, FORM_VALUE, FATE_REFUSED, "a job runs as its submitter"},
    {NULL},
};

/* Returns how many of `rivals` the stronger source has; they then replace all of the weaker's. */
static int displace(GHashTable *given, GHashTable *stronger, const char *const *rivals)
{
    int count = 0;
    for (const char *const *name = rivals; *name; name++)
        count += option_has(stronger, *name);
    for (const char *const *name = rivals; count && *name; name++)
        g_hash_table_remove(given, *name);
    return count;
}

static void copy_option(void *name, void *value, void *given)
{
    g_hash_table_insert(given, g_str_equal(name, "tasks-per-node") ? "ntasks-per-node" : name,
                        g_strdup(value));
}

/* Such values ask for what the queue does anyway. */
static void drop_if(GHashTable *given, const char *name, const char *value)
{
    if (g_strcmp0(option_text(given, name), value) == 0)
        g_hash_table_remove(given, name);
}

int job_options_overlay(GHashTable *given, GHashTable *stronger, struct error *err)
{
    if (displace(given, stronger, (const char *[]){"mem", "mem-per-cpu", "mem-per-gpu", NULL}) > 1)
        return error_set(err, ERROR_INVALID,
                         "--mem, --mem-per-cpu and --mem-per-gpu are mutually exclusive");
    if (displace(given, stronger, (const char *[]){"cpus-per-task", "cpus-per-gpu", NULL}) > 1)
        return error_set(err, ERROR_INVALID,
                         "--cpus-per-task and --cpus-per-gpu are mutually exclusive");
    displace(given, stronger, (const char *[]){"requeue", "no-requeue", NULL});
    g_hash_table_foreach(stronger, copy_option, given);
    drop_if(given, "begin", "now");
    drop_if(given, "gpu-bind", "none");
    drop_if(given, "mail-type", "NONE");
    drop_if(given, "mpi", "none");
    return 0;
}

int job_time_parse(const char *text, int64_t *time_ms, struct error *err)
{
    *time_ms = 0;
    if (!g_str_equal(text, "-1") && g_ascii_strcasecmp(text, "infinite") != 0 &&
        units_parse_time_limit(text, time_ms, err) < 0)
        return -1;
    /* Freshet's own spellings, such as 90s, stay exact. */
    if (!strpbrk(text, "dhms"))
        *time_ms = (*time_ms + MINUTE_MS - 1) / MINUTE_MS * MINUTE_MS;
    *time_ms = *time_ms ? *time_ms : TIME_UNLIMITED;
    return 0;
}

/* MIN[-MAX] */
static int check_nodes(const char *text, struct error *err)
{
    if (!text || g_regex_match_simple("^0*1(-[1-9][0-9]*)?\\z", text, G_REGEX_RAW, 0))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "--nodes=%.40s is not supported by Freshet's queue: a job has one node", text);
}

/* [TYPE:]COUNT, or TYPE alone for one. Several options must name the same type. */
static int read_gpus(const char *name, const char *text, struct job_shape *shape, int *count,
                     struct error *err)
{
    if (!text)
        return 0;
    const char *colon = strrchr(text, ':');
    bool only_type = !colon && g_ascii_isalpha(*text);
    g_autofree char *type = colon ? g_strndup(text, colon - text) : g_strdup(only_type ? text : "");
    guint64 number = 1;
    if (strchr(text, ',') || strchr(type, ':') || strlen(type) >= sizeof shape->gpu_type ||
        (!only_type && !g_ascii_string_to_unsigned(colon ? colon + 1 : text, 10, 0,
                                                   MAX_REQUESTED_COUNT, &number, NULL)))
        return error_set(err, ERROR_INVALID, "--%s: \"%.80s\" is not like 2 or a100:2", name, text);
    if (*type && *shape->gpu_type && !g_str_equal(type, shape->gpu_type))
        return error_set(err, ERROR_INVALID, "--%s names another type of GPU than %s", name,
                         shape->gpu_type);
    if (*type)
        g_strlcpy(shape->gpu_type, type, sizeof shape->gpu_type);
    *count = MAX(*count, (int)number);
    return 0;
}

static int read_gres(const char *text, struct job_shape *shape, struct error *err)
{
    if (!text)
        return 0;
    if (g_str_has_prefix(text, "gres:") || g_str_has_prefix(text, "gres/"))
        text += strlen("gres:");
    const char *gpus = g_ascii_strcasecmp(text, "none") == 0 ? "0"
                       : g_str_equal(text, "gpu")            ? "1"
                       : g_str_has_prefix(text, "gpu:")      ? text + strlen("gpu:")
                                                             : NULL;
    if (!gpus || strchr(text, ','))
        return error_set(err, ERROR_INVALID,
                         "--gres=%.80s is not supported by Freshet's queue, which has only "
                         "gpu[:TYPE][:COUNT]",
                         text);
    return read_gpus("gres", gpus, shape, &shape->gpus, err);
}

static int multiply(int count, int each, int *product, struct error *err)
{
    if ((int64_t)count * each > MAX_REQUESTED_COUNT)
        return error_set(err, ERROR_INVALID, "the job asks for more than %d tasks, cores or GPUs",
                         MAX_REQUESTED_COUNT);
    *product = MAX(*product, count * each);
    return 0;
}

static int count_tasks(GHashTable *given, int usual, struct job_shape *shape, struct error *err)
{
    int per_node = 0, per_gpu = 0;
    if (option_count(given, "ntasks", 1, &shape->tasks, err) < 0 ||
        option_count(given, "ntasks-per-node", 1, &per_node, err) < 0 ||
        option_count(given, "ntasks-per-gpu", 1, &per_gpu, err) < 0)
        return -1;
    if (per_node && shape->tasks > per_node)
        return error_set(err, ERROR_INVALID,
                         "--ntasks=%d with --ntasks-per-node=%d needs several nodes, and a job of "
                         "Freshet's queue has one",
                         shape->tasks, per_node);
    if (per_gpu && shape->gpus <= 0 && !shape->tasks)
        return error_set(err, ERROR_INVALID, "--ntasks-per-gpu needs --gpus or --ntasks");
    if (per_gpu && shape->gpus <= 0)
        shape->gpus = (shape->tasks + per_gpu - 1) / per_gpu;
    if (per_gpu && !shape->tasks)
        return multiply(shape->gpus, per_gpu, &shape->tasks, err);
    int by_gpus = shape->gpus > 0 && shape->gpus_per_task ? shape->gpus / shape->gpus_per_task : 0;
    if (!shape->tasks)
        shape->tasks = per_node ? per_node : by_gpus ? by_gpus : usual;
    return 0;
}

static int count_cpus(GHashTable *given, struct job_shape *shape, struct error *err)
{
    int per_gpu = 0;
    if (option_count(given, "cpus-per-task", 1, &shape->cpus_per_task, err) < 0 ||
        option_count(given, "cpus-per-gpu", 1, &per_gpu, err) < 0 ||
        option_count(given, "mincpus", 1, &shape->cpus, err) < 0 ||
        multiply(MAX(shape->gpus, 0), per_gpu, &shape->cpus, err) < 0)
        return -1;
    if (!shape->tasks && !shape->cpus_per_task)
        return 0;
    int tasks = option_has(given, "overcommit") ? 1 : MAX(shape->tasks, 1);
    return multiply(tasks, MAX(shape->cpus_per_task, 1), &shape->cpus, err);
}

int job_shape_read(GHashTable *given, int usual_tasks, struct job_shape *shape, struct error *err)
{
    *shape = (struct job_shape){.gpus = -1};
    const char *time = g_hash_table_lookup(given, "time");
    if (time && job_time_parse(time, &shape->time_ms, err) < 0)
        return error_wrap(err, "--time");
    if (check_nodes(option_text(given, "nodes"), err) < 0 ||
        read_gres(option_text(given, "gres"), shape, err) < 0 ||
        read_gpus("gpus", option_text(given, "gpus"), shape, &shape->gpus, err) < 0 ||
        read_gpus("gpus-per-node", option_text(given, "gpus-per-node"), shape, &shape->gpus, err) <
            0 ||
        read_gpus("gpus-per-task", option_text(given, "gpus-per-task"), shape,
                  &shape->gpus_per_task, err) < 0 ||
        count_tasks(given, usual_tasks, shape, err) < 0)
        return -1;
    if (shape->gpus_per_task &&
        multiply(MAX(shape->tasks, 1), shape->gpus_per_task, &shape->gpus, err) < 0)
        return -1;
    return count_cpus(given, shape, err);
}

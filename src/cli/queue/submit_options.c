#include "cli/queue/submit_options.h"

#include <string.h>

#include "base/protocol.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "contract/job_name.h"
#include "contract/output.h"
#include "queue/array.h"
#include "queue/request.h"

struct form {
    json_t *request;
    json_t *resources;
    json_t *slurm;
    json_t *conduct;
    char **texts;
};

struct option {
    const char *name;
    char letter;
    const char *value; /* for --help; NULL if it takes none */
    int (*read)(struct form *form, const struct option *option, const char *text,
                struct error *err);
    const char *key;
    const char *help; /* NULL for another spelling, which --help leaves out */
    enum submit_text text;
};

/* Two spellings of one thing must agree. Takes `value`. */
static int put(json_t *object, const char *key, json_t *value, struct error *err)
{
    const json_t *earlier = json_object_get(object, key);
    bool agrees = !earlier || json_equal(earlier, value);
    json_object_set_new(object, key, value);
    return agrees ? 0 : error_set(err, ERROR_INVALID, "another option says otherwise");
}

static int put_count(struct form *form, const char *key, const char *text, guint64 least,
                     struct error *err)
{
    guint64 count = 0;
    if (!g_ascii_string_to_unsigned(text, 10, least, MAX_REQUESTED_COUNT, &count, NULL))
        return error_set(err, ERROR_INVALID, "\"%.80s\" is not a whole number from %d to %d", text,
                         (int)least, MAX_REQUESTED_COUNT);
    return put(form->resources, key, json_integer((json_int_t)count), err);
}

static int read_count(struct form *form, const struct option *option, const char *text,
                      struct error *err)
{
    return put_count(form, option->key, text, 1, err);
}

static int read_gpu_type(struct form *form, const struct option *option G_GNUC_UNUSED,
                         const char *text, struct error *err)
{
    if (!*text)
        return error_set(err, ERROR_INVALID, "the type is empty");
    return put(form->resources, "gpu_type", protocol_text(text), err);
}

/* [TYPE:]COUNT */
static int read_gpus(struct form *form, const struct option *option, const char *text,
                     struct error *err)
{
    const char *colon = strrchr(text, ':');
    g_autofree char *type = colon ? g_strndup(text, colon - text) : NULL;
    if (type && read_gpu_type(form, option, type, err) < 0)
        return -1;
    return put_count(form, option->key, colon ? colon + 1 : text, 0, err);
}

/* gpu[:TYPE][:COUNT] */
static int read_gres(struct form *form, const struct option *option, const char *text,
                     struct error *err)
{
    if (g_str_equal(text, "gpu"))
        return read_gpus(form, option, "1", err);
    if (!g_str_has_prefix(text, "gpu:") || strchr(text, ','))
        return error_set(err, ERROR_INVALID, "\"%.80s\" is not like gpu:2 or gpu:a100:2", text);
    text += strlen("gpu:");
    bool only_type = g_ascii_isalpha(*text) && !strchr(text, ':');
    g_autofree char *counted = g_strconcat(text, only_type ? ":1" : NULL, NULL);
    return read_gpus(form, option, counted, err);
}

static int read_size(struct form *form, const struct option *option, const char *text,
                     struct error *err)
{
    int64_t size_mib;
    if (units_parse_size(text, &size_mib, err) < 0)
        return -1;
    if (size_mib == 0)
        return error_set(err, ERROR_INVALID, "the size must be above 0");
    return put(form->resources, option->key, json_integer(size_mib), err);
}

static int read_time(struct form *form, const struct option *option, const char *text,
                     struct error *err)
{
    int64_t time_ms;
    if (units_parse_time_limit(text, &time_ms, err) < 0)
        return -1;
    return put(form->resources, option->key, json_integer(time_ms ? time_ms : TIME_UNLIMITED), err);
}

static int read_array(struct form *form, const struct option *option, const char *text,
                      struct error *err)
{
    /* With --each-line, which is read first, the file says which tasks there are. */
    g_autofree char *whole =
        g_strconcat(*text == '%' && form->texts[SUBMIT_LINES] ? "1" : "", text, NULL);
    g_autoptr(GArray) tasks = array_parse(whole, &(int){0}, err);
    return tasks ? put(form->request, option->key, json_string(text), err) : -1;
}

static int add_needs(struct form *form, const char *key, const char *text, struct error *err)
{
    if (!*text)
        return error_set(err, ERROR_INVALID, "it names no job");
    g_autoptr(GArray) names = job_names_parse(text, err);
    const char *earlier = protocol_get_text(form->request, key);
    g_autofree char *all = g_strjoin(",", text, earlier, NULL);
    return names ? json_object_set_new(form->request, key, json_string(all)) : -1;
}

static int read_after(struct form *form, const struct option *option, const char *text,
                      struct error *err)
{
    return add_needs(form, option->key, text, err);
}

/* KIND:JOB[:JOB...][,KIND:...] */
static int read_dependency(struct form *form, const struct option *option G_GNUC_UNUSED,
                           const char *text, struct error *err)
{
    g_auto(GStrv) parts = g_strsplit(*text ? text : ",", ",", -1);
    for (char **part = parts; *part; part++) {
        const char *key = g_str_has_prefix(*part, "afterok:")      ? "after"
                          : g_str_has_prefix(*part, "afterany:")   ? "after_any"
                          : g_str_has_prefix(*part, "afternotok:") ? "after_not_ok"
                                                                   : NULL;
        if (!key)
            return error_set(err, ERROR_INVALID,
                             "the queue knows only afterok:JOB[:JOB...], afterany and afternotok");
        if (add_needs(form, key, g_strdelimit(strchr(*part, ':') + 1, ":", ','), err) < 0)
            return -1;
    }
    return 0;
}

static int put_conduct(struct form *form, const char *key, const char *text, int least, int most,
                       struct error *err)
{
    gint64 number = 0;
    if (!g_ascii_string_to_signed(text, 10, least, most, &number, NULL))
        return error_set(err, ERROR_INVALID, "\"%.80s\" is not a whole number from %d to %d", text,
                         least, most);
    return put(form->conduct, key, json_integer(number), err);
}

static int read_priority(struct form *form, const struct option *option, const char *text,
                         struct error *err)
{
    return put_conduct(form, option->key, text, -MAX_PRIORITY, MAX_PRIORITY, err);
}

static int read_retries(struct form *form, const struct option *option, const char *text,
                        struct error *err)
{
    return put_conduct(form, option->key, text, 0, MAX_RETRIES, err);
}

/* [B:]SIGNAL[@SECONDS] */
static int read_signal(struct form *form, const struct option *option, const char *text,
                       struct error *err)
{
    bool leader_only = g_ascii_strncasecmp(text, "B:", 2) == 0;
    g_auto(GStrv) parts = g_strsplit(leader_only ? text + 2 : text, "@", 2);
    int number = signal_parse(*parts ? *parts : "", err);
    if (number < 0)
        return -1;
    json_object_set_new(form->conduct, option->key, json_integer(number));
    json_object_set_new(form->conduct, "signal_leader_only", json_boolean(leader_only));
    return put_conduct(form, "signal_before_s", parts[1] ? parts[1] : "60", 0, MAX_WARNING_S, err);
}

static int read_open_mode(struct form *form, const struct option *option, const char *text,
                          struct error *err)
{
    bool appends = g_ascii_strcasecmp(text, "append") == 0;
    if (!appends && g_ascii_strcasecmp(text, "truncate") != 0)
        return error_set(err, ERROR_INVALID, "\"%.80s\" is neither append nor truncate", text);
    return put(form->conduct, option->key, json_boolean(appends), err);
}

static int read_text(struct form *form, const struct option *option, const char *text,
                     struct error *err)
{
    if (!*text)
        return error_set(err, ERROR_INVALID, "it is empty");
    text_replace(&form->texts[option->text], text);
    bool is_pattern = option->text == SUBMIT_OUTPUT || option->text == SUBMIT_ERROR ||
                      option->text == SUBMIT_INPUT;
    return is_pattern ? output_check(text, err) : 0;
}

static int read_for_slurm(struct form *form, const struct option *option, const char *text,
                          struct error *err)
{
    return put(form->slurm, option->name, protocol_text(text), err);
}

static const struct option options[] = {
    {"gpus", 'G', "N", read_gpus, "gpus", "GPUs in all"},
    {"gpu-type", 0, "TYPE", read_gpu_type, NULL, "Their vendor, or words of their model"},
    {"gpu-mem", 0, "SIZE", read_size, "gpu_memory_mib",
     "Share a GPU, and use so much of its memory"},
    {"cpus", 0, "N", read_count, "cpus", "Cores in all, to which the job is then bound"},
    {"mem", 0, "SIZE", read_size, "memory_mib", "Memory on each node, such as 8G"},
    {"scratch", 0, "SIZE", read_size, "scratch_mib", "Scratch space on each node"},
    {"time", 't', "TIME", read_time, "time_ms", "The limit, such as 90s, 1h30m or 1-12:00:00"},
    {"nodes", 'N', "N", read_count, "nodes", "Nodes; the command runs on the first"},
    {"cpus-per-node", 0, "N", read_count, "cpus_per_node", "Cores on each node"},
    {"gpus-per-node", 0, "N", read_gpus, "gpus_per_node", "GPUs on each node"},
    {"exclusive", 0, NULL, NULL, "exclusive", "Share the nodes with no other job"},
    {"each-line", 0, "FILE", read_text, NULL, "A task for each line of the file", SUBMIT_LINES},
    {"array", 'a', "RANGE", read_array, "array", "A task for each of 0-15, 1,3,8-20:4 or 1-500%8"},
    {"after", 0, "JOB,...", read_after, "after", "Start once these have succeeded"},
    {"priority", 0, "N", read_priority, "priority", "Higher goes first; 0 by default"},
    {"hold", 'H', NULL, NULL, "hold", "Wait for `freshet release`"},
    {"retries", 0, "N", read_retries, "retries", "Run it again so often if it fails"},
    {"signal", 0, "SIG@SECONDS", read_signal, "signal", "Send it so long before the time limit"},
    {"name", 'J', "NAME", read_text, NULL, "What `freshet jobs` calls it", SUBMIT_NAME},
    {"output", 'o', "FILE", read_text, NULL,
     "For its output; with submit, by default " DEFAULT_OUTPUT, SUBMIT_OUTPUT},
    {"error", 'e', "FILE", read_text, NULL, "For standard error; by default the output",
     SUBMIT_ERROR},
    {"chdir", 'D', "FOLDER", read_text, NULL, "Run it there", SUBMIT_DIRECTORY},
    {"wrap", 0, "SCRIPT", read_text, NULL, "Run this with sh, for a command", SUBMIT_SCRIPT},
    {"wait", 'W', NULL, NULL, "wait", "Then do as `freshet wait` does"},
    {"partition", 'p', "NAME", read_for_slurm, NULL,
     "On Slurm: the partition, or several with commas"},
    {"account", 'A', "NAME", read_for_slurm, NULL, "On Slurm: the account to charge"},
    {"qos", 'q', "NAME", read_for_slurm, NULL, "On Slurm: the quality of service"},
    {"constraint", 'C', "FEATURES", read_for_slurm, NULL,
     "On Slurm: features that each node must have"},
    {"gres", 0, "GRES", read_gres, "gpus_per_node"},
    {"ntasks", 'n', "N", read_count, "tasks"},
    {"cpus-per-task", 'c', "N", read_count, "cpus_per_task"},
    {"mem-per-cpu", 0, "SIZE", read_size, "memory_per_cpu_mib"},
    {"tmp", 0, "SIZE", read_size, "scratch_mib"},
    {"dependency", 'd', "afterok:JOB", read_dependency, "after"},
    {"job-name", 0, "NAME", read_text, .text = SUBMIT_NAME},
    {"input", 'i', "FILE", read_text, .text = SUBMIT_INPUT},
    {"open-mode", 0, "MODE", read_open_mode, "append"},
    {"parsable"},
    {"pty"},
};

#define OPTIONS G_N_ELEMENTS(options)

/* `word` starts with a dash. */
static bool takes_value(const char *word)
{
    for (size_t i = 0; i < OPTIONS; i++) {
        if (word[1] == '-' ? g_str_equal(word + 2, options[i].name) : word[1] == options[i].letter)
            return options[i].value != NULL;
    }
    return g_str_equal(word, "--config");
}

/* Makes -N2 two words, and puts `--` before the command, so that its options stay its own. */
static char **mark_command(char **words)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, *words++);
    for (; *words && **words == '-' && (*words)[1] && !g_str_equal(*words, "--"); words++) {
        const char *word = *words;
        if (takes_value(word) && word[1] != '-' && word[2]) {
            g_strv_builder_add(builder, (char[]){'-', word[1], '\0'});
            g_strv_builder_add(builder, word + 2);
            continue;
        }
        g_strv_builder_add(builder, word);
        if (takes_value(word) && words[1] && !g_str_equal(words[1], "--"))
            g_strv_builder_add(builder, *++words);
    }
    if (g_strcmp0(*words, "--") != 0)
        g_strv_builder_add(builder, "--");
    for (; *words; words++)
        g_strv_builder_add(builder, *words);
    return g_strv_builder_end(builder);
}

/* What was given for one option. */
struct given {
    char **values;
    gboolean flag;
};

static bool is_for(const struct command *command, const struct option *option)
{
    static const char *const unattended[] = {"each-line", "array", "retries", "wait", NULL};
    if (command == &run_command)
        return !g_strv_contains(unattended, option->name);
    return !g_str_equal(option->name, "pty");
}

static int parse_words(struct invocation *invocation, struct given *given)
{
    GOptionEntry entries[OPTIONS + 1] = {0};
    for (size_t i = 0; i < OPTIONS; i++) {
        const struct option *option = &options[i];
        entries[i] = (GOptionEntry){
            option->name,
            option->letter,
            option->help && is_for(invocation->command, option) ? 0 : G_OPTION_FLAG_HIDDEN,
            option->value ? G_OPTION_ARG_FILENAME_ARRAY : G_OPTION_ARG_NONE,
            option->value ? (void *)&given[i].values : &given[i].flag,
            option->help,
            option->value};
    }
    char **typed = invocation->words;
    g_auto(GStrv) marked = mark_command(typed);
    invocation->words = marked;
    int result = command_parse(invocation, entries);
    invocation->words = typed;
    return result;
}

/* As with sbatch, the last of a repeated option counts; but dependencies add up. */
static int read_option(struct form *form, const struct option *option, const struct given *given,
                       struct error *err)
{
    if (given->flag && option->key)
        json_object_set_new(g_str_equal(option->key, "wait")   ? form->request
                            : g_str_equal(option->key, "hold") ? form->conduct
                                                               : form->resources,
                            option->key, json_true());
    for (char **value = given->values; value && *value; value++) {
        if ((!value[1] || g_strcmp0(option->key, "after") == 0) &&
            option->read(form, option, *value, err) < 0)
            return error_wrap(err, "--%s", option->name);
    }
    return 0;
}

/* Without --ntasks, sbatch counts one task on each node. */
static int count_task_cpus(const struct form *form, struct error *err)
{
    json_t *resources = form->resources;
    json_int_t tasks = protocol_get_integer(resources, "tasks");
    json_int_t each = protocol_get_integer(resources, "cpus_per_task");
    json_object_set_new(form->conduct, "tasks", json_integer(tasks));
    json_object_set_new(form->conduct, "cpus_per_task", json_integer(each));
    json_object_del(resources, "tasks");
    json_object_del(resources, "cpus_per_task");
    if (tasks && put(resources, "cpus", json_integer(tasks * MAX(each, 1)), err) < 0)
        return error_wrap(err, "--ntasks");
    if (!tasks && each && put(resources, "cpus_per_node", json_integer(each), err) < 0)
        return error_wrap(err, "--cpus-per-task");
    return 0;
}

json_t *submit_options_parse(struct invocation *invocation, char **texts)
{
    json_auto_t *request = json_pack("{s:{}, s:{}, s:{}}", "wishes", "slurm", "conduct");
    struct form form = {request, json_object_get(request, "wishes"),
                        json_object_get(request, "slurm"), json_object_get(request, "conduct"),
                        texts};
    struct given given[OPTIONS] = {0};
    int result = parse_words(invocation, given);
    for (size_t i = 0; i < OPTIONS; i++) {
        if (result == 0 && (given[i].flag || given[i].values) &&
            !is_for(invocation->command, &options[i]))
            result =
                error_set(&invocation->error, ERROR_INVALID, "--%s is only for `freshet %s`",
                          options[i].name, invocation->command == &run_command ? "submit" : "run");
        if (result == 0)
            result = read_option(&form, &options[i], &given[i], &invocation->error);
        g_strfreev(given[i].values);
    }
    if (result < 0 || count_task_cpus(&form, &invocation->error) < 0)
        return NULL;
    return json_incref(request);
}

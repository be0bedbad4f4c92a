#include "cli/slurm_path/step_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/environment.h"
#include "cli/slurm_path/export.h"
#include "cli/slurm_path/fields.h"
#include "cli/slurm_path/job_options.h"
#include "cli/slurm_path/job_request.h"
#include "cli/slurm_path/step.h"
#include "cli/slurm_path/step_slots.h"
#include "contract/output.h"
#include "contract/slurm_face.h"

#define MAX_STEP_TASKS 512 /* as on one node of Slurm's */

struct plan {
    struct tool_call *call;
    struct job_name name;
    char **environment; /* with the job's SLURM_ variables */
    char **job_gpus;    /* as CUDA_VISIBLE_DEVICES names them */
    struct job_shape shape;
    int *gpus; /* positions among the job's */
    int number;
    GHashTable *files; /* open descriptors, by path */
};

static const char *variable(const struct plan *plan, const char *name)
{
    const char *value = g_environ_getenv(plan->environment, name);
    return value ? value : "";
}

static int number_in(const struct plan *plan, const char *name)
{
    return (int)CLAMP(g_ascii_strtoll(variable(plan, name), NULL, 10), 0, INT_MAX);
}

/* For a job that came from `freshet submit`, and so lacks Slurm's variables. */
static void describe_job(const struct listed_job *job, void *arg)
{
    struct plan *plan = arg;
    const json_t *needs = json_object_get(job->item, "needs");
    struct submission_row row = {
        .id = job->name.id,
        .uid = protocol_get_integer(job->item, "uid"),
        .user = (char *)protocol_get_text(job->item, "user"),
        .name = (char *)protocol_get_text(job->item, "name"),
        .cpus = (int)protocol_get_integer(needs, "cpus"),
        .gpus = (int)protocol_get_integer(needs, "gpus"),
        .sbatch = "{}",
    };
    plan->environment = slurm_face_describe(slurm_face_forget(plan->environment), &row,
                                            job->name.task, 0, 0, fields_time_ms(job, "started"));
    if (protocol_get_integer(needs, "tasks"))
        environment_put_number(&plan->environment, "SLURM_NTASKS",
                               (int)protocol_get_integer(needs, "tasks"));
}

static int learn_job(struct plan *plan)
{
    struct tool_call *call = plan->call;
    if (job_name_parse(variable(plan, "FRESHET_JOB_ID"), &plan->name, call->err) < 0)
        return error_wrap(call->err, "FRESHET_JOB_ID");
    if (g_str_equal(variable(plan, "SLURM_CLUSTER_NAME"), FACE_CLUSTER))
        return 0;
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof plan->name);
    g_array_append_val(names, plan->name);
    int count = listing_visit(call, &(struct listing_query){NULL, names}, describe_job, plan);
    if (count == 0)
        error_set(call->err, ERROR_NOT_FOUND, "FRESHET_JOB_ID is %s, and the queue has no such job",
                  job_label(plan->name).text);
    return count > 0 ? 0 : -1;
}

static int check_place(const struct plan *plan)
{
    struct tool_call *call = plan->call;
    const char *id = option_text(call->given, "jobid");
    struct job_name name = plan->name;
    if (id && listing_parse_id(id, &name, call->err) < 0)
        return -1;
    if (name.id != plan->name.id || name.task != plan->name.task)
        return error_set(call->err, ERROR_INVALID,
                         "--jobid: a step starts only from inside its job");
    if (option_text(call->given, "dependency") || option_text(call->given, "signal"))
        return error_set(call->err, ERROR_INVALID,
                         "for a step, --%s is not supported by Freshet's queue",
                         option_text(call->given, "signal") ? "signal" : "dependency");
    json_auto_t *nodes =
        json_pack("[{s:o}]", "name", protocol_text(variable(plan, "SLURMD_NODENAME")));
    return job_request_check_hosts(call, nodes);
}

static void inherit(struct plan *plan, const char *option, const char *name)
{
    if (!option_has(plan->call->given, option) && *variable(plan, name))
        g_hash_table_insert(plan->call->given, (void *)option, g_strdup(variable(plan, name)));
}

/* As in Slurm, the job's number of tasks counts for more than the step's --ntasks-per-node. */
static void settle_tasks(struct plan *plan)
{
    GHashTable *given = plan->call->given;
    if (!option_has(given, "ntasks-per-node"))
        return;
    inherit(plan, "ntasks", "SLURM_NTASKS");
    const char *tasks = option_text(given, "ntasks");
    const char *per_node = option_text(given, "ntasks-per-node");
    if (!tasks || !per_node ||
        g_ascii_strtoll(per_node, NULL, 10) >= g_ascii_strtoll(tasks, NULL, 10))
        return;
    tool_note(plan->call,
              "--ntasks-per-node is ignored, as in Slurm: the step has %s tasks on one "
              "node. For another number, give --ntasks",
              tasks);
    g_hash_table_remove(given, "ntasks-per-node");
}

/* A step that names no GPUs shares them out among its tasks as its job asked. */
static void inherit_gpus(struct plan *plan)
{
    GHashTable *given = plan->call->given;
    if (option_has(given, "gres") || option_has(given, "gpus"))
        return;
    inherit(plan, "gpus-per-task", "SLURM_GPUS_PER_TASK");
    if (!option_has(given, "gpus-per-task") && !option_has(given, "gpus-per-node"))
        inherit(plan, "ntasks-per-gpu", "SLURM_NTASKS_PER_GPU");
    if (option_has(given, "ntasks-per-gpu"))
        inherit(plan, "ntasks", "SLURM_NTASKS");
}

static int read_shape(struct plan *plan)
{
    struct tool_call *call = plan->call;
    struct job_shape *shape = &plan->shape;
    settle_tasks(plan);
    inherit(plan, "cpus-per-task", "SRUN_CPUS_PER_TASK");
    inherit(plan, "overcommit", "SLURM_OVERCOMMIT");
    inherit(plan, "open-mode", "SLURM_OPEN_MODE");
    inherit(plan, "export", "SLURM_EXPORT_ENV");
    inherit(plan, "kill-on-bad-exit", "SLURM_KILL_BAD_EXIT");
    inherit(plan, "wait", "SLURM_WAIT");
    if (number_in(plan, "SLURM_LABELIO"))
        inherit(plan, "label", "SLURM_LABELIO");
    if (number_in(plan, "SLURM_OVERLAP"))
        inherit(plan, "overlap", "SLURM_OVERLAP");
    inherit_gpus(plan);
    if (job_shape_read(call->given, MAX(number_in(plan, "SLURM_NTASKS"), 1), shape, call->err) < 0)
        return -1;
    const char *problem = NULL;
    if (shape->tasks > MAX_STEP_TASKS)
        problem = "More than " G_STRINGIFY(MAX_STEP_TASKS) " tasks requested";
    else if (shape->cpus > number_in(plan, "SLURM_JOB_CPUS_PER_NODE"))
        problem = "More processors requested than permitted";
    else if (shape->gpus > (int)g_strv_length(plan->job_gpus))
        problem = "More GPUs requested than the job has";
    return problem ? error_set(call->err, ERROR_INVALID, "Unable to create step for job %s: %s",
                               variable(plan, "SLURM_JOB_ID"), problem)
                   : 0;
}

/* A step inside a step would wait for ever for what that holds. */
static int take_slots(struct plan *plan, const struct step_slots *slots)
{
    struct tool_call *call = plan->call;
    const struct job_shape *shape = &plan->shape;
    struct slot_wish wish = {shape->cpus, number_in(plan, "SLURM_JOB_CPUS_PER_NODE"),
                             MAX(shape->gpus, 0), (int)g_strv_length(plan->job_gpus)};
    if (!shape->cpus_per_task)
        wish.cpus = (int)MIN((int64_t)wish.cpus * MAX(number_in(plan, "SLURM_CPUS_PER_TASK"), 1),
                             wish.job_cpus);
    plan->gpus = g_new(int, wish.gpus);
    for (int i = 0; i < wish.gpus; i++)
        plan->gpus[i] = i;
    if (option_has(call->given, "overlap") || *variable(plan, "SLURM_STEP_ID"))
        return 0;
    int taken = step_slots_take(slots, wish, false, plan->gpus, call->err);
    if (taken != 0)
        return taken;
    tool_note(call, "the step waits for cores or GPUs that other steps of job %s have",
              variable(plan, "SLURM_JOB_ID"));
    tool_print_notes(call);
    return step_slots_take(slots, wish, true, plan->gpus, call->err);
}

static char *list_numbers(int count)
{
    GString *list = g_string_new(NULL);
    for (int i = 0; i < count; i++)
        g_string_append_printf(list, "%s%d", i ? "," : "", i);
    return g_string_free(list, FALSE);
}

/* The caller frees it. */
static char *list_gpus(const struct plan *plan, int first, int count)
{
    GString *list = g_string_new(NULL);
    for (int i = 0; i < count; i++)
        g_string_append_printf(list, "%s%s", i ? "," : "", plan->job_gpus[plan->gpus[first + i]]);
    return g_string_free(list, FALSE);
}

/* A step that asks for none in particular sees all of the job's. */
static void give_gpus(const struct plan *plan, char ***environment, int task)
{
    const struct job_shape *shape = &plan->shape;
    if (shape->gpus < 0)
        return;
    int per_gpu = 0, first = task * shape->gpus_per_task;
    int count = shape->gpus_per_task ? shape->gpus_per_task : shape->gpus;
    if (option_count(plan->call->given, "ntasks-per-gpu", 1, &per_gpu, NULL) == 0 && per_gpu &&
        !shape->gpus_per_task) {
        first = task / per_gpu % shape->gpus;
        count = 1;
    }
    g_autofree char *own = list_gpus(plan, first, count), *all = list_gpus(plan, 0, shape->gpus);
    g_autofree char *ordinals = list_numbers(count);
    bool is_amd = *variable(plan, "ROCR_VISIBLE_DEVICES");
    environment_put(environment, is_amd ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES", own);
    if (*variable(plan, "HIP_VISIBLE_DEVICES"))
        environment_put(environment, "HIP_VISIBLE_DEVICES", ordinals);
    environment_put(environment, "SLURM_STEP_GPUS", all);
    environment_put_number(environment, "SLURM_GPUS_ON_NODE", shape->gpus);
}

static char **task_environment(const struct plan *plan, int task)
{
    static const char *const counts[] = {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_TASKS_PER_NODE",
                                         "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"};
    const struct job_shape *shape = &plan->shape;
    char **environment = export_apply(plan->call, g_strdupv(plan->environment),
                                      option_text(plan->call->given, "export"), false);
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        environment_put_number(&environment, counts[i], shape->tasks);
    g_autofree char *all = list_numbers(shape->tasks);
    environment_put(&environment, "SLURM_GTIDS", all);
    environment_put_number(&environment, "SLURM_PROCID", task);
    environment_put_number(&environment, "SLURM_LOCALID", task);
    environment_put_number(&environment, "SLURM_STEP_ID", plan->number);
    environment_put_number(&environment, "SLURM_STEPID", plan->number);
    environment_put(&environment, "SLURM_STEP_NUM_NODES", "1");
    environment_put(&environment, "SLURM_STEP_NODELIST", variable(plan, "SLURMD_NODENAME"));
    environment_put(&environment, "SLURM_LAUNCH_NODE_IPADDR", "127.0.0.1");
    if (shape->cpus_per_task) {
        environment_put_number(&environment, "SLURM_CPUS_PER_TASK", shape->cpus_per_task);
        environment_put_number(&environment, "SLURM_CPUS_ON_NODE", shape->cpus);
    }
    give_gpus(plan, &environment, task);
    return environment;
}

static char *expand(const struct plan *plan, const char *pattern, int task)
{
    g_autofree char *directory = g_get_current_dir();
    struct submission_row row = {.id = plan->name.id,
                                 .name = (char *)variable(plan, "SLURM_JOB_NAME"),
                                 .user = (char *)variable(plan, "SLURM_JOB_USER"),
                                 .directory = directory,
                                 .sbatch = "{}"};
    g_autoptr(GString) partly = g_string_new(NULL);
    bool is_plain = strchr(pattern, '\\');
    for (const char *at = pattern; *at; at++) {
        char *letter = (char *)at;
        int width = 0;
        if (*at == '%' && !is_plain) {
            letter += 1 + strspn(at + 1, G_CSET_DIGITS);
            width = (int)MIN(letter > at + 1 ? g_ascii_strtoull(at + 1, NULL, 10) : 0, 10);
        }
        if (letter > at && (*letter == 't' || *letter == 's'))
            g_string_append_printf(partly, "%0*d", width, *letter == 't' ? task : plan->number);
        else if (letter > at && *letter == 'J')
            g_string_append_printf(partly, "%%%dj.%d", width, plan->number);
        else
            g_string_append_len(partly, at, letter - at + (*letter != '\0'));
        at = *letter ? letter : letter - 1;
    }
    return output_expand(&row, partly->str, plan->name.task);
}

/* Tasks that write to one file share a descriptor. `key` tells those who read apart. */
static int open_file(struct plan *plan, const char *path, int flags, int key)
{
    g_autofree char *entry = g_strdup_printf("%d %s", key, path);
    void *known;
    if (g_hash_table_lookup_extended(plan->files, entry, NULL, &known))
        return GPOINTER_TO_INT(known);
    int file = open(path, flags | O_CLOEXEC | O_NOCTTY, 0666);
    if (file < 0)
        return error_set(plan->call->err, ERROR_STORAGE, "%s: %s", path, g_strerror(errno));
    g_hash_table_insert(plan->files, g_steal_pointer(&entry), GINT_TO_POINTER(file));
    return file;
}

/* An option's value is `all`, `none`, the number of the one task that is joined to srun's own
 * stream, or a pattern. */
static int open_stream(struct plan *plan, const char *option, int usual, int task)
{
    const char *text = option_text(plan->call->given, option);
    const char *mode = option_text(plan->call->given, "open-mode");
    bool reads = usual == STDIN_FILENO, appends = mode && g_ascii_tolower(*mode) == 'a';
    guint64 chosen = 0;
    bool is_number = text && g_ascii_string_to_unsigned(text, 10, 0, INT_MAX, &chosen, NULL);
    if (option_has(plan->call->given, "pty"))
        return task == 0 ? usual : open_file(plan, "/dev/null", O_RDWR, -1);
    if (!text || g_ascii_strcasecmp(text, "all") == 0 || (is_number && (int)chosen == task))
        return usual;
    if (is_number || g_ascii_strcasecmp(text, "none") == 0)
        return open_file(plan, "/dev/null", O_RDWR, -1);
    g_autofree char *path = expand(plan, text, task);
    return reads
               ? open_file(plan, path, O_RDONLY, task)
               : open_file(plan, path, O_WRONLY | O_CREAT | O_APPEND | (appends ? 0 : O_TRUNC), -1);
}

static int open_streams(struct plan *plan, int task, int *streams)
{
    if ((streams[0] = open_stream(plan, "input", STDIN_FILENO, task)) < 0 ||
        (streams[1] = open_stream(plan, "output", STDOUT_FILENO, task)) < 0)
        return -1;
    bool follows_output = !option_text(plan->call->given, "error") && streams[1] != STDOUT_FILENO;
    streams[2] = follows_output ? streams[1] : open_stream(plan, "error", STDERR_FILENO, task);
    return MIN(streams[2], 0);
}

static int run_tasks(struct plan *plan)
{
    GHashTable *given = plan->call->given;
    const char *directory = option_text(given, "chdir");
    if (directory && chdir(directory) < 0)
        return error_set(plan->call->err, ERROR_NOT_FOUND, "%s: %s", directory, g_strerror(errno));
    int wait_s = 0;
    if (option_count(given, "wait", 0, &wait_s, plan->call->err) < 0)
        return -1;
    g_autofree struct step_task *tasks = g_new0(struct step_task, plan->shape.tasks);
    struct step step = {
        variable(plan, "SLURMD_NODENAME"),
        plan->call->operands,
        tasks,
        plan->shape.tasks,
        .labels = option_has(given, "label"),
        .ends_on_failure = option_has(given, "kill-on-bad-exit") &&
                           g_strcmp0(option_text(given, "kill-on-bad-exit"), "0") != 0,
        .time_ms = MAX(plan->shape.time_ms, 0),
        .wait_ms = wait_s * SECOND_MS,
    };
    int status = 0;
    for (int i = 0; status == 0 && i < step.count; i++) {
        tasks[i].environment = task_environment(plan, i);
        status = open_streams(plan, i, tasks[i].streams);
    }
    step.copies_input = step.count > 1 && tasks[0].streams[0] == tasks[1].streams[0] &&
                        tasks[0].streams[0] == STDIN_FILENO;
    if (status == 0)
        status = step_run(plan->call, &step);
    for (int i = 0; i < step.count; i++)
        g_strfreev(tasks[i].environment);
    return status;
}

static int plan_and_run(struct plan *plan)
{
    struct tool_call *call = plan->call;
    if (learn_job(plan) < 0 || check_place(plan) < 0)
        return -1;
    bool is_nested = *variable(plan, "SLURM_STEP_GPUS");
    plan->job_gpus =
        g_strsplit(variable(plan, is_nested ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS"), ",", -1);
    g_autofree char *run =
        g_strjoin(" ", variable(plan, QUEUE_VARIABLE), variable(plan, "FRESHET_JOB_ID"),
                  variable(plan, "FRESHET_ATTEMPT"), variable(plan, "SLURM_JOB_START_TIME"), NULL);
    struct step_slots slots;
    if (read_shape(plan) < 0 || step_slots_open(&slots, run, call->err) < 0)
        return -1;
    tool_print_notes(call);
    bool is_ready =
        take_slots(plan, &slots) >= 0 && (plan->number = step_slots_number(&slots, call->err)) >= 0;
    int status = is_ready ? run_tasks(plan) : -1;
    close(slots.file);
    return status;
}

static void close_file(void *file)
{
    close(GPOINTER_TO_INT(file));
}

int step_plan_run(struct tool_call *call)
{
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_file);
    struct plan plan = {call, .environment = g_get_environ(), .files = files};
    int status = plan_and_run(&plan);
    g_strfreev(plan.environment);
    g_strfreev(plan.job_gpus);
    g_free(plan.gpus);
    return status;
}

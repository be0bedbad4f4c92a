#include "slurm/sbatch.h"

#include <inttypes.h>

#include "base/span.h"
#include "base/words.h"
#include "contract/explanation.h"
#include "slurm/command.h"
#include "slurm/job_script.h"

#define NO_SBATCH "cannot run sbatch"
/* Slurm opens a job's files before its script begins, and in 22.05 makes no folder for them. */
#define MAKE_FOLDERS \
    "command -p mkdir -p -- \"${1%/*}/\" \"${2%/*}/\" 2>/dev/null; shift 2; shopt -s execfail; " \
    "exec \"$@\"; echo " NO_SBATCH "; exit 127"

static void add_option(GPtrArray *words, const char *name, const char *value)
{
    if (value)
        g_ptr_array_add(words, g_strconcat("--", name, "=", value, NULL));
}

static void add_amount(GPtrArray *words, const char *name, int64_t amount)
{
    if (amount)
        g_ptr_array_add(words, g_strdup_printf("--%s=%" PRId64, name, amount));
}

/* The completion log cannot be read back if a name has a space. */
static char *job_name(const struct queue_call *call, const struct submission_row *submission)
{
    char *name = g_strconcat(job_label(call->name).text, ":", submission->name, NULL);
    for (char *at = name; *at; at++) {
        if (g_ascii_iscntrl(*at) || strchr(" |=", *at))
            *at = '_';
    }
    return name;
}

static void add_file(GPtrArray *words, const char *name, const char *path)
{
    if (!path)
        return;
    g_autoptr(GString) pattern = g_string_new(job_file_suits_slurm(path) ? path : "/dev/null");
    g_string_replace(pattern, "%", "%%", 0);
    add_option(words, name, pattern->str);
}

static bool is_in_folder(const char *path, const char *folder)
{
    g_autofree char *own = path ? g_path_get_dirname(path) : NULL;
    return !own || g_str_equal(own, folder) || g_str_equal(own, "/dev");
}

static GPtrArray *begin_words(const struct slurm_config *config,
                              const struct submission_row *submission,
                              const struct job_files *files)
{
    g_autofree char *program = slurm_command_path(config, "sbatch");
    if (is_in_folder(files->output, submission->directory) &&
        is_in_folder(files->error, submission->directory))
        return slurm_command_words(program, NULL);
    return slurm_command_words("/bin/bash", "-pc", MAKE_FOLDERS, "bash", files->output,
                               files->error ? files->error : files->output, program, NULL);
}

/* Without --ntasks there is one task on each node, which has all the job's CPUs there. */
static void add_tasks(GPtrArray *words, const struct queue_call *call,
                      const struct submission_row *submission)
{
    if (!submission->tasks) {
        add_amount(words, "ntasks-per-node", 1);
        add_amount(words, "cpus-per-task", call->cpus);
        return;
    }
    int most_on_node = (submission->tasks + submission->nodes - 1) / submission->nodes;
    int cpus_per_task = MAX(submission->cpus_per_task, 1) * (call->cpus / submission->cpus);
    add_amount(words, "ntasks", submission->tasks);
    /* srun warns of a count that does not come out even. */
    if (submission->tasks % submission->nodes == 0)
        add_amount(words, "ntasks-per-node", most_on_node);
    if (submission->cpus_per_task || cpus_per_task > 1)
        add_amount(words, "cpus-per-task", cpus_per_task);
    if (call->cpus > most_on_node * cpus_per_task)
        add_amount(words, "mincpus", call->cpus);
}

/* Without B: Slurm signals only what srun has started, and a job of one task seldom has any. */
static void add_warning(GPtrArray *words, const struct submission_row *submission)
{
    bool has_steps = submission->tasks > 1 || submission->nodes > 1;
    if (submission->warning_signal)
        g_ptr_array_add(words,
                        g_strdup_printf("--signal=%s%d@%d",
                                        submission->warns_leader_only || !has_steps ? "B:" : "",
                                        submission->warning_signal, submission->warning_before_s));
}

static char **make_argv(const struct slurm_config *config, const struct queue_call *call,
                        const struct submission_row *submission, const struct job_files *files)
{
    g_autofree char *name = job_name(call, submission);
    g_autofree char *comment = g_strconcat(MARK, call->mark, NULL);
    const char *type = submission->gpu_type;
    g_autofree char *gres =
        g_strdup_printf("gpu:%s%s%d", type ? type : "", type ? ":" : "", submission->gpus);
    GPtrArray *words = begin_words(config, submission, files);
    /* The engine gives up a sold-out node at once only if its jobs can be requeued. */
    g_ptr_array_extend_and_steal(
        words, slurm_command_words("--parsable", "--requeue", "--export=ALL", "--open-mode=append",
                                   submission->exclusive ? "--exclusive" : NULL, NULL));
    add_option(words, "job-name", name);
    add_option(words, "comment", comment);
    add_option(words, "chdir", submission->directory);
    add_file(words, "output", files->output);
    add_file(words, "error", files->error);
    add_option(words, "nodelist", call->nodes);
    add_option(words, "partition", call->partition);
    add_option(words, "account", submission->account);
    add_option(words, "qos", submission->qos);
    add_option(words, "constraint", submission->features);
    add_option(words, "gres", submission->gpus ? gres : NULL);
    add_amount(words, "nodes", submission->nodes);
    add_tasks(words, call, submission);
    add_amount(words, "mem", submission->memory_mib);
    add_amount(words, "mem-per-cpu", call->memory_per_cpu_mib);
    add_amount(words, "tmp", submission->scratch_mib);
    add_amount(words, "time", (call->time_ms + MINUTE_MS - 1) / MINUTE_MS);
    add_warning(words, submission);
    g_ptr_array_add(words, NULL);
    return (char **)g_ptr_array_free(words, FALSE);
}

static bool steers_sbatch(const char *variable)
{
    static const char *const prefixes[] = {"SBATCH_",         "SLURM_CLUSTERS=",     "SLURM_HINT=",
                                           "SLURM_HOSTFILE=", "SLURM_DEBUG_FLAGS=",  "SLURM_UMASK=",
                                           "SLURM_JWT=",      "_SLURM_SPANK_OPTION_"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        if (g_str_has_prefix(variable, prefixes[i]))
            return true;
    }
    return false;
}

/* What would change sbatch's request reaches the job through the script instead. */
static char **divert_variables(const char *packed, GString *script)
{
    g_auto(GStrv) given = words_unpack(packed);
    GPtrArray *kept = g_ptr_array_new();
    for (char **variable = given; *variable; variable++) {
        if (steers_sbatch(*variable))
            job_script_export(script, *variable);
        else
            g_ptr_array_add(kept, g_strdup(*variable));
    }
    g_ptr_array_add(kept, NULL);
    return (char **)g_ptr_array_free(kept, FALSE);
}

static char **set_job_variables(char **environment, const struct queue_call *call)
{
    bool in_array = call->name.task != NO_TASK;
    g_autofree char *task = g_strdup_printf("%d", call->name.task);
    g_autofree char *attempt = g_strdup_printf("%d", call->attempt);
    struct job_label job = job_label(call->name);
    struct job_label array = job_label((struct job_name){call->name.id, NO_TASK});
    const char *const variables[][2] = {
        {"FRESHET_JOB_ID", job.text},
        {"FRESHET_ARRAY_ID", in_array ? array.text : NULL},
        {"FRESHET_TASK_ID", in_array ? task : NULL},
        {"FRESHET_ATTEMPT", attempt},
        {"FRESHET_NODELIST", call->nodes},
        {"CUDA_VISIBLE_DEVICES"},
        {"ROCR_VISIBLE_DEVICES"},
        {"HIP_VISIBLE_DEVICES"},
        {"GPU_DEVICE_ORDINAL"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        environment = g_environ_unsetenv(environment, variables[i][0]);
        if (variables[i][1])
            environment = g_environ_setenv(environment, variables[i][0], variables[i][1], TRUE);
    }
    return environment;
}

struct sbatch sbatch_prepare(const struct slurm_config *config, const struct queue_call *call,
                             const struct submission_row *submission,
                             const struct command_row *command)
{
    struct job_files files = job_files_of(submission, call->name.task);
    GString *script = job_script_new();
    char **environment = set_job_variables(divert_variables(command->environment, script), call);
    /* The job's own srun must be Slurm's. */
    g_autofree char *path = slurm_command_clean_path(g_environ_getenv(environment, "PATH"));
    if (*path)
        environment = g_environ_setenv(environment, "PATH", path, TRUE);
    job_script_finish(script, call, submission, command, &files);
    char **argv = make_argv(config, call, submission, &files);
    job_files_clear(&files);
    return (struct sbatch){argv, slurm_command_aim(config, environment),
                           g_string_free(script, FALSE)};
}

void sbatch_clear(struct sbatch *sbatch)
{
    g_strfreev(sbatch->argv);
    g_strfreev(sbatch->environment);
    g_free(sbatch->script);
}

/* The id is printed last, perhaps as ID;CLUSTER. 0 if it is not there. */
static uint32_t read_id(const char *said)
{
    g_autofree char *text = g_strchomp(g_strdup(said));
    const char *space = strrchr(text, ' ');
    struct span word = span_of(space ? space + 1 : text);
    int64_t id;
    bool is_id = span_take_number(&word, &id) && (span_length(word) == 0 || *word.start == ';');
    return is_id && id <= UINT32_MAX ? (uint32_t)id : 0;
}

struct receipt sbatch_cut_off(const char *said)
{
    if (strstr(said, "temporarily") || strstr(said, "queue full"))
        return (struct receipt){RECEIPT_BUSY, 0, "Slurm had no room for another job"};
    return (struct receipt){RECEIPT_UNKNOWN, 0, "sbatch was cut off"};
}

struct receipt sbatch_receipt(int status, const char *said)
{
    /* The first that matches is used. With any other words, the request may have arrived. */
    static const struct {
        const char *words;
        enum receipt_kind kind;
    } verdicts[] = {
        {"(connect failure)", RECEIPT_DEFERRED},
        {NO_SBATCH, RECEIPT_FAULT},
        {"Munge encode failed", RECEIPT_FAULT},
        {"Unable to process configuration file", RECEIPT_FAULT},
        {"Could not establish a configuration source", RECEIPT_FAULT},
        {"error while loading shared libraries", RECEIPT_FAULT},
        {"Unable to contact", RECEIPT_UNKNOWN},
        {"timed out", RECEIPT_UNKNOWN},
        {"Zero Bytes", RECEIPT_UNKNOWN},
        {"Communication", RECEIPT_UNKNOWN},
        {"Connection", RECEIPT_UNKNOWN},
        {"Unexpected m", RECEIPT_UNKNOWN},
        {"Message ", RECEIPT_UNKNOWN},
        {"Insane message", RECEIPT_UNKNOWN},
        {"authentication", RECEIPT_UNKNOWN},
        {"temporarily", RECEIPT_DEFERRED},
        {"standby mode", RECEIPT_DEFERRED},
        {"MaxSubmit", RECEIPT_DEFERRED},
        {"SubmitJobsLimit", RECEIPT_DEFERRED},
        {"partition not available", RECEIPT_DEFERRED},
        {"submissions disabled", RECEIPT_DEFERRED},
        {"try again", RECEIPT_DEFERRED},
        {"I/O error writing script", RECEIPT_FAULT},
        {"Plugin initialization failed", RECEIPT_FAULT},
        {"Incompatible versions", RECEIPT_FAULT},
        {"to database", RECEIPT_FAULT},
        {"Cannot allocate memory", RECEIPT_UNKNOWN},
        {"Too many open files", RECEIPT_UNKNOWN},
        {"No space left on device", RECEIPT_UNKNOWN},
        {"node configuration", RECEIPT_UNFIT},
        {"Invalid node name", RECEIPT_UNFIT},
        {"submission failed", RECEIPT_REFUSED},
        /* sbatch's own refusals */
        {"error: Invalid ", RECEIPT_REFUSED},
        {"error: invalid ", RECEIPT_REFUSED},
        {"cli_filter plugin terminated", RECEIPT_REFUSED},
        {"mutually exclusive", RECEIPT_REFUSED},
    };
    uint32_t id = status == 0 ? read_id(said) : 0;
    if (id)
        return (struct receipt){RECEIPT_ACCEPTED, id, ""};
    for (size_t i = 0; status != 0 && i < G_N_ELEMENTS(verdicts); i++) {
        if (strstr(said, verdicts[i].words))
            return (struct receipt){verdicts[i].kind, 0, said};
    }
    return (struct receipt){RECEIPT_UNKNOWN, 0, *said ? said : "sbatch said nothing"};
}

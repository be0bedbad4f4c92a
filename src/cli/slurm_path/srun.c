/* Inside a job, srun starts a step. Outside one, it does as `freshet run` with a job that is only
 * such a step. */
#include "base/environment.h"
#include "cli/queue/run.h"
#include "cli/slurm_path/job_options.h"
#include "cli/slurm_path/job_request.h"
#include "cli/slurm_path/step_plan.h"
#include "run/attachment.h"

static const struct tool_option options[] = {
    {"help", 'h', .fate = FATE_MOOT},
    {"jobid", 0, FORM_VALUE},
    {"kill-on-bad-exit", 'K', FORM_OPTIONAL},
    {"label", 'l'},
    {"overlap"},
    {"pty", 0, FORM_OPTIONAL},
    {"wait", 'W', FORM_VALUE},
    {"cpu-bind", 0, FORM_VALUE, FATE_MOOT},
    {"cpu_bind", 0, FORM_VALUE, FATE_MOOT},
    {"disable-status", 'X', .fate = FATE_MOOT},
    {"exact", .fate = FATE_MOOT},
    {"preserve-env", 'E', .fate = FATE_MOOT},
    {"quit-on-interrupt", .fate = FATE_MOOT},
    {"unbuffered", 'u', .fate = FATE_MOOT},
    {"whole", .fate = FATE_MOOT},
    {"accel-bind", 0, FORM_VALUE, FATE_NOTED},
    {"bcast", 0, FORM_OPTIONAL, FATE_NOTED, "the job has one node"},
    {"msg-timeout", 0, FORM_VALUE, FATE_NOTED},
    {"slurmd-debug", 0, FORM_VALUE, FATE_NOTED},
    {"threads", 'T', FORM_VALUE, FATE_NOTED},
    {"x11", 0, FORM_OPTIONAL, FATE_NOTED, "the job has your DISPLAY"},
    {"epilog", 0, FORM_VALUE, FATE_REFUSED},
    {"het-group", 0, FORM_VALUE, FATE_REFUSED},
    {"immediate", 'I', FORM_OPTIONAL, FATE_REFUSED},
    {"mpi", 0, FORM_VALUE, FATE_REFUSED, "it has no PMI server; start MPI programs with mpirun"},
    {"multi-prog", .fate = FATE_REFUSED},
    {"prolog", 0, FORM_VALUE, FATE_REFUSED},
    {"relative", 'r', FORM_VALUE, FATE_REFUSED, "the job has one node"},
    {"resv-ports", 0, FORM_OPTIONAL, FATE_REFUSED},
    {"task-epilog", 0, FORM_VALUE, FATE_REFUSED},
    {"task-prolog", 0, FORM_VALUE, FATE_REFUSED},
    {NULL},
};

/* Moves the options that belong to the step from the job's to the words of the srun inside it. */
static char **make_inner_command(struct tool_call *call)
{
    static const char *const of_step[] = {"output",           "error", "input", "label",
                                          "kill-on-bad-exit", "wait"};
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_autofree char *folder = tool_folder();
    g_autofree char *self = g_build_filename(folder, call->tool->name, NULL);
    g_strv_builder_add(words, self);
    for (size_t i = 0; i < G_N_ELEMENTS(of_step); i++) {
        const char *value = option_text(call->given, of_step[i]);
        g_autofree char *word = g_strconcat("--", of_step[i], value ? "=" : NULL, value, NULL);
        if (g_hash_table_remove(call->given, of_step[i]))
            g_strv_builder_add(words, word);
    }
    if (option_has(call->given, "pty"))
        g_strv_builder_add(words, "--pty");
    g_strv_builder_add(words, "--");
    for (char **word = call->operands; *word; word++)
        g_strv_builder_add(words, *word);
    return g_strv_builder_end(words);
}

static int run_as_job(struct tool_call *call)
{
    if (tool_open(call) < 0)
        return -1;
    if (option_has(call->given, "jobid"))
        return error_set(call->err, ERROR_INVALID,
                         "--jobid is not supported by Freshet's queue: a step starts only from "
                         "inside its job");
    g_auto(GStrv) command = make_inner_command(call);
    g_hash_table_insert(call->given, "output", g_strdup(NO_OUTPUT_FILE));
    g_autofree char *name = g_path_get_basename(*call->operands);
    json_auto_t *request = job_request_make(call, name, command);
    if (!request)
        return -1;
    tool_print_notes(call);
    return run_attached(&call->invocation, request, option_has(call->given, "pty"));
}

static int run(struct tool_call *call)
{
    g_autoptr(GHashTable) typed = call->given;
    call->given = options_new();
    if (job_options_overlay(call->given, typed, call->err) < 0 ||
        options_judge(call->tables, call->given, call->notes, call->err) < 0)
        return -1;
    if (!*call->operands || !**call->operands)
        return error_set(call->err, ERROR_INVALID, "No command given to execute");
    if (option_has(call->given, "array"))
        return error_set(call->err, ERROR_INVALID, "--array is for sbatch");
    if (g_strv_contains((const char *const *)call->operands, ":"))
        return error_set(call->err, ERROR_INVALID,
                         "a heterogeneous step (\":\") is not supported by Freshet's queue");
    return environment_get("FRESHET_JOB_ID") ? step_plan_run(call) : run_as_job(call);
}

const struct slurm_tool srun_tool = {"srun", "COMMAND [ARGUMENT...]", options, job_options, run};

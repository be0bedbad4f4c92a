#include "cli/slurm_path/tool.h"

#include <stdio.h>
#include <sys/auxv.h>

#include "base/each.h"
#include "base/text.h"

#define MAX_MESSAGE_BYTES 2048

const struct slurm_tool *const slurm_tools[] = {
    &sacct_tool, &sbatch_tool, &scancel_tool, &scontrol_tool,
    &sinfo_tool, &squeue_tool, &srun_tool,    NULL,
};

static const struct tool_option common_options[] = {
    {"help"}, {"usage", .fate = FATE_MOOT}, {"version", 'V'}, {"verbose", 'v', .fate = FATE_MOOT},
    {NULL},
};

const struct slurm_tool *slurm_tool_find(const char *name)
{
    for (const struct slurm_tool *const *tool = slurm_tools; *tool; tool++) {
        if (g_str_equal((*tool)->name, name))
            return *tool;
    }
    return NULL;
}

char *tool_folder(void)
{
    /* Unlike argv[0], this has the folder even if the shell found it on PATH. */
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    g_autofree char *folder = g_path_get_dirname(path ? path : ".");
    return g_canonicalize_filename(folder, NULL);
}

int tool_check_queue(const struct config *config, struct error *err)
{
    if (config->queue.run_on != RUN_ON_SLURM)
        return 0;
    return error_set(err, ERROR_INVALID,
                     "`freshet slurm-path` is for a local queue, and %s has `run_on: slurm`; use "
                     "Slurm's own commands, with no folder of slurm-path on PATH",
                     config->path);
}

int tool_open(struct tool_call *call)
{
    struct invocation *invocation = &call->invocation;
    if (!invocation->config) {
        g_autofree char *folder = tool_folder();
        g_autofree char *link = g_build_filename(folder, CONFIG_LINK, NULL);
        invocation->config_given = g_file_read_link(link, NULL);
        if (command_load_config(invocation) < 0)
            return -1;
    }
    return tool_check_queue(invocation->config, call->err);
}

json_t *tool_ask(struct tool_call *call, struct question *question)
{
    if (tool_open(call) < 0)
        return NULL;
    return queue_client_ask(call->invocation.config, question, call->err);
}

json_t *tool_nodes(struct tool_call *call)
{
    json_auto_t *request = json_pack("{s:s}", "request", "resources");
    json_auto_t *answer = tool_ask(call, &(struct question){request});
    json_t *nodes = json_object_get(answer, "nodes");
    if (answer && json_array_size(nodes) == 0)
        error_set(call->err, ERROR_NOT_FOUND, "the queue has no node");
    return json_array_size(nodes) > 0 ? json_incref(nodes) : NULL;
}

void tool_say(const struct tool_call *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *line = text_printable(raw, MAX_MESSAGE_BYTES);
    fprintf(stderr, "%s: %s\n", call->tool->name, line);
}

void tool_note(struct tool_call *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_ptr_array_add(call->notes, g_strdup_vprintf(format, args));
    va_end(args);
}

void tool_print_notes(struct tool_call *call)
{
    EACH (const char, note, call->notes) {
        if (!option_has(call->given, "quiet"))
            tool_say(call, "note: %s", note);
    }
    g_ptr_array_set_size(call->notes, 0);
}

void tool_print_error(struct tool_call *call)
{
    if (call->err->kind)
        tool_say(call, "error: %s", call->err->text);
    call->err->kind = 0;
}

static int print_help(const struct tool_call *call)
{
    const struct slurm_tool *tool = call->tool;
    printf("Usage: %s [OPTION...] %s\n\nSlurm's %s for Freshet's queue, where job f7 is 7. The "
           "options mean what they do in Slurm.\n\n",
           tool->name, tool->operands ? tool->operands : "", tool->name);
    options_print_help(call->tables);
    return EXIT_DONE;
}

static int parse_and_run(struct tool_call *call)
{
    const struct slurm_tool *tool = call->tool;
    bool takes_command = tool->job_options != NULL;
    call->operands = options_read(call->tables, call->words, takes_command, call->given, call->err);
    if (!call->operands)
        return -1;
    if (option_has(call->given, "help") || option_has(call->given, "usage"))
        return print_help(call);
    if (option_has(call->given, "version")) {
        puts("slurm " SLURM_RELEASE);
        return EXIT_DONE;
    }
    if (*call->operands && !tool->operands)
        return error_set(call->err, ERROR_INVALID, "unexpected argument '%.80s'", *call->operands);
    /* The others first gather their options from more places. */
    if (!takes_command && options_judge(call->tables, call->given, call->notes, call->err) < 0)
        return -1;
    tool_print_notes(call);
    return tool->run(call);
}

int slurm_tool_run(const struct slurm_tool *tool, char **words)
{
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    struct tool_call call = {tool,
                             {common_options, tool->options, tool->job_options},
                             words,
                             options_new(),
                             .notes = notes};
    call.err = &call.invocation.error;
    command_fail_when_out_of_memory(&call.invocation);
    int status = parse_and_run(&call);
    tool_print_error(&call);
    g_strfreev(call.operands);
    g_hash_table_unref(call.given);
    return command_finish(&call.invocation, status < 0 ? EXIT_FAILED : status);
}

#include <stdio.h>

#include "base/file.h"
#include "base/words.h"
#include "cli/queue/self_start.h"
#include "cli/slurm_path/directives.h"
#include "cli/slurm_path/job_options.h"
#include "cli/slurm_path/job_request.h"
#include "cli/slurm_path/listing.h"

static const struct tool_option options[] = {
    {"help", 'h', .fate = FATE_MOOT},
    {"get-user-env", 0, FORM_OPTIONAL, .variable = "GET_USER_ENV"},
    {"ignore-pbs", .variable = "IGNORE_PBS"},
    {"no-requeue", .variable = "NO_REQUEUE"},
    {"parsable"},
    {"wait", 'W', .variable = "WAIT"},
    {"wrap", 0, FORM_VALUE},
    {"wait-all-nodes", 0, FORM_VALUE, FATE_MOOT},
    {"kill-on-invalid-dep", 0, FORM_VALUE, FATE_NOTED, "such a job is always cancelled"},
    {"requeue", 0, FORM_FLAG, FATE_NOTED, "only `scontrol requeue` requeues a job", "REQUEUE"},
    {"batch", 0, FORM_VALUE, FATE_REFUSED, "its nodes have no features", "BATCH"},
    {"export-file", 0, FORM_VALUE, FATE_REFUSED, "use --export"},
    {NULL},
};

/* As in Slurm, a name that is no file here is looked for on PATH. */
static char *find_script(const char *name)
{
    bool is_here = strchr(name, '/') || g_file_test(name, G_FILE_TEST_EXISTS);
    g_autofree char *on_path = is_here ? NULL : g_find_program_in_path(name);
    return g_canonicalize_filename(on_path ? on_path : name, NULL);
}

/* `path` is NULL for standard input. */
static GString *read_script(const char *path, struct error *err)
{
    g_autoptr(GString) script = path ? file_read(path, MAX_SCRIPT_BYTES, err)
                                     : file_read_stream(stdin, MAX_SCRIPT_BYTES, err);
    if (script && directives_check_script(script, err) == 0)
        return g_steal_pointer(&script);
    error_wrap(err, "%s", path ? path : "the script on standard input");
    return NULL;
}

static int take_directives(struct tool_call *call, const struct directives *found, GHashTable *into)
{
    g_auto(GStrv) rest =
        options_read(call->tables, (char **)found->words->pdata, true, into, call->err);
    if (!rest)
        return error_wrap(call->err, "in an #SBATCH line");
    if (*rest && (g_str_equal(*rest, "hetjob") || g_str_equal(*rest, "packjob")))
        return error_set(call->err, ERROR_INVALID,
                         "#SBATCH %s is not supported by Freshet's queue: a job has one part",
                         *rest);
    if (*rest)
        return error_set(call->err, ERROR_INVALID, "Invalid directive found in batch script: %.80s",
                         *rest);
    if (found->late_line)
        tool_note(call, "the #SBATCH of line %d is ignored, as in Slurm: it follows a command",
                  found->late_line);
    if (found->indented_line)
        tool_note(call, "the #SBATCH of line %d is ignored, as in Slurm: it is indented",
                  found->indented_line);
    return 0;
}

/* Slurm would translate such lines. Beside #SBATCH lines, they are meant for another cluster. */
static int check_foreign_lines(struct tool_call *call, const struct directives *found)
{
    if (!found->foreign_line || option_has(call->given, "ignore-pbs"))
        return 0;
    if (!found->words->pdata[0])
        return error_set(
            call->err, ERROR_INVALID,
            "line %d: #PBS and #BSUB lines are not supported by Freshet's queue; write "
            "#SBATCH lines, or add --ignore-pbs",
            found->foreign_line);
    tool_note(call, "#PBS and #BSUB lines are ignored");
    return 0;
}

/* The command line beats the environment, which beats the script. */
static int merge_options(struct tool_call *call, const struct directives *found)
{
    g_autoptr(GHashTable) of_script = options_new();
    g_autoptr(GHashTable) of_variables = options_new();
    options_read_variables(call->tables, "SBATCH_", of_variables);
    if (take_directives(call, found, of_script) < 0)
        return -1;
    g_autoptr(GHashTable) typed = call->given;
    call->given = options_new();
    if (job_options_overlay(call->given, of_script, call->err) < 0 ||
        job_options_overlay(call->given, of_variables, call->err) < 0 ||
        job_options_overlay(call->given, typed, call->err) < 0 ||
        check_foreign_lines(call, found) < 0)
        return -1;
    return options_judge(call->tables, call->given, call->notes, call->err);
}

static int gather_options(struct tool_call *call, const char *script)
{
    struct directives found;
    int result = directives_read(script, &found, call->err) < 0 ? -1 : merge_options(call, &found);
    g_ptr_array_unref(found.words);
    return result;
}

/* The highest exit code of its tasks. One that ended otherwise counts as 1. */
static void keep_worst(const struct listed_job *job, void *arg)
{
    int *worst = arg;
    *worst = MAX(*worst, (int)protocol_get_integer(job->item, "exit_code"));
}

static int wait_for(struct tool_call *call, struct job_name name)
{
    json_auto_t *request = json_pack("{s:s, s:s}", "request", "wait", "jobs", job_label(name).text);
    if (queue_client_wait(&call->invocation, request) == EXIT_DONE)
        return EXIT_DONE;
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof name);
    g_array_append_val(names, name);
    json_auto_t *filter = json_pack("{s:[s]}", "states", job_state_name(JOB_STATE_FAILED));
    int worst = EXIT_FAILED;
    if (call->err->kind ||
        listing_visit(call, &(struct listing_query){filter, names}, keep_worst, &worst) < 0)
        return -1;
    return worst;
}

static int submit(struct tool_call *call, json_t *request, const char *script)
{
    g_autofree char *packed = words_pack((const char *[]){script, NULL});
    json_object_set_new(request, "script", json_string_nocheck(packed));
    struct question question = {request};
    json_auto_t *result = tool_ask(call, &question);
    if (question.answered)
        self_start_warn_if_outdated(call->invocation.config);
    if (!result)
        return error_wrap(call->err, question.connected && !question.answered
                                         ? "the job may or may not be queued; see squeue"
                                         : "Batch job submission failed");
    struct job_name name;
    if (job_name_parse(protocol_get_text(result, "id"), &name, call->err) < 0)
        return -1;
    /* Snakemake takes the last word of both streams together for the job's id. */
    tool_print_notes(call);
    if (option_has(call->given, "parsable"))
        printf("%" G_GINT64_FORMAT "\n", name.id);
    else if (!option_has(call->given, "quiet"))
        printf("Submitted batch job %" G_GINT64_FORMAT "\n", name.id);
    fflush(stdout);
    return option_has(call->given, "wait") ? wait_for(call, name) : EXIT_DONE;
}

static int run(struct tool_call *call)
{
    g_autofree char *wrapped = g_strdup(g_hash_table_lookup(call->given, "wrap"));
    const char *first = *call->operands;
    if (tool_open(call) < 0)
        return -1;
    if (g_strcmp0(first, ":") == 0)
        return error_set(call->err, ERROR_INVALID,
                         "a heterogeneous job is not supported by Freshet's queue");
    if (wrapped && first)
        return error_set(call->err, ERROR_INVALID,
                         "Script arguments not permitted with --wrap option");
    g_autofree char *path = first ? find_script(first) : NULL;
    g_autoptr(GString) script =
        wrapped ? g_string_new("#!/bin/sh\n") : read_script(path, call->err);
    if (!script || gather_options(call, script->str) < 0)
        return -1;
    if (wrapped)
        g_string_append_printf(script, "%s\n", wrapped);
    g_autofree char *name = g_path_get_basename(first ? first : wrapped ? "wrap" : "sbatch");
    g_auto(GStrv) arguments = g_strdupv(first ? call->operands : (char *[]){name, NULL});
    if (path) {
        g_free(*arguments);
        *arguments = g_steal_pointer(&path);
    }
    json_auto_t *request = job_request_make(call, name, arguments);
    return request ? submit(call, request, script->str) : -1;
}

const struct slurm_tool sbatch_tool = {"sbatch", "[SCRIPT [ARGUMENT...]]", options, job_options,
                                       run};

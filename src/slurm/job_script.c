#include "slurm/job_script.h"

#include <inttypes.h>

#include "base/words.h"
#include "contract/output.h"

/* Unlike dash, bash passes on variables with any name, such as exported functions; with -p it acts
 * on none of them. */
#define SCRIPT_START "#!/bin/bash -p\n"

/* Touches the log $1, whose time tells a later daemon that the job began. It also empties it,
 * unless it has changed since the time $2: then another task has it, or an earlier run that nobody
 * saw. Its age is by its file server's clock, which may count whole seconds. */
#define BEGIN_LOG \
    "begin_log() (\n" \
    "    PATH=/usr/bin:/bin\n" \
    "    [ -f \"$1\" ] || exit\n" \
    "    [ -s \"$1\" ] && [ \"$2\" ] && [ -z \"$SLURM_RESTART_COUNT\" ] || exec touch \"$1\"\n" \
    "    exec 9>>\"$1\"\n" \
    "    flock -w 2 9\n" \
    "    before=$(date -r \"$1\" +%s%3N) && touch \"$1\" && after=$(date -r \"$1\" +%s%3N) &&\n" \
    "        ((after - before > $(date +%s%3N) - $2 + (after % 1000 ? 0 : 2000))) && : >\"$1\"\n" \
    ") 2>/dev/null\n"

struct job_files job_files_of(const struct submission_row *submission, int task)
{
    struct job_files files = {output_path(submission, task),
                              output_expand(submission, submission->error, task),
                              output_expand(submission, submission->input, task)};
    if (g_strcmp0(files.error, files.output) == 0)
        g_clear_pointer(&files.error, g_free);
    return files;
}

void job_files_clear(struct job_files *files)
{
    g_free(files->output);
    g_free(files->error);
    g_free(files->input);
}

/* From 25.11 no pattern yields a backslash. */
bool job_file_suits_slurm(const char *path)
{
    return !strchr(path, '\\');
}

GString *job_script_new(void)
{
    return g_string_new(SCRIPT_START);
}

/* Plain ASCII on one line, since sbatch refuses a script with a DOS line break. */
static void append_quoted(GString *script, const char *word)
{
    g_string_append(script, " $'");
    for (const char *at = word; *at; at++) {
        if (g_ascii_isprint(*at) && !strchr("\\'", *at))
            g_string_append_c(script, *at);
        else
            g_string_append_printf(script, "\\x%02x", (unsigned char)*at);
    }
    g_string_append_c(script, '\'');
}

static void append_line(GString *script, const char *start, const char *word, const char *end)
{
    g_string_append(script, start);
    append_quoted(script, word);
    g_string_append_printf(script, "%s\n", end);
}

void job_script_export(GString *script, const char *variable)
{
    append_line(script, "export", variable, "");
}

static void append_log(GString *script, const struct queue_call *call,
                       const struct submission_row *submission, const char *pattern,
                       const char *path)
{
    bool keeps = submission->appends || call->attempt > 1 ||
                 (call->array_has_begun && output_pattern_is_shared(submission, pattern));
    g_autofree char *since = g_strdup_printf(" %" PRId64, submission->submitted_ms);
    append_line(script, "begin_log", path, keeps ? "" : since);
}

static void append_files(GString *script, const struct queue_call *call,
                         const struct submission_row *submission, const struct job_files *files)
{
    if (!job_file_suits_slurm(files->output))
        append_line(script, "exec >>", files->output,
                    files->error ? " || exit 126" : " 2>&1 || exit 126");
    if (files->error && !job_file_suits_slurm(files->error))
        append_line(script, "exec 2>>", files->error, " || exit 126");
    g_string_append(script, BEGIN_LOG);
    append_log(script, call, submission, submission->output, files->output);
    if (files->error)
        append_log(script, call, submission, submission->error, files->error);
    /* Slurm would not say which file it could not open. */
    if (files->input)
        append_line(script, "exec <", files->input, " || exit 126");
}

void job_script_finish(GString *script, const struct queue_call *call,
                       const struct submission_row *submission, const struct command_row *command,
                       const struct job_files *files)
{
    g_auto(GStrv) arguments = words_unpack(command->arguments);
    if (!submission->gpus)
        g_string_append(script, "export CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=\n");
    append_files(script, call, submission, files);
    /* Where the node lacks the directory, Slurm would run the job in /tmp. */
    append_line(script, "cd --", submission->directory, " || exit 126");
    g_string_append(script, "exec --");
    for (char **argument = arguments; *argument; argument++)
        append_quoted(script, *argument);
    g_string_append_c(script, '\n');
}

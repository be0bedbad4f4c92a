#include "cli/queue/submit.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/words.h"
#include "cli/queue/queue_client.h"
#include "cli/queue/self_start.h"
#include "cli/queue/submit_lines.h"
#include "cli/queue/submit_program.h"
#include "contract/each_line.h"
#include "contract/output.h"
#include "queue/request.h"

void submit_form_clear(struct submit_form *form)
{
    json_decref(form->request);
    for (size_t i = 0; i < SUBMIT_TEXTS; i++)
        g_free(form->texts[i]);
}

static void set_words(json_t *request, const char *key, const char *const *words)
{
    g_autofree char *packed = words_pack(words);
    json_object_set_new(request, key, json_string_nocheck(packed));
}

static char **make_arguments(char *const *texts, const struct invocation *invocation,
                             struct error *err)
{
    char **operands = invocation->operands, *script = texts[SUBMIT_SCRIPT];
    if (!script && !*operands && texts[SUBMIT_LINES])
        script = "eval \"$" LINE_VARIABLE "\"";
    if (script && *operands)
        error_set(err, ERROR_INVALID, "give --wrap or a command, not both");
    else if (!script && (!*operands || !**operands))
        error_set(err, ERROR_INVALID, "name a command, as in `freshet %s -- python train.py`",
                  invocation->command->name);
    else
        return g_strdupv(script ? (char *[]){"/bin/sh", "-c", script, NULL} : operands);
    return NULL;
}

static void set_surroundings(struct submit_form *form, const char *directory, const char *program)
{
    char **texts = form->texts;
    g_autofree char *usual_name = g_path_get_basename(program                ? program
                                                      : texts[SUBMIT_SCRIPT] ? "wrap"
                                                                             : texts[SUBMIT_LINES]);
    set_words(form->request, "texts",
              (const char *[]){directory,
                               texts[SUBMIT_OUTPUT] ? texts[SUBMIT_OUTPUT] : DEFAULT_OUTPUT,
                               texts[SUBMIT_NAME] ? texts[SUBMIT_NAME] : usual_name,
                               texts[SUBMIT_ERROR] ? texts[SUBMIT_ERROR] : "",
                               texts[SUBMIT_INPUT] ? texts[SUBMIT_INPUT] : "", NULL});
    set_words(form->request, "environment", (const char *const *)environ);
    mode_t mask = umask(0);
    umask(mask);
    json_object_set_new(form->request, "umask", json_integer(mask));
}

static void remark_on_signal(const json_t *request, const struct queue_config *queue)
{
    int64_t time_ms = protocol_get_integer(json_object_get(request, "wishes"), "time_ms");
    bool has_limit =
        time_ms ? time_ms != TIME_UNLIMITED : queue->default_time_ms || queue->max_time_ms;
    if (!has_limit && protocol_get_integer(json_object_get(request, "conduct"), "signal"))
        command_remark("warning: --signal is sent before the time limit, and this job has none.");
}

int submit_form_complete(struct submit_form *form, struct invocation *invocation)
{
    struct error *err = &invocation->error;
    const char *lines = form->texts[SUBMIT_LINES], *given = form->texts[SUBMIT_DIRECTORY];
    g_auto(GStrv) arguments = make_arguments(form->texts, invocation, err);
    if (!arguments || (lines && submit_lines_place(&arguments, err) < 0))
        return EXIT_USAGE;
    g_autofree char *directory = realpath(given ? given : ".", NULL);
    if (!directory) {
        error_set(err, ERROR_NOT_FOUND, "%s: %s", given ? given : "the current folder",
                  g_strerror(errno));
        return EXIT_FAILED;
    }
    bool are_commands = !*invocation->operands && !form->texts[SUBMIT_SCRIPT];
    if ((lines && submit_lines_read(form->request, lines, are_commands, err) < 0) ||
        submit_program_prepare(&arguments, directory, err) < 0 ||
        command_load_config(invocation) < 0)
        return EXIT_FAILED;
    remark_on_signal(form->request, &invocation->config->queue);
    set_words(form->request, "arguments", (const char *const *)arguments);
    set_surroundings(form, directory, invocation->operands[0]);
    json_object_set_new(form->request, "request", json_string("submit"));
    return EXIT_DONE;
}

json_t *submit_form_send(const struct submit_form *form, struct invocation *invocation)
{
    struct question question = {form->request};
    json_t *result = queue_client_ask(invocation->config, &question, &invocation->error);
    if (question.answered)
        self_start_warn_if_outdated(invocation->config);
    if (!result && question.connected && !question.answered)
        error_wrap(&invocation->error, "the job may or may not be queued; see `freshet jobs`");
    if (!result && form->texts[SUBMIT_LINES] && strstr(invocation->error.text, "request is larger"))
        error_wrap(&invocation->error, "--each-line: split the file, which is sent whole");
    return result;
}

static int run(struct invocation *invocation)
{
    g_auto(submit_form_t) form = {0};
    form.request = submit_options_parse(invocation, form.texts);
    int status = form.request ? submit_form_complete(&form, invocation) : EXIT_USAGE;
    if (status != EXIT_DONE)
        return status;
    json_auto_t *result = submit_form_send(&form, invocation);
    if (!result)
        return EXIT_FAILED;
    const char *name = protocol_get_text(result, "id");
    if (invocation->json)
        command_print_json(result);
    else
        command_print_line("%s", name);
    if (!json_object_get(form.request, "wait"))
        return EXIT_DONE;
    fflush(stdout);
    json_auto_t *wait = json_pack("{s:s, s:s}", "request", "wait", "jobs", name);
    return queue_client_wait(invocation, wait);
}

const struct command submit_command = {
    .name = "submit",
    .operands = "-- COMMAND [ARGUMENT...]",
    .summary = "Queue a command, and print the job's name",
    .details =
        "The job runs in this folder and environment, with no shell. In the output's name, %j is\n"
        "the job, %A its array, %a its task, %x its name and %u its user.\n"
        "With --each-line, the line takes the place of {} in the command, or else is its last\n"
        "argument. With no command, each line is one for sh.\n"
        "These of sbatch's work too: --gres=gpu:N, -n, -c, --mem-per-cpu, --tmp, --job-name,\n"
        "--input, --open-mode, --dependency with afterok, afterany or afternotok, and --parsable.",
    .run = run,
};

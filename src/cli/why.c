#include <stdio.h>
#include <string.h>

#include "base/protocol.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/queue/queue_client.h"
#include "cli/when.h"
#include "cli/why_slurm.h"
#include "config/load.h"
#include "contract/explanation.h"
#include "slurm/jobs.h"

#define SUBJECT "The job"

static json_t *why_queued(const struct config *config, const char *name, struct error *err)
{
    json_auto_t *request = json_pack("{s:s, s:s}", "request", "why-queued", "jobs", name);
    struct question question = {request};
    json_t *answer = queue_client_ask(config, &question, err);
    const char *limited = protocol_get_text(answer, "limited_slurm_job");
    if (limited) {
        why_slurm_correct_queued(config, limited, answer);
        json_object_del(answer, "limited_slurm_job");
    }
    if (answer || question.answered || question.elsewhere || err->kind != ERROR_UNAVAILABLE)
        return answer;
    struct explanation explanation = {0};
    explanation_say(&explanation, CAUSE_DAEMON_DOWN, ACTOR_ADMINISTRATOR,
                    "No job of the queue starts while there is %s.", err->text);
    answer = explanation_to_json(&explanation);
    explanation_clear(&explanation);
    err->kind = 0;
    return answer;
}

/* A job's name tells who knows about it. */
static const struct job_kind {
    bool (*is_name)(const char *name);
    json_t *(*explain)(const struct config *config, const char *name, struct error *err);
} job_kinds[] = {
    {slurm_is_job_label, why_slurm},
    {job_name_is_valid, why_queued},
};

static const struct job_kind *find_kind(char **operands, struct error *err)
{
    if (g_strv_length(operands) != 1) {
        error_set(err, ERROR_INVALID, "name one job, as in `freshet why 812`");
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(job_kinds); i++) {
        if (job_kinds[i].is_name(operands[0]))
            return &job_kinds[i];
    }
    error_set(err, ERROR_INVALID, "'%s' is no job; one looks like 812, 812_7, 812+1 or f7",
              operands[0]);
    return NULL;
}

/* A user can do nothing about a file that is private or wrong, and Slurm can still answer. */
static int load_any_config(struct invocation *invocation)
{
    if (command_load_config(invocation) == 0)
        return 0;
    if (invocation->config_given)
        return -1;
    g_autofree char *problem =
        text_printable(invocation->error.text, sizeof invocation->error.text);
    fprintf(stderr, "freshet: going on without the configuration: %s\n", problem);
    invocation->error.kind = 0;
    invocation->config = config_load(NULL, &invocation->error);
    return invocation->config ? 0 : -1;
}

static void print_fact(const char *heading, const char *text)
{
    if (text && *text)
        command_print_line("  %-15s %s", heading, text);
}

static void print_sentence(const json_t *answer)
{
    const char *summary = protocol_get_text(answer, "summary");
    const char *part = protocol_get_text(answer, "part");
    const char *job = part ? part : protocol_get_text(answer, "job");
    if (json_is_false(json_object_get(answer, "found")))
        command_print_line("%s", summary);
    else if (g_str_has_prefix(summary, SUBJECT))
        command_print_line("Job %s%s", job, summary + strlen(SUBJECT));
    else
        command_print_line("Job %s: %s", job, summary);
}

static void print_history(const json_t *answer)
{
    const char *code = protocol_get_text(answer, "code");
    const char *message = protocol_get_text(answer, "message");
    g_autofree char *words = g_strjoin(": ", code ? code : message, code ? message : NULL, NULL);
    print_fact(message ? "The cloud says:" : "Code:", words);
    g_autofree char *since = when_describe(answer, "since");
    print_fact("Since:", since);
    json_int_t attempts = protocol_get_integer(answer, "attempts");
    g_autofree char *count = attempts ? g_strdup_printf("%lld", attempts) : NULL;
    print_fact("Attempts:", count);
    g_autofree char *next_try = when_describe(answer, "next_try");
    print_fact("Next try:", next_try);
}

static void print_place(const json_t *answer)
{
    json_int_t place = protocol_get_integer(answer, "place");
    if (!place)
        return;
    g_autofree char *number = g_strdup_printf("%lld", place);
    g_autofree char *start = when_describe(answer, "expected_start");
    print_fact("Place in line:", number);
    print_fact("Expected start:", start ? start : "not known");
}

static void print_advice(const json_t *answer)
{
    const char *actor = protocol_get_text(answer, "who_must_act");
    print_fact("Waiting helps:",
               json_is_true(json_object_get(answer, "waiting_helps")) ? "yes" : "no");
    print_fact("Who must act:", g_strcmp0(actor, "user") == 0            ? "the job's owner"
                                : g_strcmp0(actor, "administrator") == 0 ? "an administrator"
                                                                         : "nobody");
    const json_t *alternative = json_object_get(answer, "alternative");
    const char *nodeset = protocol_get_text(alternative, "nodeset");
    const char *option = protocol_get_text(alternative, "option");
    g_autofree char *way = nodeset && option
                               ? g_strdup_printf("%s nodes, if submitted with %s", nodeset, option)
                               : NULL;
    print_fact("Could run on:", way);
}

static void print_boot_log(const json_t *answer)
{
    const char *log = protocol_get_text(answer, "boot_log");
    if (!log)
        return;
    command_print_line("  The last lines of a failed boot (`freshet console %s` has more):",
                       protocol_get_text(answer, "boot_instance"));
    g_auto(GStrv) lines = g_strsplit(log, "\n", -1);
    for (char **line = lines; *line; line++)
        command_print_line("    | %s", *line);
}

static void print_answer(const json_t *answer)
{
    print_sentence(answer);
    if (json_is_false(json_object_get(answer, "found")) ||
        cause_from_name(protocol_get_text(answer, "cause")) == CAUSE_NONE)
        return;
    print_history(answer);
    print_place(answer);
    print_advice(answer);
    print_boot_log(answer);
}

static int run(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    const struct job_kind *kind = find_kind(invocation->operands, &invocation->error);
    if (!kind)
        return EXIT_USAGE;
    if (load_any_config(invocation) < 0)
        return EXIT_FAILED;
    const char *name = invocation->operands[0];
    json_auto_t *found = kind->explain(invocation->config, name, &invocation->error);
    if (!found)
        return EXIT_FAILED;
    json_auto_t *answer = json_pack("{s:s}", "job", name);
    json_object_update(answer, found);
    json_object_update_missing_new(answer, json_pack("{s:n, s:n}", "boot_log", "boot_instance"));
    if (invocation->json)
        command_print_json(answer);
    else
        print_answer(answer);
    return EXIT_DONE;
}

const struct command why_command = {
    .name = "why",
    .operands = "JOB",
    .summary = "Say why a job waits, and what would help",
    .details = "JOB is a Slurm job such as 812, an array task 812_7, or a part 812+1;\n"
               "or a job of the queue, such as f7 or f7_3.\n"
               "Any user may ask, on any machine where squeue works. Any answer is exit status 0.",
    .run = run,
};

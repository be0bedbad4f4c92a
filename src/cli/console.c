#include <stdio.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/remote/place.h"
#include "cli/when.h"
#include "engine/boot_failure.h"

static void print_lines(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line && (**line || line[1]); line++) {
        g_autofree char *printable = text_printable(*line, G_MAXSIZE);
        printf("  | %s\n", printable);
    }
}

static const char *text_or(const json_t *answer, const char *key, const char *otherwise)
{
    const char *text = protocol_get_text(answer, key);
    return text ? text : otherwise;
}

static void print_heading(const json_t *answer)
{
    g_autofree char *failed = when_describe(answer, "failed");
    g_autofree char *kept_until = when_describe(answer, "kept_until");
    command_print_line("Instance %s (%s, pool %s/%s) is %s.", text_or(answer, "instance", "?"),
                       text_or(answer, "node", "no node"), text_or(answer, "nodeset", "-"),
                       text_or(answer, "pool", "-"), text_or(answer, "state", "?"));
    if (failed)
        command_print_line("It failed to boot at %s: %s.", failed, text_or(answer, "message", "?"));
    if (kept_until)
        command_print_line("You can log in to it at %s until %s.",
                           text_or(answer, "address", "its address"), kept_until);
}

static void print_answer(const json_t *answer)
{
    print_heading(answer);
    const json_t *report = json_object_get(answer, "report");
    if (json_is_object(report)) {
        const char *output = text_or(report, "output", "");
        command_print_line("Its step `%s` %s", text_or(report, "step", "?"),
                           *output ? "wrote last:" : "wrote nothing.");
        print_lines(output);
    }
    const char *console = protocol_get_text(answer, "console");
    if (!console)
        command_print_line("Its console is missing: %s", text_or(answer, "console_error", "?"));
    else
        command_print_line("%s", *console ? "Its console:" : "The cloud shows an empty console.");
    print_lines(console ? console : "");
}

static int run(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    if (g_strv_length(invocation->operands) != 1) {
        error_set(&invocation->error, ERROR_INVALID,
                  "name one node or instance, as in `freshet console gpu-3`");
        return EXIT_USAGE;
    }
    if (command_load_config(invocation) < 0)
        return EXIT_FAILED;
    json_auto_t *request = json_pack("{s:s, s:o}", "request", "console", "name",
                                     protocol_text(invocation->operands[0]));
    struct question question = {request, ASKED_CONSOLE_WAIT_MS + CLIENT_TIMEOUT_MS};
    json_auto_t *answer = place_ask(invocation->config, "console", &question, &invocation->error);
    if (!answer)
        return EXIT_FAILED;
    if (!protocol_get_text(answer, "console") && !protocol_get_text(answer, "failed")) {
        error_set(&invocation->error, ERROR_UNAVAILABLE, "cannot read the console of %s: %s",
                  text_or(answer, "instance", "?"), text_or(answer, "console_error", "?"));
        return EXIT_FAILED;
    }
    if (invocation->json)
        command_print_json(answer);
    else
        print_answer(answer);
    return EXIT_DONE;
}

const struct command console_command = {
    .name = "console",
    .operands = "NODE|INSTANCE",
    .summary = "Show the boot report and console of a failed or live instance",
    .details = "A node that is not up stands for its last failed boot. The console of a live\n"
               "instance is fetched from its cloud. For administrators.",
    .run = run,
};

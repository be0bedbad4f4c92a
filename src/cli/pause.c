/* pause, unpause and retry: one request each, answered once it is on disk. */
#include "base/each.h"
#include "cli/command.h"
#include "cli/remote/place.h"
#include "queue/selection.h"

static int send_request(struct invocation *invocation, const char *nodeset, const char *done)
{
    if (!invocation->config && command_load_config(invocation) < 0)
        return EXIT_FAILED;
    json_auto_t *request = json_pack("{s:s, s:o*}", "request", invocation->command->name, "nodeset",
                                     nodeset ? protocol_text(nodeset) : NULL);
    json_auto_t *result = place_ask(invocation->config, invocation->command->name,
                                    &(struct question){request}, &invocation->error);
    if (!result)
        return EXIT_FAILED;
    json_object_set_new(result, "summary", protocol_text(done));
    if (invocation->json)
        command_print_json(result);
    else
        command_print_line("%s", done);
    return EXIT_DONE;
}

static int run_pause(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    return send_request(invocation, NULL,
                        "Launches are paused until `freshet unpause`. Running jobs go on.");
}

static int run_unpause(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    return send_request(invocation, NULL, "Launches are allowed.");
}

/* A nodeset may be called f1 too, after the instance type. */
static bool names_jobs(const struct config *config, const char *word)
{
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (g_str_equal(nodeset->name, word))
            return false;
    }
    g_auto(job_selection_t) selection = {0};
    return *word && job_selection_parse(&selection, word, NULL, NULL) == 0;
}

static int run_retry(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    const char *nodeset = invocation->operands[0];
    if (nodeset && command_load_config(invocation) < 0)
        return EXIT_FAILED;
    if (nodeset && names_jobs(invocation->config, nodeset)) {
        g_autofree char *jobs = g_strjoinv(" ", invocation->operands);
        error_set(&invocation->error, ERROR_INVALID,
                  "`retry` is for cloud pools that have refused; to run a job again, use `freshet "
                  "rerun %s`",
                  jobs);
        return EXIT_FAILED;
    }
    if (nodeset && invocation->operands[1]) {
        error_set(&invocation->error, ERROR_INVALID, "name one nodeset, or none for all");
        return EXIT_USAGE;
    }
    g_autofree char *done = g_strdup_printf(
        "Each pool%s%s that had refused is tried again with the first job that waits for it.",
        nodeset ? " of " : "", nodeset ? nodeset : "");
    return send_request(invocation, nodeset, done);
}

const struct command pause_command = {
    .name = "pause",
    .summary = "Stop launching instances",
    .details = "Running jobs go on, idle instances are still terminated, and jobs that need new\n"
               "nodes wait. It lasts through restarts. For administrators.",
    .run = run_pause,
};

const struct command unpause_command = {
    .name = "unpause",
    .summary = "Allow launches again",
    .details = "For administrators.",
    .run = run_unpause,
};

const struct command retry_command = {
    .name = "retry",
    .operands = "[NODESET]",
    .summary = "Try the pools that have refused now, without waiting",
    .details = "Use it after raising a quota or mending credentials. For administrators.",
    .run = run_retry,
};

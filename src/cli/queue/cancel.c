#include "cli/queue/queue_client.h"

static int run(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    if (!invocation->operands[0]) {
        error_set(&invocation->error, ERROR_INVALID, "name a job, as in `freshet cancel f7`");
        return EXIT_USAGE;
    }
    json_auto_t *request = queue_client_request("cancel", invocation->operands, &invocation->error);
    if (!request)
        return EXIT_USAGE;
    if (command_load_config(invocation) < 0)
        return EXIT_FAILED;
    json_auto_t *result =
        queue_client_ask(invocation->config, &(struct question){request}, &invocation->error);
    if (result && invocation->json)
        command_print_json(result);
    return result ? EXIT_DONE : EXIT_FAILED;
}

const struct command cancel_command = {
    .name = "cancel",
    .operands = "JOB...",
    .summary = "End jobs of the queue, waiting or running",
    .details =
        "A running job's processes get TERM and then KILL; `freshet wait` returns once they\n"
        "are gone. If one of the jobs does not exist or is not yours, none is cancelled.",
    .run = run,
};

/* test-notify: the daemon sends the messages, so that its user and its environment are tried too.
 */
#include "cli/command.h"
#include "cli/remote/place.h"

#define ANSWER_TIMEOUT_MS MINUTE_MS /* longer than a delivery may take */

static int run(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    if (command_load_config(invocation) < 0)
        return EXIT_FAILED;
    json_auto_t *request = json_pack("{s:s}", "request", "test-notify");
    json_auto_t *result =
        place_ask(invocation->config, invocation->command->name,
                  &(struct question){request, ANSWER_TIMEOUT_MS}, &invocation->error);
    if (!result)
        return EXIT_FAILED;
    bool failed = false;
    size_t i;
    const json_t *receiver;
    json_array_foreach (json_object_get(result, "receivers"), i, receiver) {
        const char *problem = protocol_get_text(receiver, "problem");
        failed |= problem != NULL;
        if (!invocation->json)
            command_print_line("%s: %s", protocol_get_text(receiver, "name"),
                               problem ? problem : "delivered");
    }
    if (invocation->json)
        command_print_json(result);
    return failed ? EXIT_FAILED : EXIT_DONE;
}

const struct command test_notify_command = {
    .name = "test-notify",
    .summary = "Send a test message to each receiver under notify",
    .details =
        "The running freshetd sends it, whatever the receiver's kinds. The exit status is 1\n"
        "if one did not take it. For administrators.",
    .run = run,
};

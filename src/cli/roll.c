#include "cli/command.h"
#include "cli/instances.h"
#include "cli/remote/place.h"

static void print_result(const json_t *instances, bool all, bool cancel)
{
    int count = (int)json_array_size(instances);
    if (count > 0)
        instances_print(instances, "-");
    if (cancel && count > 0)
        command_print_line("These stay after all, unless they are being powered down already.");
    else if (cancel)
        command_print_line("No instance was to be retired.");
    else if (count > 0)
        command_print_line("These take no new job, and each is terminated when it has none. Static "
                           "nodes then get new instances.");
    else if (all)
        command_print_line("There is no instance to retire.");
    else
        command_print_line(
            "No instance is known to be outdated. A change inside a template or an image family "
            "cannot be seen; after one, use --all.");
}

static int run(struct invocation *invocation)
{
    gboolean all = FALSE, cancel = FALSE;
    const GOptionEntry options[] = {
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, "Retire every instance, outdated or not", NULL},
        {"cancel", 0, 0, G_OPTION_ARG_NONE, &cancel, "Keep those that have not gone yet", NULL},
        {NULL},
    };
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    const char *nodeset = invocation->operands[0];
    if ((nodeset && invocation->operands[1]) || (all && cancel)) {
        error_set(&invocation->error, ERROR_INVALID, "%s",
                  all && cancel ? "give --all or --cancel, not both"
                                : "name one nodeset, or none for all");
        return EXIT_USAGE;
    }
    if (command_load_config(invocation) < 0)
        return EXIT_FAILED;
    json_auto_t *request =
        json_pack("{s:s, s:o*, s:b, s:b}", "request", "roll", "nodeset",
                  nodeset ? protocol_text(nodeset) : NULL, "all", all, "cancel", cancel);
    json_auto_t *instances = json_array();
    struct question question = {request, .on_item = client_collect, .arg = instances};
    json_auto_t *result = place_ask(invocation->config, "roll", &question, &invocation->error);
    if (!result)
        return EXIT_FAILED;
    json_object_set(result, "instances", instances);
    if (invocation->json)
        command_print_json(result);
    else
        print_result(instances, all, cancel);
    return EXIT_DONE;
}

const struct command roll_command = {
    .name = "roll",
    .operands = "[NODESET]",
    .summary = "Retire outdated instances as their jobs end",
    .details = "`freshet instances` shows which are outdated: those whose pool's settings have\n"
               "changed, and static nodes that fell back to a dearer pool. No job is disturbed.\n"
               "It lasts through restarts. For administrators.",
    .run = run,
};

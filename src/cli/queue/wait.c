#include <stdio.h>

#include "base/text.h"
#include "cli/queue/queue_client.h"

#define LATER_US 500000
#define MAX_SUMMARY_BYTES 1024

enum { EXIT_TIMED_OUT = 124, EXIT_CANCELLED = 125, EXIT_SIGNALLED = 128 };

static int number_of(const json_t *object, const char *key)
{
    return (int)protocol_get_integer(object, key);
}

static int status_of(const json_t *outcome)
{
    const json_t *job = json_object_get(outcome, "job");
    const char *state = protocol_get_text(job, "state");
    if (number_of(outcome, "unsuccessful") == 0)
        return EXIT_DONE;
    if (g_strcmp0(state, job_state_name(JOB_STATE_TIMEOUT)) == 0)
        return EXIT_TIMED_OUT;
    if (g_strcmp0(state, job_state_name(JOB_STATE_CANCELLED)) == 0)
        return EXIT_CANCELLED;
    if (number_of(job, "signal"))
        return EXIT_SIGNALLED + number_of(job, "signal");
    return MAX(number_of(job, "exit_code"), EXIT_FAILED);
}

static void complain(const json_t *outcome)
{
    const json_t *job = json_object_get(outcome, "job");
    g_autofree char *summary =
        text_printable(protocol_get_text(outcome, "summary"), MAX_SUMMARY_BYTES);
    if (job)
        fprintf(stderr, "freshet: %s: %s\n", protocol_get_text(job, "id"), summary);
    else
        fprintf(stderr, "freshet: %d of %d jobs did not complete; see `freshet why %s`\n",
                number_of(outcome, "unsuccessful"), number_of(outcome, "count"),
                protocol_get_text(outcome, "example"));
}

static void keep_range(json_t *range, void *request)
{
    json_object_update(request, range);
}

int queue_client_wait(struct invocation *invocation, json_t *request)
{
    struct question question = {request, NEVER_MS, NEVER_MS, keep_range, request};
    for (;; g_usleep(LATER_US)) {
        json_auto_t *outcome =
            queue_client_persist(invocation->config, &question, &invocation->error);
        if (!outcome)
            return EXIT_FAILED;
        if (json_object_get(outcome, "later"))
            continue;
        int status = status_of(outcome);
        if (invocation->json)
            command_print_json(outcome);
        else if (status != EXIT_DONE)
            complain(outcome);
        return status;
    }
}

static int run(struct invocation *invocation)
{
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    json_auto_t *request = queue_client_request("wait", invocation->operands, &invocation->error);
    if (!request)
        return EXIT_USAGE;
    return command_load_config(invocation) < 0 ? EXIT_FAILED
                                               : queue_client_wait(invocation, request);
}

const struct command wait_command = {
    .name = "wait",
    .operands = "[JOB...]",
    .summary = "Wait until jobs of the queue have ended",
    .details =
        "With no job, it waits for all of yours that have not ended, and also counts those\n"
        "that have failed since you last waited.\n"
        "For one job the exit status is its own, 128 plus the signal that ended it, 124 for a\n"
        "time-out or 125 for a cancellation. For several it is 0 only if all completed.",
    .run = run,
};

#include <stdio.h>

#include "base/units.h"
#include "cli/queue/queue_client.h"
#include "cli/table.h"

#define MOST_NODES_SHOWN 4

struct listing {
    char **states; /* NULL for any, as is the next */
    char *user;
    struct table *table; /* NULL for JSON, which is printed as it comes */
    int count;
};

/* "n1[0,1] n2[2,3]" */
static char *format_allocation(const json_t *allocation)
{
    GString *text = g_string_new(NULL);
    size_t i, k;
    const json_t *share, *gpu;
    json_array_foreach (allocation, i, share) {
        if (i == MOST_NODES_SHOWN) {
            g_string_append_printf(text, " and %zu more", json_array_size(allocation) - i);
            break;
        }
        g_string_append_printf(text, "%s%s", i ? " " : "", protocol_get_text(share, "node"));
        json_array_foreach (json_object_get(share, "gpus"), k, gpu)
            g_string_append_printf(text, "%s%lld", k ? "," : ":gpu", json_integer_value(gpu));
    }
    return g_string_free(text, text->len == 0);
}

static char *format_run_time(const json_t *job)
{
    int64_t started_ms = clock_parse_rfc3339(protocol_get_text(job, "started"));
    int64_t ended_ms = clock_parse_rfc3339(protocol_get_text(job, "ended"));
    int64_t run_ms = MAX((ended_ms ? ended_ms : clock_now().wall_ms) - started_ms, 0);
    return started_ms ? units_format_duration(run_ms - run_ms % SECOND_MS) : NULL;
}

static char *format_exit(const json_t *job)
{
    const json_t *signal = json_object_get(job, "signal");
    const json_t *code = json_object_get(job, "exit_code");
    if (json_is_integer(signal))
        return g_strdup_printf("signal %lld", json_integer_value(signal));
    return json_is_integer(code) ? g_strdup_printf("%lld", json_integer_value(code)) : NULL;
}

static void add_row(struct table *table, const json_t *job)
{
    g_autofree char *exit_text = format_exit(job);
    g_autofree char *run_time = format_run_time(job);
    g_autofree char *allocation = format_allocation(json_object_get(job, "allocation"));
    table_add_row(table,
                  (const char *[]){protocol_get_text(job, "id"), protocol_get_text(job, "user"),
                                   protocol_get_text(job, "state"), exit_text, run_time, allocation,
                                   protocol_get_text(job, "name")});
}

static void take_job(json_t *job, void *arg)
{
    struct listing *listing = arg;
    const char *state = protocol_get_text(job, "state");
    if ((listing->states && !g_strv_contains((const char *const *)listing->states, state)) ||
        (listing->user && g_strcmp0(listing->user, protocol_get_text(job, "user")) != 0))
        return;
    if (listing->table) {
        add_row(listing->table, job);
        return;
    }
    fputs(listing->count++ ? ", " : "{\"jobs\": [", stdout);
    json_dumpf(job, stdout, JSON_ENSURE_ASCII);
}

static int check_states(char **names, struct error *err)
{
    for (; names && *names; names++) {
        enum job_state state = JOB_STATE_PENDING;
        while (state <= JOB_STATE_CANCELLED && !g_str_equal(job_state_name(state), *names))
            state++;
        if (state > JOB_STATE_CANCELLED)
            return error_set(err, ERROR_INVALID,
                             "'%s' is none of the states pending, running, completed, failed, "
                             "timeout and cancelled",
                             *names);
    }
    return 0;
}

static int list(struct invocation *invocation, const json_t *request, struct listing *listing)
{
    if (!invocation->json)
        listing->table =
            table_new((const char *[]){"JOB", "USER", "STATE", "EXIT", "TIME", "ON", "NAME", NULL});
    struct question question = {request, .on_item = take_job, .arg = listing};
    json_auto_t *result = queue_client_ask(invocation->config, &question, &invocation->error);
    if (result && listing->table)
        table_print(listing->table);
    else if (result)
        puts(listing->count ? "]}" : "{\"jobs\": []}");
    else if (listing->count)
        putchar('\n'); /* left unclosed, so that nobody takes a part for the whole */
    table_free(listing->table);
    return result ? EXIT_DONE : EXIT_FAILED;
}

static int run(struct invocation *invocation)
{
    g_autofree char *state = NULL, *user = NULL;
    const GOptionEntry options[] = {
        {"state", 's', 0, G_OPTION_ARG_FILENAME, &state, "Only jobs in these states", "STATE,..."},
        {"user", 'u', 0, G_OPTION_ARG_FILENAME, &user, "Only this user's jobs", "NAME"},
        {NULL},
    };
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    g_auto(GStrv) states = state ? g_strsplit(state, ",", -1) : NULL;
    json_auto_t *request = queue_client_request("jobs", invocation->operands, &invocation->error);
    if (!request || check_states(states, &invocation->error) < 0)
        return EXIT_USAGE;
    if (command_load_config(invocation) < 0)
        return EXIT_FAILED;
    return list(invocation, request, &(struct listing){states, user});
}

const struct command jobs_command = {
    .name = "jobs",
    .operands = "[JOB...]",
    .summary = "List the queue's jobs, and those that ended in the last 8 days",
    .details = "An array's name, such as f7, stands for all its tasks.",
    .run = run,
};

#include <stdio.h>

#include "capacity/budget.h"
#include "cli/bill.h"
#include "cli/command.h"
#include "cli/queue/queue_client.h"
#include "cli/queue/self_start.h"
#include "cli/remote/place.h"
#include "cli/when.h"
#include "contract/rows.h"

static json_t *make_request(const char *since, const char *until, const struct bill *bill,
                            struct error *err)
{
    int64_t now_ms = clock_now().wall_ms, until_ms = NEVER_MS;
    if (until && when_parse("until", until, now_ms, &until_ms, err) < 0)
        return NULL;
    int64_t since_ms = month_of(CLAMP(until_ms - 1, 0, now_ms)).start_ms;
    if (since && when_parse("since", since, now_ms, &since_ms, err) < 0)
        return NULL;
    if (until_ms < since_ms) {
        error_set(err, ERROR_INVALID, "--until is before --since");
        return NULL;
    }
    return json_pack("{s:s, s:I, s:I, s:b, s:o*, s:o*}", "request", "cost", "since_ms",
                     (json_int_t)since_ms, "until_ms", (json_int_t)until_ms, "jobs",
                     bill_needs_jobs(bill), "each_job",
                     bill_needs_jobs(bill) ? json_boolean(bill_is_by_job(bill)) : NULL,
                     "share_overhead", bill_shares_overhead(bill) ? json_true() : NULL);
}

static bool has_prices(const json_t *result)
{
    const json_t *counts = json_object_get(result, "priced_instances");
    json_int_t priced = 0;
    for (enum price_kind kind = 0; kind < PRICE_KINDS; kind++)
        priced += protocol_get_integer(counts, price_kind_name(kind));
    return priced > 0;
}

static enum bill_figures figures_for(const struct bill *bill, const json_t *result)
{
    if (!bill_needs_jobs(bill))
        return BILL_MONEY;
    if (!has_prices(result))
        return BILL_HOURS;
    return protocol_get_integer(result, "unpriced_instances") ||
                   json_is_true(json_object_get(result, "has_unpriced_runs"))
               ? BILL_BOTH
               : BILL_MONEY;
}

/* Scripts rely on the columns of a sheet that has costs. One with no prices had no rows. */
static enum bill_figures figures_for_csv(const struct bill *bill, const json_t *result)
{
    return figures_for(bill, result) == BILL_HOURS ? BILL_BOTH : BILL_MONEY;
}

/* The caller frees it. */
static char *describe_figures(const struct bill *bill, const json_t *result)
{
    static const char *const phrases[PRICE_KINDS] = {"the configured prices",
                                                     "the cloud's on-demand list prices",
                                                     "the cloud's spot prices of the time"};
    if (figures_for(bill, result) == BILL_HOURS)
        return g_strdup("There are no prices for estimates, so these are the hours for which jobs "
                        "held GPUs and cores.");
    if (!has_prices(result))
        return g_strdup(
            "There are no prices for estimates; --by user gives GPU-hours and core-hours.");
    const json_t *counts = json_object_get(result, "priced_instances");
    g_autoptr(GString) kinds = g_string_new(NULL);
    for (enum price_kind kind = 0; kind < PRICE_KINDS; kind++) {
        if (protocol_get_integer(counts, price_kind_name(kind)) > 0)
            g_string_append_printf(kinds, "%s%s", kinds->len ? " and " : "", phrases[kind]);
    }
    return g_strdup_printf("These figures are estimates from %s.", kinds->str);
}

static void print_notes(FILE *stream, const struct bill *bill, const json_t *result)
{
    json_int_t unpriced = protocol_get_integer(result, "unpriced_instances");
    g_autofree char *figures = describe_figures(bill, result);
    fprintf(stream, "From %s to %s. %s\n", protocol_get_text(result, "since"),
            protocol_get_text(result, "until"), figures);
    if (json_is_true(json_object_get(result, "before_history")))
        fputs("No history is kept from before then.\n", stream);
    if (unpriced && figures_for(bill, result) != BILL_HOURS)
        fprintf(stream, "Instances that are left out because their pool had no `price`: %d.\n",
                (int)unpriced);
    if (json_is_true(json_object_get(result, "stale")))
        fputs("The newest jobs could not be read or recorded, so their shares may change.\n",
              stream);
}

static void add_charges(json_t *charges, void *bill)
{
    bill_add(bill, charges);
}

static int report(struct invocation *invocation, struct bill *bill, const json_t *request, bool csv)
{
    if (command_load_config(invocation) < 0)
        return EXIT_FAILED;
    struct question question = {request, .on_item = add_charges, .arg = bill};
    const struct config *config = invocation->config;
    json_auto_t *result =
        self_start_is_allowed(config) && (config->path || place_has_own_queue(config))
            ? queue_client_ask(config, &question, &invocation->error)
            : place_ask(config, "cost", &question, &invocation->error);
    if (!result)
        return EXIT_FAILED;
    if (bill_shares_overhead(bill) && !json_is_true(json_object_get(result, "overhead_shared"))) {
        error_set(&invocation->error, ERROR_INVALID,
                  "the freshetd that is running is older than this command, and cannot share out "
                  "overhead; restart it");
        return EXIT_FAILED;
    }
    if (!invocation->config->path && place_has_cluster(invocation->config))
        command_remark("This is your own queue, which has no costs. For the Slurm cluster's, run "
                       "`freshet cost` on its controller.");
    bill_complete(bill);
    if (invocation->json) {
        g_autofree char *kinds = describe_figures(bill, result);
        json_object_set_new(result, "note", json_string(kinds));
        bill_print_json(bill, result);
        return EXIT_DONE;
    }
    if (csv)
        bill_print_csv(bill, figures_for_csv(bill, result));
    else
        bill_print_table(bill, figures_for(bill, result));
    print_notes(csv ? stderr : stdout, bill, result);
    return EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    g_autofree char *by = NULL, *since = NULL, *until = NULL;
    gboolean csv = FALSE, shares = FALSE, shares_all = FALSE;
    const GOptionEntry options[] = {
        {"by", 0, 0, G_OPTION_ARG_FILENAME, &by, "job, user, account or nodeset (the default)",
         "WHAT"},
        {"since", 0, 0, G_OPTION_ARG_FILENAME, &since, "By default, the start of the month",
         "TIME"},
        {"until", 0, 0, G_OPTION_ARG_FILENAME, &until, "By default, now", "TIME"},
        {"share-overhead", 0, 0, G_OPTION_ARG_NONE, &shares,
         "Charge booting and idle time to the jobs that caused it", NULL},
        {"share-all", 0, 0, G_OPTION_ARG_NONE, &shares_all,
         "Also spread what no job caused, in proportion to cost", NULL},
        {"csv", 0, 0, G_OPTION_ARG_NONE, &csv, "Print CSV", NULL},
        {NULL},
    };
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    struct error *err = &invocation->error;
    enum bill_sharing sharing = shares_all ? SHARE_ALL : shares ? SHARE_CAUSED : SHARE_NOTHING;
    struct bill *bill = bill_new(by ? by : "nodeset", sharing);
    json_auto_t *request = NULL;
    if (!bill)
        error_set(err, ERROR_INVALID, "--by needs job, user, account or nodeset, not '%s'", by);
    else if (sharing != SHARE_NOTHING && !bill_needs_jobs(bill))
        error_set(err, ERROR_INVALID, "--share-%s needs --by job, user or account",
                  shares_all ? "all" : "overhead");
    else if (csv && invocation->json)
        error_set(err, ERROR_INVALID, "choose one of --csv and --json");
    else
        request = make_request(since, until, bill, err);
    int status = request ? report(invocation, bill, request, csv) : EXIT_USAGE;
    bill_free(bill);
    return status;
}

const struct command cost_command = {
    .name = "cost",
    .summary = "Show costs or GPU-hours, by job, user, account or nodeset",
    .details =
        "A TIME is a month (2026-12), a day (2026-12-01), a time (2026-12-01T08:30), all in\n"
        "UTC, or a duration before now (7d). --until is not included.\n"
        "The figures are estimates, and the last line says from which kinds of price.\n"
        "Where there are no prices, they are the GPU-hours and core-hours that jobs held.",
    .run = run,
};

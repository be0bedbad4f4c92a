#include <float.h>
#include <stdio.h>
#include <unistd.h>

#include "base/each.h"
#include "cli/queue/job_table.h"
#include "cli/queue/queue_client.h"
#include "cli/screen.h"
#include "cli/table.h"
#include "cli/when.h"

#define OTHER_LINES 3 /* the headings, the last line and the prompt */

enum stage { RUNNING, PENDING, ENDED, STAGES };
static const char *const stage_names[STAGES] = {"running", "pending", "ended"};

static const struct job_layout whole_layout = {.with_users = true};

/* The jobs go to one of the two, or else are printed as JSON as they come. */
struct listing {
    const json_t *request;
    struct table *table;
    GPtrArray *by_stage[STAGES]; /* json_t, the most telling first */
    int count;
};

static bool is_one_of(const json_t *value, const json_t *list)
{
    size_t i;
    const json_t *each;
    json_array_foreach (list, i, each) {
        if (json_equal(each, value))
            return true;
    }
    return !list;
}

static bool is_in_states(const json_t *job, const json_t *states)
{
    json_auto_t *held = json_is_true(json_object_get(job, "held")) ? json_string("held") : NULL;
    return is_one_of(json_object_get(job, "state"), states) || is_one_of(held, states);
}

/* A daemon of an earlier release, which runs on after an upgrade, sends every job. */
static bool is_wanted(const json_t *job, const json_t *request)
{
    int64_t ended_ms = clock_parse_rfc3339(protocol_get_text(job, "ended"));
    return is_in_states(job, json_object_get(request, "states")) &&
           is_one_of(json_object_get(job, "user"), json_object_get(request, "users")) &&
           is_one_of(json_object_get(job, "name"), json_object_get(request, "names")) &&
           (!ended_ms || ended_ms + SECOND_MS > protocol_get_integer(request, "since_ms"));
}

static enum stage stage_of(const json_t *job)
{
    enum stage stage = RUNNING;
    while (stage < ENDED && g_strcmp0(stage_names[stage], protocol_get_text(job, "state")) != 0)
        stage++;
    return stage;
}

static void take_job(json_t *job, void *arg)
{
    struct listing *listing = arg;
    if (!is_wanted(job, listing->request))
        return;
    if (listing->table) {
        job_table_add(listing->table, whole_layout, job);
    } else if (listing->by_stage[0]) {
        g_ptr_array_add(listing->by_stage[stage_of(job)], json_incref(job));
    } else {
        fputs(listing->count++ ? ", " : "{\"jobs\": [", stdout);
        json_dumpf(job, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(DBL_DIG));
    }
}

static json_t *ask(struct invocation *invocation, struct listing *listing)
{
    struct question question = {listing->request, .on_item = take_job, .arg = listing};
    return queue_client_ask(invocation->config, &question, &invocation->error);
}

static int list_as_json(struct invocation *invocation, const json_t *request)
{
    struct listing listing = {request};
    json_auto_t *result = ask(invocation, &listing);
    if (result)
        puts(listing.count ? "]}" : "{\"jobs\": []}");
    else if (listing.count)
        putchar('\n'); /* left unclosed, so that nobody takes a part for the whole */
    return result ? EXIT_DONE : EXIT_FAILED;
}

static int list_whole(struct invocation *invocation, const json_t *request)
{
    struct listing listing = {request, job_table_new(whole_layout)};
    json_auto_t *result = ask(invocation, &listing);
    if (result)
        table_print(listing.table);
    table_free(listing.table);
    return result ? EXIT_DONE : EXIT_FAILED;
}

static int compare_names(const void *a, const void *b)
{
    struct job_name first = {0}, second = {0};
    job_name_parse(protocol_get_text(*(json_t *const *)a, "id"), &first, NULL);
    job_name_parse(protocol_get_text(*(json_t *const *)b, "id"), &second, NULL);
    return first.id != second.id ? (first.id > second.id ? 1 : -1) : first.task - second.task;
}

/* The stages take turns, so that none crowds another out. Counts the chosen off `left`. */
static GPtrArray *choose_rows(const struct listing *listing, guint most, json_int_t left[STAGES])
{
    GPtrArray *rows = g_ptr_array_new();
    for (guint turn = 0, before = G_MAXUINT; rows->len != before; turn++) {
        before = rows->len;
        for (enum stage stage = 0; stage < STAGES && rows->len < most; stage++) {
            if (turn >= listing->by_stage[stage]->len)
                continue;
            json_t *job = listing->by_stage[stage]->pdata[turn];
            g_ptr_array_add(rows, job);
            left[stage] -= MAX(protocol_get_integer(job, "count"), 1);
        }
    }
    g_ptr_array_sort(rows, compare_names);
    return rows;
}

static struct table *lay_out(const GPtrArray *rows, struct job_layout layout)
{
    struct table *table = job_table_new(layout);
    EACH (const json_t, job, rows)
        job_table_add(table, layout, job);
    return table;
}

static void print_rows(const GPtrArray *rows, int columns)
{
    struct table *table = lay_out(rows, whole_layout);
    if (columns && table_width(table) > columns) {
        struct job_layout layout = {.compact = true};
        EACH (const json_t, job, rows)
            layout.with_users |= protocol_get_integer(job, "uid") != geteuid();
        table_free(table);
        table = lay_out(rows, layout);
    }
    table_print_within(table, columns);
    table_free(table);
}

static void print_left_out(const json_int_t left[STAGES])
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (enum stage stage = 0; stage < STAGES; stage++) {
        if (left[stage] > 0)
            g_string_append_printf(list, "%s%lld %s", list->len ? ", " : "", left[stage],
                                   stage_names[stage]);
    }
    if (list->len)
        printf("Not shown without --all: %s.\n", list->str);
}

static void release(void *job)
{
    json_decref(job);
}

static int list_on_screen(struct invocation *invocation, json_t *request, struct screen screen)
{
    int most = screen.lines ? MAX(screen.lines - OTHER_LINES, 1) : INT_MAX;
    json_object_set_new(request, "most", json_integer(most));
    if (*invocation->operands)
        json_object_set_new(request, "fold_above", json_integer(most));
    struct listing listing = {request};
    for (enum stage stage = 0; stage < STAGES; stage++)
        listing.by_stage[stage] = g_ptr_array_new_with_free_func(release);
    json_auto_t *result = ask(invocation, &listing);
    json_int_t left[STAGES];
    for (enum stage stage = 0; stage < STAGES; stage++)
        left[stage] =
            MAX(protocol_get_integer(result, stage_names[stage]), listing.by_stage[stage]->len);
    g_autoptr(GPtrArray) rows = choose_rows(&listing, (guint)most, left);
    if (result) {
        print_rows(rows, screen.columns);
        print_left_out(left);
    }
    for (enum stage stage = 0; stage < STAGES; stage++)
        g_ptr_array_unref(listing.by_stage[stage]);
    return result ? EXIT_DONE : EXIT_FAILED;
}

static int set_states(json_t *request, const char *list, struct error *err)
{
    g_auto(GStrv) names = g_strsplit(list, ",", -1);
    json_t *states = json_array();
    json_object_set_new(request, "states", states);
    for (char **name = names; *name; name++) {
        enum job_state state = JOB_STATE_PENDING;
        while (state <= JOB_STATE_CANCELLED && !g_str_equal(job_state_name(state), *name))
            state++;
        if (state > JOB_STATE_CANCELLED && !g_str_equal(*name, "held"))
            return error_set(
                err, ERROR_INVALID,
                "'%s' is none of the states pending, held, running, completed, failed, "
                "timeout and cancelled",
                *name);
        json_array_append_new(states, json_string(*name));
    }
    return 0;
}

static int run(struct invocation *invocation)
{
    g_autofree char *state = NULL, *user = NULL, *name = NULL, *since = NULL;
    gboolean all = FALSE;
    const GOptionEntry options[] = {
        {"all", 'a', 0, G_OPTION_ARG_NONE, &all, "Show every job and task, with nothing cut", NULL},
        {"state", 's', 0, G_OPTION_ARG_FILENAME, &state, "Only jobs in these states", "STATE,..."},
        {"user", 'u', 0, G_OPTION_ARG_FILENAME, &user, "Only this user's jobs", "NAME"},
        {"name", 0, 0, G_OPTION_ARG_FILENAME, &name, "Only jobs with this name", "NAME"},
        {"since", 0, 0, G_OPTION_ARG_FILENAME, &since, "No job that had ended by then, such as 2h",
         "TIME"},
        {NULL},
    };
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    struct error *err = &invocation->error;
    json_auto_t *request = queue_client_request("jobs", invocation->operands, err);
    int64_t since_ms = 0;
    if (!request || (state && set_states(request, state, err) < 0) ||
        (since && when_parse("since", since, clock_now().wall_ms, &since_ms, err) < 0))
        return EXIT_USAGE;
    json_object_set_new(request, "since_ms", json_integer(since_ms));
    if (user)
        json_object_set_new(request, "users", json_pack("[o]", protocol_text(user)));
    if (name)
        json_object_set_new(request, "names", json_pack("[o]", protocol_text(name)));
    if (command_load_config(invocation) < 0)
        return EXIT_FAILED;
    if (invocation->json)
        return list_as_json(invocation, request);
    if (!all && !*invocation->operands)
        json_object_set_new(request, "fold_above", json_integer(1));
    struct screen screen = screen_measure();
    return all || !(screen.lines || screen.columns) ? list_whole(invocation, request)
                                                    : list_on_screen(invocation, request, screen);
}

const struct command jobs_command = {
    .name = "jobs",
    .operands = "[JOB...]",
    .summary = "List the queue's jobs, and those that ended in the last 8 days",
    .details =
        "An array has one row for each state that its tasks are in. Name it, as in f7, to see\n"
        "each task. On a terminal the list is cut to fit.",
    .run = run,
};

/* The daemon is needed only until the job starts. From then on, its watcher tells how it ended. */
#include "cli/queue/run.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/streams.h"
#include "base/text.h"
#include "base/words.h"
#include "cli/queue/attend.h"
#include "cli/queue/queue_client.h"
#include "cli/queue/submit.h"

#define LOOK_EVERY_MS 250
#define ASK_WHY_EVERY_MS (5 * SECOND_MS)
#define NOT_ENDED (-1)

enum { EXIT_TIMED_OUT = 124, EXIT_CANCELLED = 125, EXIT_SIGNALLED = 128 };

struct waiter {
    struct invocation *invocation;
    const char *name;
    struct attendance attendance;
    bool shows_errors; /* the job's go to this process's stream */
    int silences;      /* looks in a row that the daemon did not answer */
    char *cause;       /* of the wait, as last told */
    int64_t ask_why_ms;
};

static json_t *request_about(const struct waiter *waiter, const char *request)
{
    return json_pack("{s:s, s:s}", "request", request, "jobs", waiter->name);
}

/* Only a new cause is told, since the times in a summary keep changing. */
static void tell_cause(struct waiter *waiter, const char *cause, const char *summary)
{
    if (g_strcmp0(cause, waiter->cause) != 0)
        command_remark("%s waits. %s", waiter->name, summary);
    text_replace(&waiter->cause, cause);
}

static void say_why(struct waiter *waiter)
{
    if (clock_now().mono_ms < waiter->ask_why_ms)
        return;
    waiter->ask_why_ms = clock_now().mono_ms + ASK_WHY_EVERY_MS;
    struct error ignored;
    json_auto_t *request = request_about(waiter, "why-queued");
    json_auto_t *why =
        client_ask(waiter->invocation->config, &(struct question){request}, &ignored);
    if (protocol_get_text(why, "summary"))
        tell_cause(waiter, protocol_get_text(why, "cause"), protocol_get_text(why, "summary"));
}

static int wait_for_daemons_word(const struct waiter *waiter, const json_t *job)
{
    if (g_strcmp0(protocol_get_text(job, "detail"), CLIENT_GONE) == 0)
        command_remark("The queue cannot reach this command. They must share a network namespace.");
    json_auto_t *request = request_about(waiter, "wait");
    return queue_client_wait(waiter->invocation, request);
}

/* An exit status, or NOT_ENDED. */
static int look_at_job(struct waiter *waiter)
{
    struct error err = {0};
    json_auto_t *request = request_about(waiter, "jobs");
    json_auto_t *jobs = json_array();
    struct question question = {request, .on_item = client_collect, .arg = jobs, .connected = true};
    /* Sitting out a restart takes long, so first a job that has just started gets its turn. */
    json_auto_t *result = (waiter->silences > 1 ? queue_client_persist : client_ask)(
        waiter->invocation->config, &question, &err);
    if (!result && err.kind != ERROR_UNAVAILABLE) {
        waiter->invocation->error = err;
        return EXIT_FAILED;
    }
    waiter->silences = result ? 0 : waiter->silences + 1;
    if (waiter->silences > 1)
        tell_cause(waiter, "", "The daemon does not answer.");
    const json_t *job = json_array_get(jobs, 0);
    if (protocol_get_text(job, "ended"))
        return wait_for_daemons_word(waiter, job);
    if (g_strcmp0(protocol_get_text(job, "state"), job_state_name(JOB_STATE_PENDING)) == 0)
        say_why(waiter);
    return NOT_ENDED;
}

/* As a shell does, it says nothing of an exit code, an interrupt or a closed pipe. */
static int report_end(const struct waiter *waiter, const char *how, int status, const char *detail)
{
    const char *name = waiter->name, *colon = *detail ? ": " : "";
    if (g_str_equal(how, END_TIMED_OUT)) {
        command_remark("%s ran out of time", name);
        return EXIT_TIMED_OUT;
    }
    if (g_str_equal(how, END_CANCELLED)) {
        command_remark("%s was cancelled", name);
        int signal = waiter->attendance.stopped_by;
        return signal ? EXIT_SIGNALLED + signal : EXIT_CANCELLED;
    }
    if (g_str_equal(how, END_SIGNALLED)) {
        if (status != SIGINT && status != SIGPIPE)
            command_remark("%s was ended by signal %d (%s)%s%s", name, status, g_strsignal(status),
                           colon, detail);
        return EXIT_SIGNALLED + status;
    }
    if (g_str_equal(how, END_SETUP_FAULT) || g_str_equal(how, END_MACHINE_FAULT))
        return waiter->attendance.stopped_by ? EXIT_SIGNALLED + waiter->attendance.stopped_by
                                             : NOT_ENDED;
    bool was_shown =
        g_str_equal(how, END_NOT_STARTED) && waiter->attendance.attached && waiter->shows_errors;
    if (*detail && !was_shown)
        command_remark("%s: %s", name, detail);
    return g_str_equal(how, END_LOST) ? EXIT_FAILED : status;
}

/* So that the next command finds the job ended, and `freshet wait` does not tell of it again. */
static void let_daemon_record(const struct waiter *waiter)
{
    struct error ignored;
    json_auto_t *request = request_about(waiter, "wait");
    json_decref(client_ask(waiter->invocation->config, &(struct question){request}, &ignored));
}

/* An exit status, or NOT_ENDED. */
static int follow_run(struct waiter *waiter)
{
    int lifeline = attachment_accept(waiter->attendance.listener);
    if (lifeline < 0)
        return NOT_ENDED;
    if (waiter->cause)
        command_remark("%s starts.", waiter->name);
    g_clear_pointer(&waiter->cause, g_free);
    int result = attend(&waiter->attendance, lifeline, &waiter->invocation->error);
    close(lifeline);
    if (result < 0)
        return EXIT_FAILED;
    g_auto(GStrv) end = g_strsplit(waiter->attendance.end, " ", 3);
    if (g_strv_length(end) < 3)
        return NOT_ENDED;
    int status = report_end(waiter, end[0], (int)g_ascii_strtoll(end[1], NULL, 10), end[2]);
    if (status != NOT_ENDED)
        let_daemon_record(waiter);
    return status;
}

static int submit_and_follow(struct waiter *waiter, const struct submit_form *form)
{
    json_auto_t *result = submit_form_send(form, waiter->invocation);
    if (!result)
        return EXIT_FAILED;
    waiter->name = protocol_get_text(result, "id");
    int status = NOT_ENDED;
    while (status == NOT_ENDED) {
        bool starts =
            poll(&(struct pollfd){waiter->attendance.listener, POLLIN}, 1, LOOK_EVERY_MS) > 0;
        status = starts ? follow_run(waiter) : look_at_job(waiter);
    }
    g_free(waiter->cause);
    return status;
}

static int listen_and_submit(struct waiter *waiter, const struct submit_form *form,
                             const char *token)
{
    streams_open_standard();
    int beacon = attachment_open_beacon(token);
    int listener = waiter->attendance.listener = beacon < 0 ? -1 : attachment_listen(token);
    int status = EXIT_FAILED;
    if (listener < 0) {
        error_set(&waiter->invocation->error, ERROR_SYSTEM, "cannot listen for the job: %s",
                  g_strerror(errno));
    } else {
        status = submit_and_follow(waiter, form);
        close(listener);
    }
    if (beacon >= 0)
        close(beacon);
    return status;
}

static int run(struct invocation *invocation)
{
    g_auto(submit_form_t) form = {0};
    form.request = submit_options_parse(invocation, form.texts);
    if (!form.request)
        return EXIT_USAGE;
    const char *output = form.texts[SUBMIT_OUTPUT];
    struct waiter waiter = {
        invocation,
        .attendance = {.wants_terminal = !output && !form.texts[SUBMIT_INPUT],
                       .discards_output = g_strcmp0(output, NO_OUTPUT_FILE) == 0},
        .shows_errors = !output && !form.texts[SUBMIT_ERROR],
    };
    if (!output)
        form.texts[SUBMIT_OUTPUT] = g_strdup(NO_OUTPUT_FILE);
    json_t *conduct = json_object_get(form.request, "conduct");
    json_object_set_new(conduct, "attached", json_true());
    g_autofree char *token = g_uuid_string_random();
    g_setenv(ATTACHMENT_VARIABLE, token, TRUE);
    int status = submit_form_complete(&form, invocation);
    g_unsetenv(ATTACHMENT_VARIABLE);
    return status == EXIT_DONE ? listen_and_submit(&waiter, &form, token) : status;
}

int run_attached(struct invocation *invocation, json_t *request, bool wants_terminal)
{
    struct waiter waiter = {invocation, .attendance = {.wants_terminal = wants_terminal},
                            .shows_errors = true};
    g_autofree char *token = g_uuid_string_random();
    g_auto(GStrv) environment = g_environ_setenv(
        words_unpack(protocol_get_text(request, "environment")), ATTACHMENT_VARIABLE, token, TRUE);
    g_autofree char *packed = words_pack((const char *const *)environment);
    json_object_set_new(request, "environment", json_string(packed));
    json_object_set_new(json_object_get(request, "conduct"), "attached", json_true());
    return listen_and_submit(&waiter, &(struct submit_form){request}, token);
}

const struct command run_command = {
    .name = "run",
    .operands = "-- COMMAND [ARGUMENT...]",
    .summary = "Run a command in the queue, on this terminal or these pipes",
    .details = "It waits for the job's turn, and exits as `freshet wait` would. If this command\n"
               "goes, the job ends. It takes the same options of sbatch's as `freshet submit`.",
    .run = run,
};

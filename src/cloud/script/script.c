/* Each call is one run of the program. Once that has started, only a valid reply and exit status 0
 * tell what it did; every other end leaves the outcome unknown. */
#include <errno.h>
#include <string.h>

#include "base/process.h"
#include "cloud/calls.h"
#include "cloud/script/descriptor.h"
#include "cloud/script/reply.h"
#include "cloud/script/request.h"

#define MAX_REPLY_BYTES (32 << 20)
#define MAX_QUOTED_BYTES 300

struct script {
    struct provider provider;
    struct provider_context context;
    struct calls *calls;
};

struct run {
    const struct cloud_request *request;
    struct call *call;
    struct process *process;
};

static void run_free(void *data)
{
    struct run *run = data;
    process_cancel(run->process);
    g_free(run);
}

static void fail_unknown(struct cloud_reply *reply, const char *code, const char *message)
{
    cloud_reply_fail(reply, CAUSE_CLOUD_ERROR, code, message);
    reply->error.outcome_unknown = true;
}

static bool cannot_be_run(const struct process_result *result)
{
    int failure = result->status;
    return result->end == PROCESS_FAILED &&
           (failure == ENOENT || failure == EACCES || failure == ENOEXEC || failure == ENOTDIR);
}

/* A failing program names the cause last, after whatever it has logged or traced. */
static void keep_last_line(GString *text)
{
    g_string_truncate(text, strlen(g_strchomp(text->str)));
    const char *line_break = strrchr(text->str, '\n');
    g_string_erase(text, 0, line_break ? line_break + 1 - text->str : 0);
    g_string_truncate(text, MAX_QUOTED_BYTES);
}

/* Standard output is never quoted: it may echo the request, with its user data. */
static void explain_failure(struct process_result *result, struct cloud_reply *reply)
{
    struct error err;
    g_string_truncate(result->output, 0);
    keep_last_line(result->errors);
    process_result_check(result, &err);
    if (cannot_be_run(result)) {
        cloud_reply_fail(reply, CAUSE_BAD_CONFIG, "ScriptNotRunnable", err.text);
        reply->error.scope = SCOPE_CLOUD;
    } else if (result->end == PROCESS_OVERFLOWED) {
        fail_unknown(reply, "MalformedReply", err.text);
    } else {
        fail_unknown(reply, result->end == PROCESS_TIMED_OUT ? "ScriptTimeout" : "ScriptFailed",
                     err.text);
    }
}

static void take_reply(struct run *run, const struct process_result *result)
{
    struct error err;
    struct cloud_reply *reply = script_reply_read(run->request, result->output, &err);
    if (reply) {
        cloud_reply_free(run->call->reply);
        run->call->reply = reply;
    } else {
        error_wrap(&err, "the reply of %s to %s", result->program, cloud_op_name(run->request->op));
        fail_unknown(run->call->reply, "MalformedReply", err.text);
    }
}

static void on_ended(struct process_result *result, void *arg)
{
    struct run *run = arg;
    run->process = NULL;
    if (process_result_check(result, NULL) == 0)
        take_reply(run, result);
    else
        explain_failure(result, run->call->reply);
    call_finish(run->call);
}

/* The program needs its own cloud's variables, and has no business with our keys to another. */
static GStrv program_environment(void)
{
    static const char *const withheld[] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                           "AWS_SESSION_TOKEN"};
    GStrv variables = g_get_environ();
    for (size_t i = 0; i < G_N_ELEMENTS(withheld); i++)
        variables = g_environ_unsetenv(variables, withheld[i]);
    return variables;
}

static void script_call(struct provider *provider, const struct cloud_request *request,
                        provider_done_fn done, void *arg)
{
    struct script *script = (struct script *)provider;
    struct run *run = g_new0(struct run, 1);
    run->request = request;
    run->call = call_begin(script->calls, run, done, arg);
    struct error err;
    g_autofree char *input = script_request_write(script->context.config, request, &err);
    if (!input) {
        cloud_reply_fail(run->call->reply, CAUSE_BAD_CONFIG, "InvalidPool", err.text);
        call_finish(run->call);
        return;
    }
    g_auto(GStrv) environment = program_environment();
    struct process_spec spec = {
        .argv = (const char *[]){script_cloud(request->cloud)->program, cloud_op_name(request->op),
                                 NULL},
        .environment = (const char *const *)environment,
        .input = input,
        .timeout_ms = script_cloud(request->cloud)->timeout_ms,
        .max_output_bytes = MAX_REPLY_BYTES,
    };
    run->process = process_start(script->context.events, &spec, on_ended, run);
}

static void script_destroy(struct provider *provider)
{
    struct script *script = (struct script *)provider;
    calls_free(script->calls);
    g_free(script);
}

struct provider *script_provider_create(const struct provider_context *context,
                                        struct error *err G_GNUC_UNUSED)
{
    struct script *script = g_new(struct script, 1);
    *script = (struct script){
        .provider = {.call = script_call, .destroy = script_destroy},
        .context = *context,
        .calls = calls_new(context->events, run_free),
    };
    return &script->provider;
}

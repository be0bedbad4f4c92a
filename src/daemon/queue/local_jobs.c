#include "daemon/queue/local_jobs.h"

#include <unistd.h>

#include "base/each.h"
#include "base/protocol.h"
#include "base/words.h"
#include "engine/queue/output.h"
#include "run/contract.h"
#include "store/jobs.h"

struct local_jobs {
    struct runner *runner;
    struct store *store;
    char *state_dir;
    bool as_submitter;
    bool tidied;
    job_ended_fn ended;
    void *arg;
};

static struct job_end translate(const struct run_end *run)
{
    struct job_end end = {JOB_STATE_FAILED, NO_EXIT_CODE, 0, run->detail, run->ended_ms};
    switch (run->kind) {
    case RUN_EXITED:
    case RUN_NOT_STARTED:
        end.state = run->status == 0 ? JOB_STATE_COMPLETED : JOB_STATE_FAILED;
        end.exit_code = run->status;
        break;
    case RUN_SIGNALLED:
        end.signal = run->status;
        break;
    case RUN_TIMED_OUT:
        end.state = JOB_STATE_TIMEOUT;
        break;
    case RUN_CANCELLED:
        end.state = JOB_STATE_CANCELLED;
        break;
    case RUN_NEVER_BEGUN:
        end.state = JOB_STATE_PENDING;
        break;
    case RUN_LOST:
        break;
    }
    return end;
}

static void on_run_ended(const char *id, const struct run_end *run, void *arg)
{
    const struct local_jobs *jobs = arg;
    struct job_name name;
    struct job_end end = translate(run);
    if (job_name_parse(id, &name, NULL) == 0)
        jobs->ended(name, &end, jobs->arg);
}

struct local_jobs *local_jobs_create(struct event_base *events, const char *state_dir,
                                     struct store *store, struct spawner *spawner,
                                     job_ended_fn ended, void *arg, struct error *err)
{
    struct local_jobs *jobs = g_new(struct local_jobs, 1);
    *jobs = (struct local_jobs){.store = store,
                                .state_dir = g_strdup(state_dir),
                                .as_submitter = spawner != NULL,
                                .ended = ended,
                                .arg = arg};
    jobs->runner = runner_create(events, state_dir, spawner, on_run_ended, jobs, err);
    if (!jobs->runner)
        g_clear_pointer(&jobs, local_jobs_destroy);
    return jobs;
}

void local_jobs_destroy(struct local_jobs *jobs)
{
    if (!jobs)
        return;
    runner_destroy(jobs->runner);
    g_free(jobs->state_dir);
    g_free(jobs);
}

const char *local_jobs_boot(const struct local_jobs *jobs)
{
    return runner_boot_id(jobs->runner);
}

static char **job_environment(const struct local_jobs *jobs, const struct command_row *command,
                              const struct job_call *call)
{
    char **environment = words_unpack(command->environment);
    for (char **variable = call->variables; *variable; variable++) {
        g_auto(GStrv) parts = g_strsplit(*variable, "=", 2);
        environment = g_environ_unsetenv(environment, parts[0]);
        if (parts[1])
            environment = g_environ_setenv(environment, parts[0], parts[1], TRUE);
    }
    return g_environ_setenv(environment, QUEUE_VARIABLE, jobs->state_dir, TRUE);
}

int submitter_check(bool has_spawner, const struct submission_row *submission, struct error *err)
{
    if (!has_spawner && submission->uid != geteuid())
        return error_set(err, ERROR_DENIED, "it is another user's, and `multi_user` is not set");
    return 0;
}

GArray *submitter_groups(const struct command_row *command)
{
    const char *list = command->groups;
    GArray *groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
    g_auto(GStrv) numbers = g_strsplit(list ? list : "", ",", -1);
    for (char **number = numbers; *number; number++)
        g_array_append_vals(groups, &(gid_t){(gid_t)g_ascii_strtoull(*number, NULL, 10)}, 1);
    return groups;
}

static void run(const struct local_jobs *jobs, const struct submission_row *submission,
                const struct command_row *command, const struct job_call *call)
{
    struct job_label label = job_label(call->name);
    g_auto(GStrv) arguments = words_unpack(command->arguments);
    g_auto(GStrv) environment = job_environment(jobs, command, call);
    g_autoptr(GArray) groups = submitter_groups(command);
    g_autofree char *output = output_path(submission, call->name.task);
    runner_start(jobs->runner, &(struct run_spec){
                                   .id = label.text,
                                   .uid = (uid_t)submission->uid,
                                   .gid = (gid_t)command->gid,
                                   .groups = (const gid_t *)(void *)groups->data,
                                   .group_count = groups->len,
                                   .directory = submission->directory,
                                   .umask = (mode_t)command->umask,
                                   .argv = (const char *const *)arguments,
                                   .environment = (const char *const *)environment,
                                   .output = output,
                                   .cpus = call->cpus,
                                   .memory_mib = submission->memory_mib,
                                   .time_ms = submission->time_ms,
                               });
}

static int try_start(const struct local_jobs *jobs, const struct job_call *call, struct error *err)
{
    g_autoptr(row_t) submission = store_read_by_id(jobs->store, ROW_SUBMISSION, call->name.id, err);
    g_autoptr(row_t) command = store_read_by_id(jobs->store, ROW_COMMAND, call->name.id, err);
    if (!submission || !command ||
        submitter_check(jobs->as_submitter, &submission->as.submission, err) < 0)
        return -1;
    run(jobs, &submission->as.submission, &command->as.command, call);
    return 0;
}

static void start(const struct local_jobs *jobs, const struct queue *queue,
                  const struct job_call *call)
{
    struct error err;
    /* It can have been cancelled while its commit was failing. */
    if (!queue_wants_running(queue, call->name))
        jobs->ended(call->name, &(struct job_end){JOB_STATE_PENDING}, jobs->arg);
    else if (try_start(jobs, call, &err) < 0)
        jobs->ended(call->name, &(struct job_end){JOB_STATE_FAILED, STATUS_CANNOT_RUN, 0, err.text},
                    jobs->arg);
}

void local_jobs_perform(struct local_jobs *jobs, const struct queue *queue, const GPtrArray *calls)
{
    EACH (const struct job_call, call, calls) {
        struct job_label label = job_label(call->name);
        switch (call->kind) {
        case JOB_CALL_START:
            start(jobs, queue, call);
            break;
        case JOB_CALL_ADOPT:
            runner_adopt(jobs->runner, label.text, call->boot);
            break;
        case JOB_CALL_CANCEL:
            runner_cancel(jobs->runner, label.text);
            break;
        case JOB_CALL_FORGET:
            runner_forget(jobs->runner, label.text);
            break;
        }
    }
    /* The first step has all the adoptions. */
    if (jobs->tidied)
        return;
    jobs->tidied = true;
    runner_forget_others(jobs->runner);
    runner_catch_up(jobs->runner);
}

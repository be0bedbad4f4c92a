#include "daemon/queue/slurm_jobs.h"

#include <errno.h>

#include "base/each.h"
#include "daemon/queue/local_jobs.h"
#include "daemon/queue/outputs.h"
#include "daemon/queue/task_commands.h"
#include "slurm/job_usage.h"
#include "slurm/layout.h"
#include "slurm/sbatch.h"
#include "slurm/survey.h"
#include "store/jobs.h"

#define RULES_KEPT_MS MINUTE_MS

struct slurm_jobs {
    struct event_base *events;
    struct runner *runner;
    struct store *store;
    struct task_commands *commands;
    bool as_submitter;
    bool tidied;
    void (*fed)(void *arg);
    void *arg;

    struct queue *queue;
    struct slurm_chains *chains; /* NULL while there is no queue */
    struct slurm_rules rules;
    int64_t rules_until_ms;
};

/* A call in flight, which may take several commands. */
struct task {
    struct slurm_chain chain;
    struct slurm_jobs *jobs;
    bool with_jobs;
    GArray *ids;
    struct survey *survey;
    struct slurm_mark mark;
    struct output_look *outputs; /* of a recall */
};

static void task_clear(void *data)
{
    struct task *task = data;
    g_clear_pointer(&task->ids, g_array_unref);
    survey_free(task->survey);
    output_look_free(task->outputs);
}

static struct task *task_new(struct slurm_jobs *jobs, const struct queue_call *call)
{
    struct task *task = slurm_chain_new(jobs->chains, sizeof *task);
    *task = (struct task){task->chain,
                          jobs,
                          .with_jobs = call->with_jobs,
                          .ids = call->ids ? g_array_ref(call->ids) : NULL,
                          .survey = survey_new(),
                          .mark = slurm_mark_new()};
    return task;
}

static void finish(struct task *task)
{
    struct slurm_jobs *jobs = task->jobs;
    slurm_chain_end(&task->chain);
    jobs->fed(jobs->arg);
}

/* `err` is NULL on success. */
static void finish_survey(struct task *task, const struct error *err)
{
    struct slurm_jobs *jobs = task->jobs;
    task->survey->rules = jobs->rules;
    jobs->rules_until_ms = err ? 0 : jobs->rules_until_ms;
    slurm_backend_surveyed(jobs->queue, err ? NULL : g_steal_pointer(&task->survey), err,
                           clock_now());
    finish(task);
}

static void on_layout(struct process_result *result, void *arg)
{
    struct task *task = arg;
    struct error err;
    bool failed =
        process_result_check(result, &err) < 0 ||
        slurm_layout_parse(span_of(result->output->str), &task->mark, task->survey->view, &err) < 0;
    finish_survey(task, failed ? &err : NULL);
}

static void read_layout(struct task *task)
{
    task->mark = slurm_mark_new();
    g_autofree char *input = slurm_layout_input(&task->mark);
    slurm_chain_run(&task->chain, slurm_usage_words(), input, on_layout);
}

static void on_sightings(struct process_result *result, void *arg)
{
    struct task *task = arg;
    struct error err;
    if (process_result_check(result, &err) < 0 ||
        slurm_sightings_parse(span_of(result->output->str), &task->mark, task->survey, &err) < 0)
        finish_survey(task, &err);
    else
        read_layout(task);
}

static void read_sightings(struct task *task)
{
    if (task->with_jobs)
        slurm_chain_run(&task->chain, slurm_sightings_words(&task->mark), NULL, on_sightings);
    else
        read_layout(task);
}

static void on_rules(struct process_result *result, void *arg)
{
    struct task *task = arg;
    struct error err;
    if (process_result_check(result, &err) < 0 ||
        slurm_rules_parse(span_of(result->output->str), &task->jobs->rules, &err) < 0) {
        finish_survey(task, &err);
        return;
    }
    task->jobs->rules_until_ms = clock_now().mono_ms + RULES_KEPT_MS;
    read_sightings(task);
}

static void begin_survey(struct task *task)
{
    if (clock_now().mono_ms < task->jobs->rules_until_ms)
        read_sightings(task);
    else
        slurm_chain_run(&task->chain, slurm_rules_words(), NULL, on_rules);
}

static void on_cancelled(struct process_result *result, void *arg)
{
    struct task *task = arg;
    struct error err;
    slurm_backend_changed(task->jobs->queue, slurm_cancel_result(result, &err) < 0 ? &err : NULL,
                          clock_now());
    finish(task);
}

static void on_held(struct process_result *result, void *arg)
{
    struct task *task = arg;
    if (slurm_cancel_result(result, NULL) < 0)
        on_cancelled(result, task);
    else
        slurm_chain_run(&task->chain, slurm_cancel_words(task->ids, true), NULL, on_cancelled);
}

static void on_signalled(struct process_result *result, void *arg)
{
    struct task *task = arg;
    struct error err;
    slurm_backend_signalled(task->jobs->queue, slurm_cancel_result(result, &err) < 0 ? &err : NULL,
                            clock_now());
    finish(task);
}

static void on_usage(struct process_result *result, void *arg)
{
    struct task *task = arg;
    g_autoptr(GArray) usages = process_result_check(result, NULL) == 0
                                   ? slurm_job_usage_parse(span_of(result->output->str))
                                   : NULL;
    slurm_backend_usage_read(task->jobs->queue, usages, clock_now());
    finish(task);
}

static int take_records(struct task *task, const struct process_result *result, struct error *err)
{
    if (process_result_check(result, err) < 0)
        return -1;
    slurm_records_parse(span_of(result->output->str), task->survey);
    return 0;
}

static void on_accounting(struct process_result *result, void *arg)
{
    struct task *task = arg;
    struct error err;
    bool failed = take_records(task, result, &err) < 0;
    slurm_backend_recalled(task->jobs->queue, g_steal_pointer(&task->survey), failed ? &err : NULL,
                           clock_now());
    finish(task);
}

static void on_completion_log(struct process_result *result, void *arg)
{
    struct task *task = arg;
    /* A failure means that the site keeps no such log. */
    take_records(task, result, NULL);
    slurm_chain_run(&task->chain, slurm_records_words(task->ids, false), NULL, on_accounting);
}

static void on_outputs(struct process_result *result, void *arg)
{
    struct task *task = arg;
    output_look_finish(task->outputs, result, task->survey->outputs);
    slurm_chain_run(&task->chain, slurm_records_words(task->ids, true), NULL, on_completion_log);
}

/* They are read afresh, since the controller may have started anew. */
static void on_rules_for_recall(struct process_result *result, void *arg)
{
    struct task *task = arg;
    struct slurm_jobs *jobs = task->jobs;
    if (process_result_check(result, NULL) < 0 ||
        slurm_rules_parse(span_of(result->output->str), &task->survey->rules, NULL) < 0) {
        slurm_backend_recalled(jobs->queue, NULL, NULL, clock_now());
        finish(task);
        return;
    }
    output_look_start(task->outputs, &task->chain, on_outputs);
}

static void begin_recall(struct slurm_jobs *jobs, const struct queue_call *call)
{
    struct task *task = task_new(jobs, call);
    task->outputs = output_look_new(jobs->store, call);
    slurm_chain_run(&task->chain, slurm_rules_words(), NULL, on_rules_for_recall);
}

static void on_devices(struct process_result *result, void *arg)
{
    struct task *task = arg;
    json_auto_t *indices = process_result_check(result, NULL) == 0
                               ? slurm_devices_parse(span_of(result->output->str))
                               : NULL;
    slurm_backend_devices_read(task->jobs->queue, g_array_index(task->ids, uint32_t, 0), indices);
    finish(task);
}

static void deliver(const struct slurm_jobs *jobs, const char *mark, struct receipt receipt)
{
    if (jobs->queue)
        slurm_backend_submitted(jobs->queue, mark, &receipt, clock_now());
    jobs->fed(jobs->arg);
}

/* The program is none of the submitter's choosing, unlike the folder. */
static bool is_fault(const struct run_end *end)
{
    return end->fault || (end->detail && g_str_has_prefix(end->detail, "cannot run ") &&
                          !strstr(end->detail, g_strerror(E2BIG)));
}

static void on_sbatch_ended(const char *mark, const struct run_end *end, void *arg)
{
    g_autofree char *said = g_strstrip(g_strdup(end->detail ? end->detail : ""));
    struct receipt receipt = sbatch_cut_off(said);
    if (end->kind == RUN_EXITED)
        receipt = sbatch_receipt(end->status, said);
    else if (end->kind == RUN_NOT_STARTED)
        receipt = (struct receipt){is_fault(end) ? RECEIPT_FAULT : RECEIPT_UNFIT, 0, said};
    else if (end->kind == RUN_NEVER_BEGUN)
        receipt = (struct receipt){RECEIPT_DEFERRED, 0, "freshetd stopped before sbatch began"};
    deliver(arg, mark, receipt);
}

static int submit(const struct slurm_jobs *jobs, const struct queue_call *call, struct error *err)
{
    g_autoptr(row_t) submission = store_read_by_id(jobs->store, ROW_SUBMISSION, call->name.id, err);
    g_autoptr(row_t) command = task_commands_read(jobs->commands, call->name, err);
    if (!submission || !command ||
        submitter_check(jobs->as_submitter, &submission->as.submission, &command->as.command, err) <
            0)
        return -1;
    g_autoptr(GArray) groups = submitter_groups(&command->as.command);
    struct sbatch sbatch = sbatch_prepare(jobs->chains->config, call, &submission->as.submission,
                                          &command->as.command);
    runner_start(jobs->runner, &(struct run_spec){
                                   .id = call->mark,
                                   .uid = (uid_t)submission->as.submission.uid,
                                   .gid = (gid_t)command->as.command.gid,
                                   .groups = (const gid_t *)(void *)groups->data,
                                   .group_count = groups->len,
                                   .directory = submission->as.submission.directory,
                                   .umask = (mode_t)command->as.command.umask,
                                   .argv = (const char *const *)sbatch.argv,
                                   .environment = (const char *const *)sbatch.environment,
                                   .output = "",
                                   .time_ms = slurm_command_timeout_ms(),
                                   .input = sbatch.script,
                               });
    sbatch_clear(&sbatch);
    return 0;
}

static void perform(struct slurm_jobs *jobs, const struct queue_call *call)
{
    struct error err;
    switch (call->kind) {
    case QUEUE_CALL_SURVEY:
        begin_survey(task_new(jobs, call));
        break;
    case QUEUE_CALL_SUBMIT:
        /* It can have been cancelled while its commit was failing. */
        if (!queue_wants_running(jobs->queue, call->name))
            deliver(jobs, call->mark, (struct receipt){RECEIPT_DEFERRED, 0, ""});
        else if (submit(jobs, call, &err) < 0)
            deliver(jobs, call->mark,
                    (struct receipt){err.kind == ERROR_STORAGE ? RECEIPT_FAULT : RECEIPT_UNFIT, 0,
                                     err.text});
        break;
    case QUEUE_CALL_ADOPT:
        runner_adopt(jobs->runner, call->mark, call->boot);
        break;
    case QUEUE_CALL_FORGET:
        runner_forget(jobs->runner, call->mark);
        break;
    case QUEUE_CALL_WITHDRAW:
        slurm_chain_run(&task_new(jobs, call)->chain, slurm_hold_words(call->ids), NULL, on_held);
        break;
    case QUEUE_CALL_CANCEL:
        slurm_chain_run(&task_new(jobs, call)->chain, slurm_cancel_words(call->ids, false), NULL,
                        on_cancelled);
        break;
    case QUEUE_CALL_SIGNAL:
        slurm_chain_run(&task_new(jobs, call)->chain,
                        slurm_signal_words(call->ids, call->signal, call->leader_only), NULL,
                        on_signalled);
        break;
    case QUEUE_CALL_USAGE:
        slurm_chain_run(&task_new(jobs, call)->chain, slurm_job_usage_words(call->ids), NULL,
                        on_usage);
        break;
    case QUEUE_CALL_RECALL:
        begin_recall(jobs, call);
        break;
    case QUEUE_CALL_DEVICES:
        slurm_chain_run(&task_new(jobs, call)->chain,
                        slurm_devices_words(g_array_index(call->ids, uint32_t, 0)), NULL,
                        on_devices);
        break;
    }
}

void slurm_jobs_perform(struct slurm_jobs *jobs, const GPtrArray *calls)
{
    EACH (const struct queue_call, call, calls)
        perform(jobs, call);
    task_commands_tidy(jobs->commands, jobs->queue);
    /* The first step has all the adoptions. */
    if (!jobs->tidied)
        runner_forget_others(jobs->runner);
    jobs->tidied = true;
}

struct slurm_jobs *slurm_jobs_create(struct event_base *events, const char *state_dir,
                                     struct store *store, struct spawner *spawner,
                                     void (*fed)(void *arg), void *arg, struct error *err)
{
    struct slurm_jobs *jobs = g_new(struct slurm_jobs, 1);
    *jobs = (struct slurm_jobs){
        .events = events,
        .runner = runner_for_store(events, state_dir, store, spawner, on_sbatch_ended, jobs, err),
        .store = store,
        .commands = task_commands_new(store),
        .as_submitter = spawner != NULL,
        .fed = fed,
        .arg = arg,
    };
    if (!jobs->runner)
        g_clear_pointer(&jobs, slurm_jobs_destroy);
    return jobs;
}

void slurm_jobs_destroy(struct slurm_jobs *jobs)
{
    if (!jobs)
        return;
    slurm_chains_destroy(jobs->chains);
    runner_destroy(jobs->runner);
    task_commands_free(jobs->commands);
    g_free(jobs);
}

const char *slurm_jobs_boot(const struct slurm_jobs *jobs)
{
    return runner_boot_id(jobs->runner);
}

void slurm_jobs_serve(struct slurm_jobs *jobs, struct queue *queue,
                      const struct slurm_config *config)
{
    slurm_chains_destroy(jobs->chains);
    jobs->queue = queue;
    jobs->chains = queue ? slurm_chains_create(jobs->events, config, task_clear) : NULL;
    jobs->rules_until_ms = 0;
}

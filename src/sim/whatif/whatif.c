/* One replay: submits the trace's jobs at their times, until all have ended or none can start. */
#include "sim/whatif/whatif.h"

#include "base/each.h"
#include "base/units.h"
#include "sim/whatif/bills.h"
#include "sim/whatif/controller.h"
#include "sim/whatif/supply.h"

#define MAX_SPAN_DAYS 3660
/* An instance is paid for from the answer, and the rest of the call is part of its boot. */
#define LAUNCH_CALL_MS 20
#define REPORT_EVERY_MS (10 * MINUTE_MS)
/* For Slurm's timers and the engine's, after an instance's end or its node's idle time. */
#define AFTERMATH_MS (10 * MINUTE_MS)
/* How long jobs wait, with none running, before it is certain that they would for ever. */
#define PATIENCE_MS DAY_MS
#define MONTHLY_PATIENCE_MS (32 * DAY_MS)

struct run {
    const struct whatif_input *input;
    struct whatif_result *result;
    struct world *world;
    struct job_kinds *kinds;
    struct controller *controller;
    struct bills *bills;
    struct supply *supply;
    struct looks *looks;
    int64_t offset_ms; /* the timeline's clock less the trace's */
    guint submitted;
    guint done;
};

static const struct trace_job *job_at(const struct run *run, guint number)
{
    return &g_array_index(run->input->trace->jobs, struct trace_job, number);
}

static int64_t submit_ms(const struct run *run, guint number)
{
    return job_at(run, number)->submit_s * SECOND_MS + run->offset_ms;
}

static void on_reclaiming(struct world *world, int64_t until_ms)
{
    looks_poll_until(((struct run *)world->watcher)->looks,
                     until_ms + 3 * world->config->reconcile.interval_ms);
}

static void on_ticked(void *owner, struct slurm_news news)
{
    looks_note_tick(((struct run *)owner)->looks, news);
}

static void on_call(struct world *world, const struct call *call)
{
    if (call->kind == CALL_SLURM_CHANGE)
        looks_note_change(((struct run *)world->watcher)->looks, &call->change);
}

static void on_registration(struct world *world, const struct model_node *node,
                            const struct model_instance *instance)
{
    struct run *run = world->watcher;
    bills_note_registration(run->bills, instance);
    looks_note_registration(run->looks, node);
}

static void on_rows(struct world *world, const GPtrArray *rows)
{
    bills_note_rows(((struct run *)world->watcher)->bills, rows);
}

static void on_node_changed(void *owner, const struct model_node *node)
{
    bills_note_node(((struct run *)owner)->bills, node);
}

static void count_unrun(struct run *run, guint number, enum whatif_unrun reason)
{
    struct skipped_rows *rows = &run->result->unrun[reason];
    int64_t line = job_at(run, number)->line;
    rows->first_line = rows->count++ == 0 ? line : MIN(rows->first_line, line);
}

static void on_job_ended(void *owner, guint number, const struct model_job *job)
{
    struct run *run = owner;
    const struct timeline *timeline = run->world->timeline;
    int64_t start_ms = job->start_s * SECOND_MS - timeline->wall_offset_ms;
    if (job->end == END_COMPLETED)
        run->result->starts_s[number] = (start_ms - run->offset_ms) / SECOND_MS;
    run->result->requeues += job->restarts;
    run->done++;
}

/* Just before its second, so that Slurm can start it in that one. */
static void on_submission(void *owner, void *unused G_GNUC_UNUSED)
{
    struct run *run = owner;
    struct timeline *timeline = run->world->timeline;
    for (; run->submitted < run->input->trace->jobs->len; run->submitted++) {
        int64_t wait_ms = submit_ms(run, run->submitted) - 1 - timeline->now_ms;
        if (wait_ms > 0) {
            timeline_after(timeline, wait_ms, on_submission, run, NULL);
            return;
        }
        const struct trace_job *job = job_at(run, run->submitted);
        struct job_kind *kind = job_kind_of(run->kinds, job);
        if (kind->line) {
            controller_submit(run->controller, run->submitted, kind, job);
        } else {
            count_unrun(run, run->submitted, kind->unrun);
            run->done++;
        }
    }
}

static int64_t boot_ms_of(struct world *world, const struct model_instance *instance)
{
    const struct run *run = world->watcher;
    guint index = 0;
    g_ptr_array_find(world->config->nodesets, instance->pool->nodeset, &index);
    return run->input->boot_ms[index] - MIN_SLURMD_START_MS;
}

static int64_t shortest_idle_ms(const struct config *config)
{
    int64_t shortest_ms = NEVER_MS;
    EACH (const struct nodeset_config, nodeset, config->nodesets)
        shortest_ms = MIN(shortest_ms, MAX(nodeset->idle_ms, SECOND_MS));
    return shortest_ms;
}

static int64_t longest_idle_ms(const struct config *config)
{
    int64_t longest_ms = 0;
    EACH (const struct nodeset_config, nodeset, config->nodesets)
        longest_ms = MAX(longest_ms, nodeset->idle_ms);
    return longest_ms;
}

static int64_t patience_ms(const struct config *config)
{
    int64_t longest_ms = config->breaker.max_cooldown_ms;
    EACH (const struct nodeset_config, nodeset, config->nodesets)
        EACH (const struct pool_config, pool, nodeset->pools)
            longest_ms = MAX(longest_ms, pool->after_ms);
    return longest_ms +
           (config->budget.per_month_micros == PRICE_UNSET ? PATIENCE_MS : MONTHLY_PATIENCE_MS);
}

/* The daemon starts early enough to have the static nodes up for the first job. */
static void begin(struct run *run)
{
    static const struct world_checks checks = {
        .rows = on_rows, .call = on_call, .registration = on_registration};
    const struct whatif_input *input = run->input;
    struct world *world = run->world = world_new_for_replay(input->config, &checks);
    struct timeline *timeline = world->timeline;
    int64_t first_s = job_at(run, 0)->submit_s;
    int64_t lead_ms = (input->resume_timeout_ms / MINUTE_MS + 2) * MINUTE_MS;
    run->offset_ms = timeline->now_ms + lead_ms - first_s * SECOND_MS;
    timeline->wall_offset_ms = (first_s < TRACE_FIRST_DATE_S ? START_WALL_MS : 0) - run->offset_ms;
    world->watcher = run;
    world->steady = world->cloud->is_prompt = world->slurm->modern = true;
    world->launch_ms = LAUNCH_CALL_MS;
    world->boot_ms = boot_ms_of;
    /* Neither a trace nor the configuration has quotas, reservations or the spot prices of then. */
    world->cloud->catalogue_refusal = CAUSE_OTHER;
    world->slurm->resume_timeout_ms = input->resume_timeout_ms;
    world->slurm->suspend_timeout_ms = input->suspend_timeout_ms;
    world->slurm->suspend_time_ms = shortest_idle_ms(input->config);
    run->looks = looks_new(world, input->always_polls);
    run->kinds = job_kinds_new(input->config, input->any_partition, world->slurm);
    run->bills = bills_new(world);
    run->controller =
        controller_new(world->slurm, input->config,
                       (struct controller_listener){on_node_changed, on_job_ended, on_ticked, run});
    run->supply = supply_new(world, input->outages, run->offset_ms, on_reclaiming);
    world_start(world);
    looks_poll_until(run->looks, timeline->now_ms + MINUTE_MS);
    on_submission(run, NULL);
}

static void run_jobs(struct run *run, struct trace_progress progress)
{
    const struct timeline *timeline = run->world->timeline;
    guint count = run->input->trace->jobs->len;
    /* An outage that ends after this is meant to last for ever, so no job waits it out. */
    int64_t latest_ms = submit_ms(run, 0) + MAX_SPAN_DAYS * DAY_MS;
    int64_t hope_ms = MAX(submit_ms(run, count - 1), supply_last_end_ms(run->supply, latest_ms));
    int64_t waits_ms = patience_ms(run->input->config);
    while (run->done < count && !timeline->violation &&
           timeline->now_ms < MAX(hope_ms, controller_last_run_ms(run->controller)) + waits_ms) {
        world_run(run->world, REPORT_EVERY_MS);
        if (progress.report)
            progress.report(progress.arg, run->done);
    }
}

static void finish(struct run *run)
{
    const struct timeline *timeline = run->world->timeline;
    struct whatif_result *result = run->result;
    int64_t last_ms = MAX(controller_last_run_ms(run->controller), submit_ms(run, 0));
    int64_t until_ms = last_ms + longest_idle_ms(run->input->config) + AFTERMATH_MS;
    world_run(run->world, MAX(until_ms - timeline->now_ms, 0));
    int64_t to_wall_ms = timeline->wall_offset_ms;
    bills_add_up(run->bills, (struct period){submit_ms(run, 0) + to_wall_ms, last_ms + to_wall_ms},
                 until_ms + to_wall_ms, result);
    result->requeues += controller_requeues_of_those_left(run->controller);
    for (guint i = 0; i < run->input->trace->jobs->len; i++)
        if (result->starts_s[i] == WHATIF_NEVER_STARTED &&
            job_kind_of(run->kinds, job_at(run, i))->line)
            count_unrun(run, i, UNRUN_STUCK);
}

static int check_boot_times(const struct whatif_input *input, struct error *err)
{
    EACH (const struct nodeset_config, nodeset, input->config->nodesets) {
        int64_t most_ms = input->resume_timeout_ms;
        most_ms = nodeset->boot_timeout_ms ? MIN(most_ms, nodeset->boot_timeout_ms) : most_ms;
        if (input->boot_ms[nodeset_at] + 5 * SECOND_MS <= most_ms)
            continue;
        g_autofree char *boot = units_format_duration(input->boot_ms[nodeset_at]);
        g_autofree char *most = units_format_duration(most_ms);
        return error_set(err, ERROR_INVALID,
                         "with a boot of %s, no node of %s would be up within its %s of %s; give a "
                         "shorter --boot",
                         boot, nodeset->name,
                         most_ms < input->resume_timeout_ms ? "boot timeout" : "ResumeTimeout",
                         most);
    }
    return 0;
}

static int check_span(const struct trace *trace, struct error *err)
{
    const struct trace_job *jobs = (const struct trace_job *)(void *)trace->jobs->data;
    for (guint i = 0; i < trace->jobs->len; i++)
        if (jobs[i].submit_s - jobs[0].submit_s + jobs[i].run_s >
            MAX_SPAN_DAYS * DAY_MS / SECOND_MS)
            return error_set(err, ERROR_INVALID,
                             "the job on line %" G_GINT64_FORMAT " ends more than ten years after "
                             "the one on line %" G_GINT64_FORMAT
                             " is submitted, which is the limit",
                             jobs[i].line, jobs[0].line);
    return 0;
}

int whatif_check(const struct whatif_input *input, struct error *err)
{
    return check_boot_times(input, err) < 0 ? -1 : check_span(input->trace, err);
}

struct whatif_result *whatif_run(const struct whatif_input *input, struct trace_progress progress,
                                 struct error *err)
{
    if (whatif_check(input, err) < 0)
        return NULL;
    guint count = input->trace->jobs->len;
    struct run run = {input, g_new0(struct whatif_result, 1)};
    run.result->starts_s = g_new(int64_t, count);
    if (count == 0)
        return run.result;
    for (guint i = 0; i < count; i++)
        run.result->starts_s[i] = WHATIF_NEVER_STARTED;
    begin(&run);
    run_jobs(&run, progress);
    finish(&run);
    if (run.world->timeline->violation) {
        error_set(err, ERROR_SYSTEM, "the replay went wrong: %s", run.world->timeline->violation);
        g_clear_pointer(&run.result, whatif_result_free);
    }
    world_free(run.world);
    looks_free(run.looks);
    supply_free(run.supply);
    controller_free(run.controller);
    bills_free(run.bills);
    job_kinds_free(run.kinds);
    return run.result;
}

void whatif_result_free(struct whatif_result *result)
{
    if (result)
        g_free(result->starts_s);
    g_free(result);
}

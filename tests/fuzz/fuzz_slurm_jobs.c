/* squeue's three outputs, with MARK as the mark: the jobs, then a form feed and the roster; and the
 * whole input once more as each of the other things that squeue, sacct and scontrol tell of jobs.
 */
#include "slurm/job_usage.h"
#include "slurm/jobs.h"
#include "slurm/limits.h"
#include "slurm/runs.h"
#include "slurm/steps.h"
#include "slurm/survey.h"
#include "support.h"

static const struct slurm_mark mark = {"MARK"};

static void check_job(const struct slurm_job *job)
{
    const struct job_request *request = &job->request;
    g_assert(job->id && slurm_is_job_label(job->label) && job->reason && job->nodes);
    g_assert(job->admin_comment && job->restarts >= 0 && job->eligible_s >= 0);
    g_assert(job->eligible_s <= SPAN_MOST_SECONDS);
    g_assert(request->partitions && request->features && request->reservation);
    g_assert(request->gres_per_node && request->gres_per_job);
    g_assert(request->required_nodes && request->excluded_nodes);
    g_assert(request->nodes >= 0 && request->cpus >= 0 && request->cpus_per_node >= 0);
    g_assert(request->memory_mib >= 0 && request->scratch_mib >= 0);
}

/* `whole` is what was made of it at once, or NULL if it was refused. */
static void check_alike_in_pieces(struct span output, const struct slurm_view *whole)
{
    struct slurm_view *view = slurm_view_new();
    for (struct span held = {output.start, output.start}; fuzz_next_piece(&held, output);) {
        g_autofree char *copy = g_memdup2(held.start, span_length(held));
        held.start += slurm_jobs_take((struct span){copy, copy + span_length(held)}, &mark, view);
        output.start = held.start;
    }
    g_assert((slurm_jobs_parse(output, &mark, view, NULL) == 0) == (whole != NULL));
    g_assert(!whole || view->jobs->len == whole->jobs->len);
    for (guint i = 0; whole && i < view->jobs->len; i++) {
        const struct slurm_job *job = &g_array_index(view->jobs, struct slurm_job, i);
        const struct slurm_job *same = &g_array_index(whole->jobs, struct slurm_job, i);
        g_assert(g_str_equal(job->label, same->label) && job->more_tasks == same->more_tasks &&
                 g_str_equal(job->nodes, same->nodes));
    }
    slurm_view_free(view);
}

static void read_jobs(struct span jobs, struct span roster_output)
{
    struct error err;
    struct slurm_view *view = slurm_view_new();
    g_autoptr(GHashTable) roster = slurm_roster_parse(roster_output, &mark, view->strings, &err);
    bool is_whole = slurm_jobs_parse(jobs, &mark, view, &err) == 0;
    check_alike_in_pieces(jobs, is_whole ? view : NULL);
    if (is_whole) {
        if (roster)
            slurm_roster_apply(roster, view);
        slurm_steps_apply(roster_output, view);
        for (guint i = 0; i < view->jobs->len; i++)
            check_job(&g_array_index(view->jobs, struct slurm_job, i));
    }
    slurm_view_free(view);
}

static void read_runs(struct span output)
{
    struct slurm_runs *runs = slurm_runs_parse(output, &mark);
    for (guint i = 0; runs && i < runs->runs->len; i++) {
        const struct slurm_run *run = &g_array_index(runs->runs, struct slurm_run, i);
        g_assert(run->id && run->start_s > 0 && (!run->end_s || run->end_s >= run->start_s));
        g_assert(run->node_count >= 0 && run->cpus >= 0 && run->gpus >= 0 && run->memory_mib >= 0);
    }
    slurm_runs_free(runs);
}

static void read_survey(struct span output)
{
    struct survey *survey = survey_new();
    if (slurm_rules_parse(output, &survey->rules, NULL) == 0)
        g_assert(survey->rules.remembers_ms > 0 && survey->rules.started_s >= 0);
    slurm_sightings_parse(output, &mark, survey, NULL);
    slurm_records_parse(output, survey);
    for (guint i = 0; i < survey->sightings->len; i++) {
        const struct sighting *seen = &g_array_index(survey->sightings, struct sighting, i);
        g_assert(seen->name && seen->comment && seen->nodes && seen->reason);
        g_assert(seen->exit_code >= 0 && seen->signal >= 0 && seen->restarts >= 0);
    }
    survey_free(survey);
}

static void read_usages(struct span output)
{
    g_autoptr(GArray) usages = slurm_job_usage_parse(output);
    for (guint i = 0; i < usages->len; i++) {
        const struct job_usage *usage = &g_array_index(usages, struct job_usage, i);
        g_assert(usage->end_s > 0 && usage->cpu_micros >= 0 && usage->max_rss_kib >= 0);
    }
}

static void read_devices(struct span output)
{
    json_auto_t *by_node = slurm_devices_parse(output);
    const char *node;
    const json_t *indices;
    json_object_foreach (by_node, node, indices)
        g_assert(*node && json_integer_value(json_array_get(indices, 0)) >= 0);
}

/* The first line is what the job asks for. */
static void read_limits(struct span output)
{
    g_autofree char *text = fuzz_text(output);
    struct slurm_job job = {.user = "ann",
                            .reason = "QOSGrpMemRunMinutes",
                            .request = {.partitions = "p,r", .time_limit_ms = HOUR_MS}};
    struct limited_job limited = {&job, span_of("team"), span_of("q"), .details = span_of(text)};
    span_cut(&limited.details, "\n", &limited.tres);
    g_free(slurm_limits_judge(&limited, span_of(text)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span roster = fuzz_span(data, size), jobs;
    span_cut(&roster, "\f", &jobs);
    read_jobs(jobs, roster);
    read_runs(fuzz_span(data, size));
    read_survey(fuzz_span(data, size));
    read_usages(fuzz_span(data, size));
    read_devices(fuzz_span(data, size));
    read_limits(fuzz_span(data, size));
    return 0;
}

/* squeue's three outputs, with MARK as the mark: the jobs, then a form feed and the roster; and the
 * whole input once more as the runs. */
#include "slurm/jobs.h"
#include "slurm/runs.h"
#include "support.h"

static const struct slurm_mark mark = {"MARK"};

static void check_job(const struct slurm_job *job)
{
    const struct job_request *request = &job->request;
    g_assert(job->id && slurm_is_job_label(job->label) && job->reason && job->nodes);
    g_assert(job->admin_comment && job->restarts >= 0 && job->eligible_s >= 0);
    g_assert(request->partitions && request->features && request->reservation);
    g_assert(request->gres_per_node && request->gres_per_job);
    g_assert(request->required_nodes && request->excluded_nodes);
    g_assert(request->nodes >= 0 && request->cpus >= 0 && request->cpus_per_node >= 0);
    g_assert(request->memory_mib >= 0 && request->scratch_mib >= 0);
}

static void read_jobs(struct span jobs, struct span roster_output)
{
    struct error err;
    struct slurm_view *view = slurm_view_new();
    g_autoptr(GHashTable) roster = slurm_roster_parse(roster_output, &mark, view->strings, &err);
    if (slurm_jobs_parse(jobs, &mark, view, &err) == 0) {
        if (roster)
            slurm_roster_apply(roster, view);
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span roster = fuzz_span(data, size), jobs;
    span_cut(&roster, "\f", &jobs);
    read_jobs(jobs, roster);
    read_runs(fuzz_span(data, size));
    return 0;
}

/* A job is submitted when its first run was queued, and is in all else its last run. */
#include "cli/simulate/history_jobs.h"

#include "base/clock.h"
#include "base/protocol.h"
#include "base/span.h"
#include "base/text.h"
#include "config/nodesets.h"

#define WHOLE_NODE 1000000
/* A job that started so soon after its instance came up is taken to have caused the launch. */
#define CAUSED_LAUNCH_MS MINUTE_MS

/* On one instance at first, and then on all of them. */
struct run {
    int64_t job_id;
    int64_t slurm_start_s;
    int restarts; /* -1 if not known */
    bool from_older_release;
    int64_t queued_ms;
    int64_t start_ms;
    int64_t end_ms; /* NEVER_MS while it runs */
    int64_t millicpus;
    int64_t milligpus;
    struct trace_job job; /* but for its times and the two totals above */
    struct job_details details;
};

struct history_jobs {
    const struct config *config;
    GArray *runs;
    GStringChunk *strings;
};

struct history_jobs *history_jobs_new(const struct config *config)
{
    struct history_jobs *jobs = g_new(struct history_jobs, 1);
    *jobs = (struct history_jobs){config, g_array_new(FALSE, FALSE, sizeof(struct run)),
                                  g_string_chunk_new(4096)};
    return jobs;
}

void history_jobs_free(struct history_jobs *jobs)
{
    g_array_unref(jobs->runs);
    g_string_chunk_free(jobs->strings);
    g_free(jobs);
}

static const char *intern(GStringChunk *strings, const char *text)
{
    return text ? g_string_chunk_insert_const(strings, text) : NULL;
}

/* `nodeset` is NULL if it has been removed since. */
static void read_amounts(struct run *run, const json_t *use, const struct nodeset_config *nodeset)
{
    int64_t share = MIN(protocol_get_integer(use, "share"), WHOLE_NODE);
    run->millicpus =
        protocol_get_integer(use, "millicores") * MAX(nodeset ? nodeset->threads_per_core : 1, 1);
    run->milligpus = protocol_get_integer(use, "milligpus");
    if (!run->millicpus && nodeset) {
        run->millicpus = share * nodeset->cpus * 1000 / WHOLE_NODE;
        run->milligpus = share * nodeset->gpus / WHOLE_NODE * 1000;
    }
    run->job.nodes = 1;
    run->details.memory_mib = MIN(protocol_get_integer(use, "memory_mib"), TRACE_MAX_COUNT);
}

static void read_times(struct run *run, const json_t *use, const json_t *instance)
{
    run->start_ms = protocol_get_integer(use, "start_ms");
    run->end_ms =
        protocol_get_integer(use, "end_ms") ?: protocol_get_integer(instance, "ended_ms") ?: NEVER_MS;
    run->queued_ms = protocol_get_integer(use, "queued_ms");
    run->from_older_release = !run->queued_ms;
    if (run->from_older_release)
        run->queued_ms =
            run->start_ms < protocol_get_integer(instance, "ready_ms") + CAUSED_LAUNCH_MS
                ? protocol_get_integer(instance, "launched_ms")
                : run->start_ms;
    run->job.limit_s = protocol_get_integer(use, "limit_s");
}

static void add_use(struct history_jobs *jobs, const json_t *use, const json_t *instance)
{
    const struct nodeset_config *nodeset =
        nodesets_find(jobs->config, protocol_get_text(instance, "nodeset"));
    struct span label = span_of(protocol_get_text(use, "label") ?: ""), id;
    struct run run = {
        .job_id = protocol_get_integer(use, "job_id"),
        .slurm_start_s = protocol_get_integer(use, "slurm_start_s"),
        .restarts = span_cut(&label, " ", &id) ? span_count(label) : -1,
        .details.partition = intern(jobs->strings, protocol_get_text(use, "partition")),
        .details.features = intern(jobs->strings, protocol_get_text(use, "features")),
        .details.gpu_type = intern(jobs->strings, protocol_get_text(use, "gpu_type")),
    };
    run.job.id = span_keep(id, jobs->strings);
    read_amounts(&run, use, nodeset);
    read_times(&run, use, instance);
    if (!run.details.partition && nodeset)
        run.details.partition = nodeset->partitions->pdata[0];
    g_array_append_val(jobs->runs, run);
}

void history_jobs_add_instance(struct history_jobs *jobs, const json_t *instance)
{
    size_t i;
    const json_t *use;
    json_array_foreach (json_object_get(instance, "uses"), i, use)
        add_use(jobs, use, instance);
}

static int compare_runs(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    if (a->job_id != b->job_id)
        return a->job_id > b->job_id ? 1 : -1;
    return (a->slurm_start_s > b->slurm_start_s) - (a->slurm_start_s < b->slurm_start_s);
}

static void join_node(struct run *run, const struct run *other)
{
    run->queued_ms = MIN(run->queued_ms, other->queued_ms);
    run->start_ms = MAX(run->start_ms, other->start_ms);
    run->end_ms = MAX(run->end_ms, other->end_ms);
    run->millicpus += other->millicpus;
    run->milligpus += other->milligpus;
    run->job.nodes++;
}

/* A controller that has lost its state, or run out of ids, gives the same ones again. */
static bool is_rerun(const struct run *run, const struct run *earlier)
{
    if (run->job_id != earlier->job_id || (run->restarts >= 0 && run->restarts < earlier->restarts))
        return false;
    return run->restarts < 0 || run->restarts > earlier->restarts ||
           run->queued_ms < earlier->end_ms;
}

/* Leaves one run for each job. */
static void join_runs(GArray *array)
{
    g_array_sort(array, compare_runs);
    struct run *runs = (struct run *)array->data;
    guint kept = 0;
    for (guint i = 0; i < array->len; i++) {
        struct run run = runs[i];
        while (i + 1 < array->len && compare_runs(&run, &runs[i + 1]) == 0)
            join_node(&run, &runs[++i]);
        if (kept > 0 && is_rerun(&run, &runs[kept - 1])) {
            kept--;
            run.queued_ms = MIN(run.queued_ms, runs[kept].queued_ms);
            run.from_older_release |= runs[kept].from_older_release;
        }
        runs[kept++] = run;
    }
    g_array_set_size(array, kept);
}

static int from_thousandths(int64_t thousandths)
{
    return (int)CLAMP((thousandths + 500) / 1000, 0, TRACE_MAX_COUNT);
}

static void add_job(struct trace *trace, const struct run *run, int64_t until_ms)
{
    struct trace_job job = run->job;
    struct job_details details = run->details;
    job.details = &details;
    job.id = g_string_chunk_insert(trace->ids, job.id);
    details.partition = intern(trace->ids, details.partition);
    details.features = intern(trace->ids, details.features);
    details.gpu_type = intern(trace->ids, details.gpu_type);
    job.line = trace->jobs->len + 1;
    job.cpus = from_thousandths(run->millicpus);
    job.gpus = from_thousandths(run->milligpus);
    job.submit_s = MIN(run->queued_ms, run->start_ms) / SECOND_MS;
    details.waited_s = run->from_older_release ? -1 : run->start_ms / SECOND_MS - job.submit_s;
    job.run_s = MAX((MIN(run->end_ms, until_ms) - run->start_ms) / SECOND_MS, 1);
    /* Slurm lets a job run a little over its limit, and that time was paid for too. */
    job.limit_s = job.limit_s < 0 ? 0 : MAX(job.limit_s, job.run_s);
    trace_add(trace, job);
}

void history_jobs_finish(struct history_jobs *jobs, struct period period, struct trace *trace)
{
    join_runs(jobs->runs);
    int running = 0, older = 0;
    for (guint i = 0; i < jobs->runs->len; i++) {
        const struct run *run = &g_array_index(jobs->runs, struct run, i);
        if (run->start_ms < period.start_ms)
            continue;
        add_job(trace, run, period.end_ms);
        running += run->end_ms == NEVER_MS;
        older += run->from_older_release;
    }
    trace_sort(trace);
    if (running)
        g_ptr_array_add(
            trace->notes,
            g_strdup_printf("a job that still runs is replayed as if it ended now (%d)", running));
    if (older)
        g_ptr_array_add(
            trace->notes,
            g_strdup_printf("an earlier release recorded %d job%s, with no submit time, "
                            "limit or partition; such a job is submitted when its node was "
                            "launched or else when it started, in its nodeset's first "
                            "partition, with its run time as its limit",
                            older, plural(older)));
}

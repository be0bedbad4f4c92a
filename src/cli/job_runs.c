#include "cli/job_runs.h"

#include <stdbool.h>

#include "base/protocol.h"

struct job_runs {
    GArray *all; /* struct job_run */
    GStringChunk *strings;
};

struct held_time held_time_of(const json_t *share)
{
    return (struct held_time){protocol_get_integer(share, "gpu_ms"),
                              protocol_get_integer(share, "core_ms")};
}

void held_time_add(struct held_time *sum, struct held_time more)
{
    sum->gpu_ms += more.gpu_ms;
    sum->core_ms += more.core_ms;
}

struct job_runs *job_runs_new(void)
{
    struct job_runs *runs = g_new(struct job_runs, 1);
    *runs =
        (struct job_runs){g_array_new(FALSE, FALSE, sizeof(struct job_run)), g_string_chunk_new(0)};
    return runs;
}

void job_runs_free(struct job_runs *runs)
{
    if (!runs)
        return;
    g_array_unref(runs->all);
    g_string_chunk_free(runs->strings);
    g_free(runs);
}

static const char *keep_text(struct job_runs *runs, const json_t *share, const char *key)
{
    const char *text = protocol_get_text(share, key);
    return text ? g_string_chunk_insert_const(runs->strings, text) : NULL;
}

void job_runs_add(struct job_runs *runs, const json_t *share)
{
    const json_t *restarts = json_object_get(share, "restarts");
    struct job_run run = {keep_text(runs, share, "job"),
                          keep_text(runs, share, "name"),
                          keep_text(runs, share, "user"),
                          keep_text(runs, share, "account"),
                          protocol_get_integer(share, "start_s"),
                          json_is_integer(restarts) ? (int)json_integer_value(restarts) : -1,
                          protocol_get_integer(share, "micros"),
                          held_time_of(share)};
    g_array_append_val(runs->all, run);
}

static int compare_runs(const void *a, const void *b)
{
    const struct job_run *first = a, *second = b;
    int order = g_strcmp0(first->job, second->job);
    return order ? order : (first->start_s > second->start_s) - (first->start_s < second->start_s);
}

/* Each requeue raises the count of restarts. Equal texts are one pointer here. */
static bool is_same_job(const struct job_run *earlier, const struct job_run *later)
{
    if (earlier->job != later->job)
        return false;
    return earlier->start_s == later->start_s ||
           (earlier->user == later->user && earlier->name == later->name &&
            (later->restarts < 0 || later->restarts > MAX(earlier->restarts, 0)));
}

GArray *job_runs_total(struct job_runs *runs)
{
    GArray *jobs = g_array_new(FALSE, FALSE, sizeof(struct job_run));
    g_array_sort(runs->all, compare_runs);
    for (guint i = 0; i < runs->all->len; i++) {
        const struct job_run *run = &g_array_index(runs->all, struct job_run, i);
        if (i == 0 || !is_same_job(run - 1, run)) {
            g_array_append_vals(jobs, run, 1);
            continue;
        }
        struct job_run *job = &g_array_index(jobs, struct job_run, jobs->len - 1);
        job->micros += run->micros;
        held_time_add(&job->held, run->held);
    }
    return jobs;
}

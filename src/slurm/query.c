#include "slurm/query.h"

#include <string.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "slurm/jobs.h"
#include "slurm/nodes.h"

/* What the command printed, or NULL. Frees `words`. */
static char *ask(const struct slurm_config *config, GPtrArray *words, const char *input,
                 struct error *err)
{
    struct process_result result;
    slurm_command_run(config, words, input, &result);
    g_ptr_array_unref(words);
    char *output = NULL;
    if (process_result_check(&result, err) == 0)
        output = g_string_free(g_steal_pointer(&result.output), FALSE);
    else if (strstr(result.errors->str, "Invalid job id"))
        error_set(err, ERROR_NOT_FOUND, "Slurm knows no such job");
    process_result_clear(&result);
    return output;
}

struct slurm_view *slurm_query_nodes(const struct slurm_config *config, struct error *err)
{
    struct slurm_mark mark = slurm_mark_new();
    g_autofree char *input = slurm_nodes_input(&mark);
    g_autofree char *output = ask(config, slurm_nodes_words(), input, err);
    struct slurm_view *view = slurm_view_new();
    if (!output || slurm_nodes_parse(span_of(output), &mark, view, err) < 0)
        g_clear_pointer(&view, slurm_view_free);
    return view;
}

/* Asked for one part of a heterogeneous job, squeue shows them all. */
static void drop_other_parts(GArray *jobs, const char *label)
{
    for (guint i = jobs->len; strchr(label, '+') && i-- > 0;)
        if (strcmp(g_array_index(jobs, struct slurm_job, i).label, label) != 0)
            g_array_remove_index(jobs, i);
}

static int read_job(const struct slurm_config *config, const char *label, struct slurm_view *view,
                    struct error *err)
{
    if (!slurm_is_job_label(label))
        return error_set(err, ERROR_INVALID, "a Slurm job looks like 812, 812_7 or 812+1");
    struct slurm_mark mark = slurm_mark_new();
    g_autofree char *jobs = ask(config, slurm_jobs_words(label, &mark), NULL, err);
    if (!jobs || slurm_jobs_parse(span_of(jobs), &mark, view, err) < 0)
        return -1;
    drop_other_parts(view->jobs, label);
    if (view->jobs->len == 0)
        return error_set(err, ERROR_NOT_FOUND, "Slurm knows no such job");
    g_autofree char *listed = ask(config, slurm_roster_words(label, &mark), NULL, err);
    g_autoptr(GHashTable) roster =
        listed ? slurm_roster_parse(span_of(listed), &mark, view->strings, err) : NULL;
    if (!roster)
        return -1;
    slurm_roster_apply(roster, view);
    return 0;
}

struct slurm_view *slurm_query_job(const struct slurm_config *config, const char *label,
                                   struct error *err)
{
    struct slurm_view *view = slurm_view_new();
    if (read_job(config, label, view, err) == 0)
        return view;
    g_autofree char *shown = text_printable(label, 40);
    error_wrap(err, "job %s", shown);
    slurm_view_free(view);
    return NULL;
}

char *slurm_query_text(const struct slurm_config *config, GPtrArray *words, struct error *err)
{
    return ask(config, words, NULL, err);
}

GPtrArray *slurm_query_partition_nodes(const struct slurm_config *config, const char *partitions,
                                       struct error *err)
{
    g_autofree char *output = slurm_query_text(
        config, slurm_command_words("scontrol", "-a", "-o", "show", "partitions", NULL), err);
    if (!output)
        return NULL;
    g_auto(GStrv) wanted = g_strsplit(partitions, ",", -1);
    g_autoptr(GString) hostlist = g_string_new(NULL);
    for (struct span rest = span_of(output), line, field; span_next(&rest, "\n", &line);) {
        if (!span_skip(&line, "PartitionName=") || !span_cut(&line, " ", &field))
            continue;
        g_autofree char *name = g_strndup(field.start, span_length(field));
        if (!g_strv_contains((const char *const *)wanted, name) ||
            !span_cut(&line, " Nodes=", &field))
            continue;
        span_cut(&line, " ", &field);
        if (!span_is(field, "(null)"))
            g_string_append_printf(hostlist, "%.*s,", (int)span_length(field), field.start);
    }
    return hostlist_expand(hostlist->str, err);
}

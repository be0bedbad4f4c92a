#include "engine/slurm_io.h"

struct slurm_view *slurm_view_new(void)
{
    struct slurm_view *view = g_new0(struct slurm_view, 1);
    view->nodes = g_array_new(FALSE, TRUE, sizeof(struct slurm_node));
    view->jobs = g_array_new(FALSE, TRUE, sizeof(struct slurm_job));
    view->partitions = g_array_new(FALSE, TRUE, sizeof(struct partition));
    view->reservations = g_array_new(FALSE, TRUE, sizeof(struct reservation));
    view->shapes = g_ptr_array_new_with_free_func(g_free);
    view->strings = g_string_chunk_new(4096);
    return view;
}

void slurm_view_free(struct slurm_view *view)
{
    if (!view)
        return;
    g_array_unref(view->nodes);
    g_array_unref(view->jobs);
    g_array_unref(view->partitions);
    g_array_unref(view->reservations);
    g_free(view->job_error);
    g_ptr_array_unref(view->shapes);
    g_string_chunk_free(view->strings);
    g_free(view);
}

const struct partition *slurm_view_partition(const struct slurm_view *view, const char *name)
{
    for (guint i = 0; i < view->partitions->len; i++) {
        const struct partition *partition = &g_array_index(view->partitions, struct partition, i);
        if (name && *name ? g_str_equal(partition->name, name) : partition->is_default)
            return partition;
    }
    return NULL;
}

bool partition_allows(const struct partition *partition, int nodes, int64_t time_ms)
{
    return (!partition->max_time_ms || time_ms <= partition->max_time_ms) &&
           nodes >= partition->min_nodes &&
           (!partition->max_nodes || nodes <= partition->max_nodes);
}

struct slurm_runs *slurm_runs_new(void)
{
    struct slurm_runs *runs = g_new(struct slurm_runs, 1);
    runs->runs = g_array_new(FALSE, TRUE, sizeof(struct slurm_run));
    runs->strings = g_string_chunk_new(4096);
    return runs;
}

void slurm_runs_free(struct slurm_runs *runs)
{
    if (!runs)
        return;
    g_array_unref(runs->runs);
    g_string_chunk_free(runs->strings);
    g_free(runs);
}

void slurm_change_clear(struct slurm_change *change)
{
    g_clear_pointer(&change->targets, g_ptr_array_unref);
    g_clear_pointer(&change->addresses, g_ptr_array_unref);
    g_clear_pointer(&change->text, g_free);
}

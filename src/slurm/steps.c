#include "slurm/steps.h"

#include "slurm/command.h"

bool slurm_steps_matter(const struct slurm_view *view)
{
    for (guint i = 0; i < view->jobs->len; i++) {
        if (g_array_index(view->jobs, struct slurm_job, i).stopped)
            return true;
    }
    return false;
}

GPtrArray *slurm_steps_words(void)
{
    return slurm_command_words("squeue", "-a", "--steps", "-O", "JobID:0|,StepID:0|", NULL);
}

/* A row is like 815|812_3.0|. Slurm's own steps, such as batch and extern, have no number. */
void slurm_steps_apply(struct span output, struct slurm_view *view)
{
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    for (struct span row, id, label; span_next(&output, "\n", &row);) {
        int64_t step;
        if (span_cut(&row, "|", &id) && span_cut(&row, ".", &label) &&
            span_take_number(&row, &step))
            g_hash_table_add(ids, GUINT_TO_POINTER(span_number(id)));
    }
    for (guint i = 0; i < view->jobs->len; i++) {
        struct slurm_job *job = &g_array_index(view->jobs, struct slurm_job, i);
        job->has_steps = job->stopped && g_hash_table_contains(ids, GUINT_TO_POINTER(job->id));
    }
}

/* Keeps why a job waits in its AdminComment while the cause is ours, for machines with no socket.
 */
#include <string.h>

#include "engine/boots/boots.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/report/report.h"
#include "engine/slurm/slurm.h"

#define MAX_COMMENTS_PER_READ 200
#define MAX_JOBS_EXPLAINED 2000

static bool anything_amiss(const struct engine *engine)
{
    EACH (struct nodeset, nodeset, engine->nodesets) {
        if (nodeset->gated || nodeset_blame(engine, nodeset).cause)
            return true;
    }
    EACH (const struct pool, pool, engine->pools) {
        if (pool_failing_boot(engine, pool))
            return true;
    }
    return g_hash_table_size(engine->displaced) > 0;
}

/* A comment on an array's waiting tasks reaches all its tasks. These have one with an
 * administrator's. */
static GHashTable *arrays_with_foreign_comments(const struct slurm_view *view)
{
    GHashTable *labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH_JOB (job, view) {
        const char *task = *job->admin_comment ? strchr(job->label, '_') : NULL;
        if (task && !g_str_has_prefix(job->admin_comment, MARK))
            g_hash_table_add(labels, g_strndup(job->label, (size_t)(task - job->label)));
    }
    return labels;
}

void comment_changes_decide(struct engine *engine, struct batch *batch)
{
    bool amiss = anything_amiss(engine);
    int changes = 0;
    int explained = 0;
    g_autoptr(GHashTable) spared_arrays = arrays_with_foreign_comments(engine->slurm->view);
    EACH_JOB (job, engine->slurm->view) {
        bool has_ours = *job->admin_comment && g_str_has_prefix(job->admin_comment, MARK);
        bool waits = amiss && job->state <= JOB_CONFIGURING && explained++ < MAX_JOBS_EXPLAINED;
        /* An administrator's own comment is left alone. */
        if ((!has_ours && (!waits || *job->admin_comment)) ||
            g_hash_table_contains(spared_arrays, job->label))
            continue;
        struct explanation explanation = {0};
        bool ours = job->state <= JOB_CONFIGURING && why_job(engine, job, &explanation);
        g_autofree char *comment = ours ? explanation_to_comment(&explanation) : g_strdup("");
        explanation_clear(&explanation);
        if (strcmp(comment, job->admin_comment) == 0 || job->state == JOB_COMPLETING)
            continue;
        batch_add(batch, CHANGE_JOB_COMMENT, job->label, comment, 0);
        if (++changes == MAX_COMMENTS_PER_READ)
            return;
    }
}

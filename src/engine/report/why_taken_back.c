/* Tells a job's user that the cloud took its instance, whatever the job is doing now. */
#include <string.h>

#include "base/text.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/report/report.h"

void why_add_taken_back(const struct engine *engine, const struct slurm_job *job,
                        struct explanation *out)
{
    const struct displaced *displaced = displaced_find(engine, job->id);
    if (!displaced || !displaced_was_taken_back(displaced) || strstr(out->summary, TAKEN_BACK))
        return;
    const struct displaced_row *row = &displaced->row;
    bool requeued = job->restarts > row->restarts;
    if (!requeued && job->state != JOB_COMPLETING && job->state != JOB_ENDED)
        return;
    g_autofree char *summary = g_strdup_printf("%s It %s one of its %s nodes: %s.", out->summary,
                                               requeued ? "was requeued because it lost" : "lost",
                                               row->nodeset, row->message);
    text_replace(&out->summary, summary);
    if (!out->code)
        text_replace(&out->code, row->code);
}

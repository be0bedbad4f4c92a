/* Explains a job that no amount of waiting would start: a quota or a reservation's end bars it. */
#include "base/text.h"
#include "base/units.h"
#include "engine/facts/facts.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/report/report.h"

static void name_source(const struct pool *pool, const char *code, struct explanation *out)
{
    text_replace(&out->code, code);
    text_replace(&out->nodeset, pool->row.nodeset);
    text_replace(&out->pool, pool->row.name);
    out->next_try_ms = 0;
}

/* Of the pools that are too small for the job, the one that comes nearest. */
static const struct pool *nearest_pool(struct engine *engine, const struct slurm_job *job,
                                       int *need)
{
    const struct pool *nearest = NULL;
    EACH (const struct nodeset, nodeset, engine->nodesets) {
        int count = census_need(engine, &job->request, nodeset);
        if (count <= nodeset_ceiling(nodeset) && count < (int)nodeset->nodes->len)
            continue;
        EACH (const struct pool, pool, nodeset->pools) {
            int lack = count - pool->facts->ceiling;
            if (lack > 0 && (!nearest || lack < *need - nearest->facts->ceiling)) {
                nearest = pool;
                *need = count;
            }
        }
    }
    return nearest;
}

static bool explain_quota(struct engine *engine, const struct slurm_job *job,
                          struct explanation *out)
{
    int need = 0;
    const struct pool *pool = nearest_pool(engine, job, &need);
    if (!pool)
        return false;
    g_autofree char *sum = quota_shortfall(engine, pool, need);
    explanation_say(out, CAUSE_QUOTA, ACTOR_ADMINISTRATOR,
                    "The job %s. It cannot start on %d %s node%s until that is raised.", sum, need,
                    pool->row.nodeset, plural(need));
    name_source(pool, CODE_OVER_QUOTA, out);
    return true;
}

struct pool *lasting_pool_in_trouble(struct engine *engine, const struct slurm_job *job)
{
    if (!census_barred(engine, &job->request, BAR_FENCES) &&
        !census_free_nodes_are_fenced(engine, &job->request))
        return NULL;
    EACH (struct pool, pool, engine->pools) {
        bool lasts = pool_lasts_ms(engine, pool) >=
                     (job->request.time_limit_ms ? job->request.time_limit_ms : NEVER_MS);
        if (lasts && pool_blame(engine, pool).cause &&
            census_need(engine, &job->request, pool->nodeset) > 0)
            return pool;
    }
    return NULL;
}

static bool explain_fence(struct engine *engine, const struct slurm_job *job,
                          struct explanation *out)
{
    const struct pool *latest = NULL;
    EACH (struct pool, pool, engine->pools) {
        if (census_need(engine, &job->request, pool->nodeset) == 0)
            continue;
        if (pool_last_job_ms(engine, pool) != NEVER_MS &&
            (!latest || pool_last_job_ms(engine, pool) > pool_last_job_ms(engine, latest)))
            latest = pool;
    }
    if (!latest || latest->facts->closure || lasting_pool_in_trouble(engine, job))
        return false;
    g_autofree char *time = clock_day_and_time(pool_last_job_ms(engine, latest));
    g_autofree char *limit = units_format_duration(job->request.time_limit_ms);
    explanation_say(out, CAUSE_TOO_LARGE, ACTOR_USER,
                    "The job would outlast the reservation of its %s nodes, where jobs must end by "
                    "%s. Its time limit is %s; give it a shorter one.",
                    latest->row.nodeset, time, job->request.time_limit_ms ? limit : "unlimited");
    name_source(latest, CODE_OUTLASTED, out);
    return true;
}

bool why_barred(struct engine *engine, const struct slurm_job *job, struct explanation *out)
{
    return (census_barred(engine, &job->request, BAR_QUOTAS) && explain_quota(engine, job, out)) ||
           (census_barred(engine, &job->request, BAR_FENCES) && explain_fence(engine, job, out));
}

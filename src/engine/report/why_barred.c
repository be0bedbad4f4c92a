/* Explains a job that no amount of waiting would start: a quota or a reservation's end bars it. */
#include "base/text.h"
#include "base/units.h"
#include "base/zoned_time.h"
#include "engine/facts/facts.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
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
    bool spreads = !pool;
    if (spreads) {
        pool = census_shared_quota(engine, &job->request);
        need = job->request.nodes;
    }
    if (!pool)
        return false;
    g_autofree char *sum = quota_shortfall(engine, pool, need);
    explanation_say(out, CAUSE_QUOTA, ACTOR_ADMINISTRATOR,
                    "The job %s. It cannot start on %d %s%snode%s until that is raised.", sum, need,
                    spreads ? "" : pool->row.nodeset, spreads ? "" : " ", plural(need));
    name_source(pool, CODE_OVER_QUOTA, out);
    return true;
}

static struct blame lasting_pool_blame(struct engine *engine, struct pool *pool, int need)
{
    struct blame blame = pool_blame(engine, pool);
    if (need > pool->facts->ceiling)
        return (struct blame){CAUSE_QUOTA, CODE_OVER_QUOTA, .nodeset = pool->nodeset, .pool = pool};
    if (!blame.cause && pool_affordable(engine, pool) < need)
        return budget_blame(engine, pool->nodeset);
    return blame;
}

struct blame why_no_lasting_pool(struct engine *engine, const struct slurm_job *job)
{
    if (!census_barred(engine, &job->request, BAR_FENCES) &&
        !census_free_nodes_are_fenced(engine, &job->request) &&
        !displaced_outlasts_offer(engine, job))
        return (struct blame){CAUSE_NONE};
    EACH (struct pool, pool, engine->pools) {
        int need = pool_lasts_ms(engine, pool) >= job_request_time_ms(&job->request)
                       ? census_need(engine, &job->request, pool->nodeset)
                       : 0;
        struct blame blame = need > 0 ? lasting_pool_blame(engine, pool, need) : (struct blame){0};
        if (blame.cause)
            return blame;
    }
    return (struct blame){CAUSE_NONE};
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
    if (!latest || pool_lasts_ms(engine, latest) <= 0 ||
        latest->facts->reservation.state == RESERVATION_OVER ||
        why_no_lasting_pool(engine, job).cause)
        return false;
    g_autofree char *time = zoned_day_and_time(pool_last_job_ms(engine, latest));
    int64_t time_ms = job_request_time_ms(&job->request);
    g_autofree char *limit =
        time_ms == NEVER_MS ? g_strdup("unlimited") : units_format_duration(time_ms);
    explanation_say(out, CAUSE_TOO_LARGE, ACTOR_USER,
                    "The job would outlast the reservation of its %s nodes, where jobs must end by "
                    "%s. Its time limit is %s; give it a shorter one.",
                    latest->row.nodeset, time, limit);
    name_source(latest, CODE_OUTLASTED, out);
    return true;
}

bool why_barred(struct engine *engine, const struct slurm_job *job, struct explanation *out)
{
    return (census_barred(engine, &job->request, BAR_QUOTAS) && explain_quota(engine, job, out)) ||
           (census_barred(engine, &job->request, BAR_FENCES) && explain_fence(engine, job, out));
}

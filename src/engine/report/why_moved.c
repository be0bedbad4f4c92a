/* Explains a job that waits because of `single_pool` or `spot_for`. */
#include "base/text.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/report/report.h"

static bool explain_off_spot(struct engine *engine, struct nodeset *nodeset,
                             struct explanation *out)
{
    struct blame blame = off_spot_blame(engine, nodeset);
    if (!blame.cause || blame.cause == CAUSE_PAUSED)
        return false;
    g_autofree char *phrase = blame_phrase(&blame);
    g_autofree char *next_try = blame_next_try(engine, &blame);
    explanation_say(out, blame.cause,
                    cause_needs_administrator(blame.cause) ? ACTOR_ADMINISTRATOR : ACTOR_NOBODY,
                    "The job cannot be rerun, so `spot_for` keeps it off spot in nodeset %s, and "
                    "%s%s%s. A batch job with --requeue may use spot.",
                    nodeset->config->name, blame.cause == CAUSE_NO_CAPACITY ? "the cloud has " : "",
                    phrase, next_try);
    text_replace(&out->code, blame.code);
    text_replace(&out->message, blame_quote(&blame));
    text_replace(&out->nodeset, nodeset->config->name);
    text_replace(&out->pool, blame.pool ? blame.pool->config->name : NULL);
    out->since_ms = engine_wall_ms(engine, blame.since_ms);
    out->next_try_ms = engine_wall_ms(engine, blame.next_try_ms);
    return true;
}

static bool explain_gathering(struct engine *engine, const struct displaced *displaced,
                              struct explanation *out)
{
    const struct gathering *gathering = displaced->gathering;
    struct nodeset *nodeset = gathering->nodeset;
    bool off_spot = !gathering->rerunnable && nodeset->config->spot_for == SPOT_FOR_REQUEUEABLE;
    if (!gathering->has_source && off_spot && explain_off_spot(engine, nodeset, out))
        return true;
    /* A closed gate is explained like any other. */
    if (!gathering->avoid || (nodeset->gated && !gathering->awaited))
        return false;
    off_spot &= g_strcmp0(displaced->row.code, CODE_SPANS_POOLS) != 0;
    g_autofree char *outlook =
        gathering->awaited      ? g_strdup_printf("; the jobs on %.200s have to end first, so that "
                                                       "their instances can be replaced",
                                                  gathering->awaited)
        : gathering->has_source ? g_strdup("; idle instances are replaced for it as needed")
                                : g_strdup(", and no pool has enough of them now");
    explanation_say(out, gathering->has_source ? CAUSE_RESOURCES : CAUSE_NO_CAPACITY, ACTOR_NOBODY,
                    "The job was requeued, and waits for %s nodes %s%s.", nodeset->config->name,
                    off_spot ? "that are not spot" : "from one pool and zone", outlook);
    text_replace(&out->code, off_spot ? CODE_ON_SPOT : CODE_SPANS_POOLS);
    text_replace(&out->nodeset, nodeset->config->name);
    out->since_ms = engine_wall_ms(engine, displaced->row.since_ms);
    return true;
}

bool why_moved(struct engine *engine, const struct slurm_job *job, struct explanation *out)
{
    const struct demand *demand = demand_find(engine, job->id);
    const struct displaced *displaced = displaced_find(engine, job->id);
    if (job->state == JOB_CONFIGURING)
        return demand_fails(demand) && demand->verdict != DEMAND_LACKS_MONEY &&
               demand_is_off_spot(demand, demand->blamed) &&
               explain_off_spot(engine, demand->blamed, out);
    return job->state == JOB_PENDING && displaced && displaced->gathering &&
           job_lacks_only_nodes(engine, job) && explain_gathering(engine, displaced, out);
}

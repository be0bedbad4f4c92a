/* Works out why a Slurm job waits. */
#include "base/text.h"
#include "base/units.h"
#include "base/zoned_time.h"
#include "engine/boots/boots.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/report/report.h"
#include "engine/slurm/slurm.h"

static bool list_has(const char *list, const char *item)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);
    return g_strv_contains((const char *const *)items, item);
}

static const struct node_shape *shape_of(const struct nodeset *nodeset)
{
    EACH (struct node, node, nodeset->nodes) {
        if (node->slurm.shape)
            return node->slurm.shape;
    }
    return NULL;
}

/* The options that send a job to this nodeset, given that it fits there in `partition`. */
static char *option_for(const struct engine *engine, const struct nodeset *nodeset,
                        const struct nodeset *blamed, const struct job_request *request,
                        const char *partition)
{
    GString *option = g_string_new(NULL);
    if (!list_has(request->partitions, partition))
        g_string_append_printf(option, "--partition=%s ", partition);
    const char *name = nodeset->config->name;
    if (list_has(shape_of(nodeset)->features, name)) {
        g_string_append_printf(option, "--constraint=%s", name);
    } else if (option->len == 0) {
        g_string_append(option, "--exclude=");
        EACH (struct nodeset, other, engine->nodesets) {
            if (other == blamed || (other != nodeset && other->gated))
                g_string_append_printf(option, "%s,", other->config->hostlist);
        }
        g_string_truncate(option, option->len - 1);
    }
    return g_strchomp(g_string_free(option, FALSE));
}

static bool partition_would_run(const struct engine *engine, const char *name,
                                const struct job_request *request)
{
    const struct partition *partition = slurm_view_partition(engine->slurm->view, name);
    int64_t time_ms = job_request_time_ms(request);
    return !partition || (partition->up && partition_allows(partition, request->nodes, time_ms));
}

static void find_alternative(struct engine *engine, const struct slurm_job *job,
                             const struct nodeset *blamed, struct explanation *out)
{
    struct job_request loose = job->request;
    loose.partitions = loose.features = loose.required_nodes = loose.excluded_nodes = "";
    if (census_fit(engine, &loose, NULL, REACH_FREE, NULL) == FIT_NO)
        return;
    EACH (struct nodeset, nodeset, engine->nodesets) {
        const struct node_shape *shape = shape_of(nodeset);
        if (nodeset == blamed || !shape || nodeset_blame(engine, nodeset).cause == CAUSE_PAUSED)
            continue;
        g_auto(GStrv) partitions = g_strsplit(shape->partitions, ",", -1);
        const char *best = NULL;
        for (char **partition = partitions; *partition; partition++) {
            loose.partitions = *partition;
            if (partition_would_run(engine, *partition, &loose) &&
                census_fit(engine, &loose, NULL, REACH_FREE, nodeset) == FIT_YES &&
                (!best || list_has(job->request.partitions, *partition)))
                best = *partition;
        }
        if (best) {
            out->alternative = g_strdup(nodeset->config->name);
            out->option = option_for(engine, nodeset, blamed, &job->request, best);
            return;
        }
    }
}

/* The most instances that a known quota could allow in any of the nodeset's pools, or -1. */
static int quota_ceiling(const struct nodeset *nodeset)
{
    int ceiling = 0;
    EACH (struct pool, pool, nodeset->pools) {
        if (pool->row.breaker.cause != CAUSE_QUOTA || pool->row.quota_ceiling < 0)
            return -1;
        ceiling = MAX(ceiling, pool->row.quota_ceiling);
    }
    return ceiling;
}

/* Waiting helps if any of the nodeset's pools can come back by itself. */
static enum actor actor_for(const struct engine *engine, const struct nodeset *nodeset)
{
    EACH (struct pool, pool, nodeset->pools) {
        if (!cause_needs_administrator(pool_blame(engine, pool).cause) &&
            !pool_failing_boot(engine, pool))
            return ACTOR_NOBODY;
    }
    return ACTOR_ADMINISTRATOR;
}

/* Returns false, and says nothing, unless the job would not fit even with all other work gone. */
static bool explain_too_dear(struct engine *engine, const struct slurm_job *job,
                             struct explanation *out)
{
    int64_t cap = engine->config->budget.per_hour_micros;
    int64_t cost = cap == PRICE_UNSET ? 0 : job_lowest_cost(engine, job);
    int64_t room = MAX(0, cap - (cost > 0 && cost <= cap ? job_static_burden(engine, job) : 0));
    if (cost <= room)
        return false;
    const struct pool *fallback = job_cheaper_fallback(engine, job);
    g_autofree char *cure =
        fallback ? g_strdup_printf("it needs a higher budget; pool %s costs less, but has `after` "
                                   "and is used only while those before it refuse",
                                   fallback->config->name)
                 : g_strdup("it can never start unless the budget is raised");
    g_autofree char *room_text = units_format_money(room);
    g_autofree char *cost_text = units_format_money(cost);
    explanation_say(out, CAUSE_BUDGET, ACTOR_ADMINISTRATOR,
                    "The job's nodes would cost at least %s an hour and %s %s, so %s.", cost_text,
                    room < cap ? "static nodes leave the budget only" : "the whole budget is",
                    room_text, cure);
    return true;
}

static void explain_cause(struct engine *engine, const struct slurm_job *job,
                          const struct blame *blame, const char *outlook, struct explanation *out)
{
    const char *name = blame->nodeset->config->name;
    g_autofree char *phrase = blame_phrase(blame);
    g_autofree char *next_try = blame_next_try(engine, blame);
    outlook = outlook ? outlook : next_try;
    int need = census_need(engine, &job->request, blame->nodeset);
    int ceiling = quota_ceiling(blame->nodeset);
    g_autofree char *sum = blame->cause == CAUSE_QUOTA && blame->pool
                               ? quota_shortfall(engine, blame->pool, need)
                               : NULL;
    if (sum)
        explanation_say(out, CAUSE_QUOTA, actor_for(engine, blame->nodeset),
                        "The job waits for %s nodes: it %s%s.", name, sum, outlook);
    else if (blame->cause == CAUSE_BUDGET)
        explanation_say(out, CAUSE_BUDGET, ACTOR_NOBODY, "The job waits for %s nodes: %s%s.", name,
                        phrase,
                        job->state == JOB_CONFIGURING && !job->requeueable ? outlook
                        : blame->monthly ? ", so it starts next month (UTC) unless that is raised"
                                         : ", so it starts when other nodes have been let go");
    else if (blame->cause == CAUSE_QUOTA && ceiling >= 0 && need > ceiling)
        explanation_say(
            out, CAUSE_QUOTA, ACTOR_ADMINISTRATOR,
            "The job needs %d %s node%s, and the cloud's quota leaves room for at most %d, "
            "so it cannot start until the quota is raised or others' use of it ends%s.",
            need, name, plural(need), ceiling, outlook);
    else if (blame->cause == CAUSE_NODES_DOWN)
        explanation_say(out, blame->cause, ACTOR_NOBODY,
                        "The job was requeued because it lost one of its %s nodes: %s%s.", name,
                        phrase, outlook);
    else
        explanation_say(out, blame->cause, actor_for(engine, blame->nodeset),
                        "The job waits for %s nodes: %s%s%s.", name,
                        blame->cause == CAUSE_NO_CAPACITY ? "the cloud has " : "", phrase, outlook);
}

/* Nobody need wait for the pool to be closed to hear of it, even if another may serve the job. */
static void blame_failing_boots(const struct engine *engine, const struct blame *blame,
                                struct explanation *out)
{
    if (out->cause == CAUSE_BOOT_FAILURE && pool_failing_boot(engine, blame->pool))
        out->actor = ACTOR_ADMINISTRATOR;
}

static void explain_blame(struct engine *engine, const struct slurm_job *job,
                          const struct blame *blame, const char *outlook, struct explanation *out)
{
    if (!explain_too_dear(engine, job, out))
        explain_cause(engine, job, blame, outlook, out);
    blame_failing_boots(engine, blame, out);
    text_replace(&out->code, blame->code);
    text_replace(&out->message, blame_quote(blame));
    text_replace(&out->nodeset, blame->nodeset->config->name);
    text_replace(&out->pool, blame->pool ? blame->pool->config->name : NULL);
    out->since_ms = engine_wall_ms(engine, blame->since_ms);
    out->next_try_ms = engine_wall_ms(engine, blame->next_try_ms);
    out->attempts = blame->pool ? blame->pool->row.breaker.attempts : 0;
    find_alternative(engine, job, blame->nodeset, out);
}

static const char *taken_name(const struct engine *engine, GPtrArray *nodes)
{
    EACH (const struct launch, launch, engine->launches) {
        if (launch->row.state == LAUNCH_OPEN && launch->namesake &&
            g_ptr_array_find(nodes, engine_node(engine, launch->namesake), NULL))
            return launch->namesake;
    }
    return NULL;
}

/* A node with no instance will get one from the first pool that is open. */
static struct pool *likely_pool(const struct engine *engine, const struct node *node)
{
    if (node->instance)
        return node->instance->row.state == INSTANCE_BOOTING ? node->instance->pool : NULL;
    if (node_lost(node))
        return engine_pool(engine, node->nodeset->config->name, node->loss->pool);
    EACH (struct pool, pool, node->nodeset->pools) {
        if (node_needs_instance(node) && pool_would_give(engine, pool, 1))
            return pool;
    }
    return NULL;
}

static bool explain_failing_boots(struct engine *engine, const struct slurm_job *job,
                                  const GPtrArray *nodes, struct explanation *out)
{
    const struct pool *last = NULL;
    for (guint i = 0; i < nodes->len && engine->boots->failures->len > 0; i++) {
        struct pool *pool = likely_pool(engine, nodes->pdata[i]);
        const struct failed_boot *failure = pool != last ? pool_failing_boot(engine, pool) : NULL;
        last = pool;
        if (!failure)
            continue;
        struct blame blame = {
            CAUSE_BOOT_FAILURE,    failure->row.code, failure->row.message, pool->nodeset, pool,
            failure->row.failed_ms};
        explain_blame(engine, job, &blame, "; Freshet is trying again", out);
        return true;
    }
    return false;
}

static bool explain_booting(struct engine *engine, const struct slurm_job *job,
                            struct explanation *out)
{
    const struct demand *demand = demand_find(engine, job->id);
    g_autoptr(GPtrArray) nodes = nodes_in(engine, job->nodes);
    int launched = 0;
    EACH (struct node, node, nodes) {
        launched += node->instance != NULL;
        struct blame blame = demand_fails(demand) ? demand_blame(engine, demand)
                                                  : nodeset_blame(engine, node->nodeset);
        /* A job that keeps its nodes is asked for again every few seconds, and between refusals. */
        bool kept = !job->requeueable && nodeset_allowance(engine, blame.nodeset) != UNLIMITED;
        bool resending = blame.pool && pool_has_transient_error(blame.pool);
        if (!node_needs_instance(node) || !blame.cause ||
            !(kept || resending || demand_fails(demand)))
            continue;
        /* Slurm gives a job its nodes a moment before it begins to power them up. */
        int64_t deadline_ms =
            node_deadline_ms(engine, node) + (node->wanted_ms ? 0 : engine->now_ms);
        g_autofree char *time = zoned_time_seen_from(engine_wall_ms(engine, deadline_ms),
                                                     engine_wall_ms(engine, engine->now_ms));
        g_autofree char *outlook = g_strdup_printf("; Freshet keeps trying until %s", time);
        explain_blame(engine, job, &blame, !job->requeueable || resending ? outlook : NULL, out);
        /* Counting them would rewrite the comment at every try. */
        out->attempts = kept ? 0 : out->attempts;
        return true;
    }
    if (explain_failing_boots(engine, job, nodes, out))
        return true;
    if (nodes->len > 0) {
        const char *taken = taken_name(engine, nodes);
        if (taken)
            explanation_say(out, CAUSE_BOOTING, ACTOR_NOBODY,
                            "The job's nodes start once an older instance named %s is deleted.",
                            taken);
        else
            explanation_say(out, CAUSE_BOOTING, ACTOR_NOBODY,
                            "The job's nodes are starting: %d of %u have an instance.", launched,
                            nodes->len);
        out->nodeset = g_strdup(((struct node *)nodes->pdata[0])->nodeset->config->name);
        out->since_ms = demand ? engine_wall_ms(engine, demand->since_ms) : 0;
    }
    return false;
}

static const char *hidden_node(const struct engine *engine, const struct slurm_job *job)
{
    EACH (struct node, node, engine->nodes) {
        const struct nodeset_config *config = node->nodeset->config;
        for (guint i = 0; !node->known && i < config->partitions->len; i++) {
            if (!config->partition_given ||
                list_has(job->request.partitions, config->partitions->pdata[i]))
                return node->name;
        }
    }
    return NULL;
}

/* The nodeset that the job could use if its gate were open: where it last failed, or the first. */
static struct nodeset *blocking_nodeset(struct engine *engine, const struct slurm_job *job,
                                        const struct displaced *displaced)
{
    struct nodeset *last = displaced ? engine_nodeset(engine, displaced->row.nodeset) : NULL;
    if (last && last->gated)
        return last;
    g_autoptr(GArray) options = census_options(engine, job);
    EACH_OPTION (option, options) {
        if (option->nodeset->gated && nodeset_has_closed_nodes(option->nodeset))
            return option->nodeset;
    }
    return NULL;
}

static bool explain_pending(struct engine *engine, const struct slurm_job *job,
                            struct explanation *out)
{
    const struct displaced *displaced = displaced_find(engine, job->id);
    bool delayed = job->eligible_s * SECOND_MS > engine_wall_ms(engine, engine->now_ms);
    if (!job_waits_for_nodes(engine, job) ||
        census_fit(engine, &job->request, NULL, REACH_UNBLOCKED, NULL) == FIT_NO)
        return false;
    struct nodeset *blocking = blocking_nodeset(engine, job, displaced);
    if (!blocking && displaced_lacks_money(engine, job))
        blocking = engine_nodeset(engine, displaced->row.nodeset);
    if (blocking && (displaced || het_job_leader(job) ||
                     census_fit(engine, &job->request, NULL, REACH_FREE, NULL) != FIT_YES)) {
        bool for_money = blocking->over_budget || displaced_lacks_money(engine, job);
        struct blame blame =
            for_money ? budget_blame(engine, blocking) : nodeset_blame(engine, blocking);
        explain_blame(engine, job, &blame, NULL, out);
        return true;
    }
    struct blame lasting = why_no_lasting_pool(engine, job);
    if (lasting.cause) {
        explain_blame(engine, job, &lasting, NULL, out);
        return true;
    }
    struct nodeset *last = displaced ? engine_nodeset(engine, displaced->row.nodeset) : NULL;
    if (!last)
        return false;
    const struct displaced_row *row = &displaced->row;
    /* Between two tries it is no better off than during them. */
    bool boots_fail = row->cause == CAUSE_BOOT_FAILURE &&
                      pool_failing_boot(engine, engine_pool(engine, row->nodeset, row->pool));
    if (!delayed && !boots_fail)
        return false;
    /* Slurm's requeue delay says nothing of a job that we are about to release. */
    bool waits =
        delayed && (row->phase == DISPLACED_PARKED || !displaced_is_tended(engine, displaced));
    struct blame blame = {row->cause,
                          row->code,
                          row->message,
                          last,
                          engine_pool(engine, row->nodeset, row->pool),
                          row->since_ms,
                          waits ? job->eligible_s * SECOND_MS - engine->skew_ms : 0};
    explain_blame(engine, job, &blame, NULL, out);
    out->attempts = MAX(out->attempts, row->attempts);
    return true;
}

bool why_job(struct engine *engine, const struct slurm_job *job, struct explanation *out)
{
    explanation_from_job(out, job);
    bool unserved = job->state == JOB_CONFIGURING ? demand_fails(demand_find(engine, job->id))
                                                  : job_waits_for_nodes(engine, job);
    if (unserved && why_barred(engine, job, out)) {
        find_alternative(engine, job, engine_nodeset(engine, out->nodeset), out);
        return true;
    }
    if (why_moved(engine, job, out))
        return true;
    if (job->state == JOB_CONFIGURING)
        return explain_booting(engine, job, out);
    return job->state == JOB_PENDING && engine->slurm->view && explain_pending(engine, job, out);
}

/* Waiting may not help where Slurm calls nodes unavailable and we cannot say why. */
static void explain_odd_node(const struct engine *engine, const struct slurm_job *job,
                             struct explanation *out)
{
    if (out->cause != CAUSE_NODES_DOWN || out->actor != ACTOR_NOBODY)
        return;
    EACH (const struct node, node, engine->nodes) {
        if (!node->odd || fit_shape(&job->request, node->slurm.shape) == FIT_NO)
            continue;
        explanation_say(
            out, CAUSE_NODES_DOWN, ACTOR_ADMINISTRATOR,
            "The job waits for nodes such as %s, whose state Freshet does not know: %s.",
            node->name, node->slurm.state);
        return;
    }
}

void engine_explain(struct engine *engine, const struct slurm_job *job, struct moment now,
                    struct explanation *out)
{
    engine_set_time(engine, now);
    /* The asker's own look at Slurm does not show requeue_on_resume_failure. */
    const struct demand *demand = demand_find(engine, job->id);
    struct slurm_job known = *job;
    known.requeueable |= demand && demand->requeueable;
    bool ours = why_job(engine, &known, out);
    if (engine->observe && job->state == JOB_CONFIGURING) {
        explanation_clear(out);
        explanation_say(out, CAUSE_BOOTING, ACTOR_NOBODY,
                        "The job waits for its nodes to start, which Freshet leaves to others "
                        "while freshetd runs with --observe.");
    }
    if (!ours && engine->slurm->view && job_waits_for_nodes(engine, job)) {
        struct nodes_seen sight = {engine->slurm->view->nodes, hidden_node(engine, job),
                                   .ours = engine->node_by_name};
        why_from_nodes_without_launches(&sight, job, out);
        explain_odd_node(engine, job, out);
    }
    why_add_taken_back(engine, job, out);
}

const struct slurm_job *engine_job(const struct engine *engine, uint32_t id)
{
    if (!engine->slurm->view)
        return NULL;
    EACH_JOB (job, engine->slurm->view) {
        if (job->id == id)
            return job;
    }
    return NULL;
}

bool engine_job_owner(const struct engine *engine, uint32_t id, uint32_t *uid)
{
    const struct slurm_job *job = engine_job(engine, id);
    if (job)
        *uid = job->uid;
    return job != NULL;
}

/* The books of the jobs that lost their nodes through us, until they run or end. */
#include <string.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

#define LEAVING_FOR_MS (2 * MINUTE_MS)
/* So that `why` can tell of it, though the rerun began in seconds. */
#define TAKEN_BACK_KEPT_MS (10 * MINUTE_MS)

void displaced_free(struct displaced *job)
{
    row_fields_clear(ROW_DISPLACED, &job->row);
    g_free(job);
}

struct displaced *displaced_find(const struct engine *engine, uint32_t id)
{
    return g_hash_table_lookup(engine->displaced, GUINT_TO_POINTER(id));
}

void displaced_restore(struct engine *engine, const struct displaced_row *row)
{
    struct displaced *job = g_new0(struct displaced, 1);
    row_fields_copy(ROW_DISPLACED, &job->row, row);
    job->seen_read = engine->slurm->reads;
    g_hash_table_insert(engine->displaced, GUINT_TO_POINTER(row->id), job);
    usage_note_wait(engine, (uint32_t)row->id, row->since_ms);
}

void displaced_save(struct engine *engine)
{
    GHashTableIter iter;
    const struct displaced *job;
    g_hash_table_iter_init(&iter, engine->displaced);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&job))
        outbox_save(engine, ROW_DISPLACED, &job->row);
}

/* The nodes that would fail the job again: those kept booting for a job that cannot be requeued,
 * and the live ones that would tie it to a pool with nothing to give. NULL if there are none. */
static char *list_nodes_to_avoid(const struct demand *demand)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (struct node, node, demand->blamed->nodes) {
        if (node->instance ? demand->pinned && node->instance->pool == demand->pinned
                           : node->has_unrequeueable_job && node_needs_instance(node))
            g_ptr_array_add(names, (char *)node->name);
    }
    return names->len ? hostlist_compress(names) : NULL;
}

/* Those that would give the job an instance that ends too soon, or have one. */
static char *list_brief_nodes(const struct engine *engine, const struct nodeset *nodeset)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (struct node, node, nodeset->nodes) {
        const struct pool *pool = node->instance ? node->instance->pool : NULL;
        if (!pool || pool_lasts_ms(engine, pool) != NEVER_MS)
            g_ptr_array_add(names, (char *)node->name);
    }
    return hostlist_compress(names);
}

/* Thousands of jobs are displaced at once, for the same few reasons. */
static const char *nodes_to_avoid(struct engine *engine, const struct demand *demand)
{
    if (!demand || !demand_fails(demand))
        return NULL;
    bool outlasts = !demand->pinned && nodeset_offers_too_briefly(engine, demand->blamed, UNLIMITED,
                                                                  demand->time_limit_ms);
    void *reason = outlasts         ? (void *)demand->blamed->pools
                   : demand->pinned ? (void *)demand->pinned
                                    : (void *)demand->blamed;
    if (!g_hash_table_contains(engine->avoided, reason))
        g_hash_table_insert(engine->avoided, reason,
                            outlasts ? list_brief_nodes(engine, demand->blamed)
                                     : list_nodes_to_avoid(demand));
    return g_hash_table_lookup(engine->avoided, reason);
}

void displaced_drop_cache(struct engine *engine)
{
    g_hash_table_remove_all(engine->avoided);
}

/* The pool that the job's live nodes there tie its others to, or NULL. */
static const struct pool *tying_pool(const struct demand *demand, const struct nodeset *nodeset)
{
    const struct instance *tie = nodeset->config->single_pool ? demand_tie(demand, nodeset) : NULL;
    return tie ? tie->pool : NULL;
}

/* Each nodeset's gate sees to it that a job within it, and free to choose, can be paid for. */
static int64_t cost_unseen_by_gates(const struct engine *engine, const struct demand *demand)
{
    int *counts = g_new0(int, engine->nodesets->len);
    EACH (struct node, node, demand->nodes)
        counts[node->nodeset->index] += !node->instance;
    const struct pool *pinned = demand->pinned;
    int64_t cost = 0;
    int parts = 0;
    bool off_spot = false;
    EACH (struct nodeset, nodeset, engine->nodesets) {
        int count = counts[nodeset->index];
        parts += count > 0;
        const struct pool *tie =
            pinned && pinned->nodeset == nodeset ? pinned : tying_pool(demand, nodeset);
        off_spot |= count > 0 && demand_is_off_spot(demand, nodeset);
        if (tie)
            cost += count * MAX(0, pool_price(tie));
        else if (demand_is_off_spot(demand, nodeset))
            cost += count * nodeset_offer_off_spot(engine, nodeset, count);
        else if (count > 0)
            cost += count * nodeset_offer(engine, nodeset, count);
    }
    g_free(counts);
    return parts > 1 || pinned || off_spot ? cost : 0;
}

/* Once another pool or price is on offer, only a new try can tell what the job would cost. */
bool displaced_row_lacks_money(const struct engine *engine, const struct displaced_row *row)
{
    return row->cost_micros > engine->spending->unclaimed_micros &&
           row->offers_micros == engine->spending->offers_micros;
}

bool displaced_lacks_money(const struct engine *engine, const struct slurm_job *job)
{
    const struct displaced *displaced = displaced_find(engine, job->id);
    return displaced && !displaced->row.pinned &&
           displaced_row_lacks_money(engine, &displaced->row);
}

void displace_job(struct engine *engine, uint32_t id, int restarts, const GPtrArray *nodes,
                  const struct blame *blame)
{
    if (!displaced_find(engine, id))
        displaced_restore(
            engine, &(struct displaced_row){.id = id, .restarts = -1, .since_ms = engine->now_ms});
    struct displaced *job = displaced_find(engine, id);
    struct displaced_row *row = &job->row;
    const struct demand *demand = demand_find(engine, id);
    if (demand && demand->eligible_s)
        usage_note_wait(engine, id, demand->eligible_s * SECOND_MS - engine->skew_ms);
    bool has_live_node = !demand || demand->has_other_nodes;
    EACH (struct node, node, nodes)
        has_live_node |=
            node->instance || node->previous || !(node_booting(node) || node_asleep(node));
    /* A job's nodes may fail in several commands; the first tells its story. If that was never
     * carried out, a node may have come up since. */
    if (row->restarts == restarts && row->phase == DISPLACED_LEAVING && row->left_ms) {
        if (has_live_node && !row->had_live_node) {
            row->had_live_node = true;
            outbox_save(engine, ROW_DISPLACED, row);
        }
        return;
    }
    row->attempts += row->restarts != restarts;
    row->phase = DISPLACED_LEAVING;
    row->restarts = restarts;
    row->left_ms = engine->now_ms;
    row->cause = blame->cause;
    row->pinned = demand && demand->pinned;
    row->cost_micros =
        demand && blame->cause == CAUSE_BUDGET ? cost_unseen_by_gates(engine, demand) : 0;
    row->offers_micros = row->cost_micros ? offers_sum(engine) : 0;
    row->had_live_node = has_live_node;
    const struct pool *pool = row->pinned ? demand->pinned : blame->pool;
    text_replace(&row->code, blame->code);
    text_replace(&row->message, blame->message);
    text_replace(&row->nodeset, blame->nodeset->config->name);
    text_replace(&row->pool, pool ? pool->config->name : NULL);
    text_replace(&row->avoid, nodes_to_avoid(engine, demand));
    job->pending_ms = 0;
    job->passed_over_ms = 0;
    job->eviction = EVICTION_NOT_BEGUN;
    outbox_save(engine, ROW_DISPLACED, row);
}

/* Slurm may requeue any other part of a heterogeneous job (812+0, 812+1) along with this one. */
static void displace_other_parts(struct engine *engine, const struct slurm_view *view,
                                 const struct slurm_job *job, const struct blame *blame)
{
    const char *plus = strchr(job->label, '+');
    if (!plus)
        return;
    EACH_JOB (part, view) {
        if (part == job || strncmp(part->label, job->label, (size_t)(plus - job->label) + 1) != 0 ||
            (part->state != JOB_CONFIGURING && part->state != JOB_RUNNING))
            continue;
        g_autoptr(GPtrArray) nodes = nodes_in(engine, part->nodes);
        displace_job(engine, part->id, part->restarts, nodes, blame);
    }
}

void displace_jobs_on(struct engine *engine, const struct slurm_view *view, GHashTable *failing)
{
    EACH_JOB (job, view) {
        if (!job->requeueable || (job->state != JOB_CONFIGURING && job->state != JOB_RUNNING))
            continue;
        g_autoptr(GPtrArray) nodes = nodes_in(engine, job->nodes);
        const struct demand *demand = demand_find(engine, job->id);
        EACH (struct node, node, nodes) {
            if (!g_hash_table_contains(failing, node))
                continue;
            struct blame blame = demand_fails(demand) && !node_lost(node)
                                     ? demand_blame(engine, demand)
                                     : node_blame(engine, node);
            displace_job(engine, job->id, job->restarts, nodes, &blame);
            displace_other_parts(engine, view, job, &blame);
            break;
        }
    }
}

void displace_unserved_job(struct engine *engine, const struct slurm_job *job,
                           const struct demand *demand)
{
    struct blame blame = demand_fails(demand)
                             ? demand_blame(engine, demand)
                             : outlast_blame(demand_outlasted_pool(engine, demand));
    displace_job(engine, job->id, job->restarts, demand->nodes, &blame);
    displace_other_parts(engine, engine->slurm->view, job, &blame);
}

void displace_evicted_job(struct engine *engine, const struct slurm_job *job,
                          const struct blame *blame)
{
    g_autoptr(GPtrArray) nodes = nodes_in(engine, job->nodes);
    displace_job(engine, job->id, job->restarts, nodes, blame);
    displace_other_parts(engine, engine->slurm->view, job, blame);
}

bool displaced_was_taken_back(const struct displaced *job)
{
    return job->row.message && g_str_has_prefix(job->row.message, TAKEN_BACK);
}

void displaced_note_drain(struct engine *engine, struct nodeset *nodeset)
{
    g_hash_table_add(engine->drained, nodeset);
}

static int weight_of(const struct nodeset *nodeset)
{
    return ((const struct node *)nodeset->nodes->pdata[0])->slurm.weight;
}

/* Slurm no longer shows where the job was. It prefers light nodes, among those that would do. */
static struct nodeset *drained_under(struct engine *engine, const struct slurm_job *job)
{
    struct nodeset *best = NULL;
    bool best_fits = false;
    g_autoptr(GArray) options = census_options(engine, job);
    EACH_OPTION (option, options) {
        struct nodeset *nodeset = option->nodeset;
        if (!g_hash_table_contains(engine->drained, nodeset))
            continue;
        bool fits = option->fits_within;
        if (!best || (fits == best_fits ? weight_of(nodeset) < weight_of(best) : fits)) {
            best = nodeset;
            best_fits = fits;
        }
    }
    return best;
}

/* One part of a heterogeneous job takes the others with it. */
static struct nodeset *drained_under_any_part(struct engine *engine, const struct slurm_job *job)
{
    struct nodeset *nodeset = drained_under(engine, job);
    void *leader = het_job_leader(job);
    EACH_JOB (part, engine->slurm->view) {
        if (nodeset || !leader)
            break;
        if (het_job_leader(part) == leader)
            nodeset = drained_under(engine, part);
    }
    return nodeset;
}

static void displace_those_requeued(struct engine *engine, const struct slurm_view *before)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);
    EACH_JOB (job, before)
        g_hash_table_insert(earlier, GUINT_TO_POINTER(job->id), (void *)job);
    g_autoptr(GPtrArray) no_nodes = g_ptr_array_new();
    EACH_JOB (job, engine->slurm->view) {
        const struct slurm_job *was = g_hash_table_lookup(earlier, GUINT_TO_POINTER(job->id));
        bool came_and_went = (!was || was->state == JOB_PENDING) &&
                             job->restarts == (was ? was->restarts : 0) + 1 &&
                             (job->state == JOB_PENDING || job->state == JOB_COMPLETING);
        struct nodeset *nodeset = came_and_went ? drained_under_any_part(engine, job) : NULL;
        if (!nodeset)
            continue;
        struct blame blame = nodeset_blame(engine, nodeset);
        displace_job(engine, job->id, job->restarts - 1, no_nodes, &blame);
    }
    /* The census was taken before the rest of this read has had its effect. */
    census_invalidate(engine);
}

void displace_drain_victims(struct engine *engine, const struct slurm_view *before)
{
    if (g_hash_table_size(engine->drained) > 0 && before && !before->job_error)
        displace_those_requeued(engine, before);
    g_hash_table_remove_all(engine->drained);
}

bool displaced_outlasts_offer(struct engine *engine, const struct slurm_job *job)
{
    const struct displaced *displaced = displaced_find(engine, job->id);
    const struct nodeset *nodeset =
        displaced && displaced->row.avoid ? engine_nodeset(engine, displaced->row.nodeset) : NULL;
    if (!nodeset)
        return false;
    struct job_request least = job_request_least(&job->request);
    least.excluded_nodes = "";
    int lack = census_need(engine, &least, nodeset);
    EACH (const struct node, node, nodeset->nodes)
        lack -= node->instance && !node->fenced_ms && node->slurm.base == NODE_BASE_IDLE;
    return nodeset_offers_too_briefly(engine, nodeset, MAX(lack, 1), job_request_time_ms(&least));
}

bool displaced_by_our_delay(const struct engine *engine, const struct slurm_job *job)
{
    const struct displaced *displaced = displaced_find(engine, job->id);
    if (!displaced)
        return false;
    /* Who asks why may have seen our requeue before we have, and so its delay. */
    bool unseen = displaced->row.phase == DISPLACED_LEAVING && !displaced->pending_ms &&
                  job->restarts > displaced->row.restarts;
    return unseen || job->eligible_s == displaced->row.start_s ||
           job->eligible_s == displaced->row.previous_start_s;
}

bool displaced_is_held_for_our_list(const struct displaced *displaced, const struct slurm_job *job)
{
    return job->held && displaced->row.own_excluded && g_str_equal(job->reason, "BadConstraints");
}

bool displaced_is_tended(const struct engine *engine, const struct displaced *job)
{
    return engine->config->breaker.enabled || job->row.avoid || job->row.own_excluded ||
           job->row.cause == CAUSE_PAUSED || job->row.cause == CAUSE_BUDGET ||
           job->row.phase == DISPLACED_PARKED || job->gathering || displaced_was_taken_back(job);
}

/* The user may change the list while it holds our additions. */
static void observe_exclusion(struct engine *engine, struct displaced *displaced,
                              const char *excluded)
{
    struct displaced_row *row = &displaced->row;
    if (!row->own_excluded || displaced->excluded_hash == g_str_hash(excluded))
        return;
    displaced->excluded_hash = g_str_hash(excluded);
    g_autofree char *edited = exclusion_edited(excluded, row->added_excluded, row->own_excluded);
    if (!edited)
        return;
    text_replace(&row->own_excluded, edited);
    outbox_save(engine, ROW_DISPLACED, row);
}

static void observe_job(struct engine *engine, struct displaced *displaced,
                        const struct slurm_job *job)
{
    struct displaced_row *row = &displaced->row;
    bool requeued = job->restarts > row->restarts;
    bool leaving = row->phase == DISPLACED_LEAVING;
    displaced->done = job->state == JOB_RUNNING && !job_is_frozen_by_us(engine, job) &&
                      (requeued || !leaving || engine->now_ms > row->left_ms + LEAVING_FOR_MS);
    displaced->seen_read = engine->slurm->reads;
    /* It can start and be requeued again between two reads. */
    if (job->state != JOB_PENDING || job->restarts != displaced->seen_restarts)
        displaced->pending_ms = 0;
    displaced->seen_restarts = job->restarts;
    if (job->state == JOB_PENDING && !displaced->pending_ms) {
        displaced->pending_ms = engine->now_ms;
        /* Slurm's own delay is a couple of minutes; anything much longer is its user's wish. */
        bool slurms =
            job->eligible_s * SECOND_MS < row->left_ms + engine->skew_ms + 5 * LEAVING_FOR_MS;
        if (leaving && row->left_ms && slurms) {
            row->start_s = job->eligible_s;
            outbox_save(engine, ROW_DISPLACED, row);
        }
    }
    /* The change that was to requeue it may never have been carried out. */
    if (job->state == JOB_RUNNING && !row->had_live_node) {
        row->had_live_node = true;
        outbox_save(engine, ROW_DISPLACED, row);
    }
    if (job->state == JOB_CONFIGURING && requeued &&
        (row->left_ms || row->phase != DISPLACED_RELEASED)) {
        row->phase = DISPLACED_RELEASED;
        row->left_ms = 0;
        outbox_save(engine, ROW_DISPLACED, row);
    }
    displaced->needs_all_nodes |= displaced_is_held_for_our_list(displaced, job);
    displaced->settled = job->held || (displaced->done && displaced_was_taken_back(displaced));
    observe_exclusion(engine, displaced, job->request.excluded_nodes);
}

static gboolean forget_if_over(void *key G_GNUC_UNUSED, void *value, void *arg)
{
    struct displaced *job = value;
    struct engine *engine = arg;
    /* Slurm changes the ExcNodeList only of a pending job, so ours is remembered until it ends. */
    bool kept =
        job->row.own_excluded || job->row.requeue_lent ||
        (displaced_was_taken_back(job) && engine->now_ms < job->row.since_ms + TAKEN_BACK_KEPT_MS);
    bool over = (job->done && !kept) || job->seen_read + 2 <= engine->slurm->reads;
    job->settled |= job->seen_read < engine->slurm->reads;
    if (over)
        outbox_delete(engine, ROW_DISPLACED, &job->row);
    return over;
}

/* A controller that has lost its state gives the same ids again. Ours has been requeued since. */
static bool is_another_job(const struct displaced_row *row, const struct slurm_job *job)
{
    bool must_have_left = job->state == JOB_PENDING || row->phase != DISPLACED_LEAVING;
    return job->restarts < row->restarts + must_have_left;
}

void displaced_from_view(struct engine *engine)
{
    if (g_hash_table_size(engine->displaced) == 0)
        return;
    EACH_JOB (job, engine->slurm->view) {
        struct displaced *displaced = displaced_find(engine, job->id);
        if (displaced && is_another_job(&displaced->row, job)) {
            outbox_delete(engine, ROW_DISPLACED, &displaced->row);
            g_hash_table_remove(engine->displaced, GUINT_TO_POINTER(job->id));
        } else if (displaced) {
            observe_job(engine, displaced, job);
        }
    }
    g_hash_table_foreach_remove(engine->displaced, forget_if_over, engine);
}

GHashTable *nodesets_closed_for_displaced(struct engine *engine)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter iter;
    const struct displaced *job;
    g_hash_table_iter_init(&iter, engine->displaced);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&job)) {
        if (job->row.left_ms && !job->settled && job->row.nodeset &&
            !due_or_wake_at(engine, job->row.left_ms + DISPLACED_CLOSES_FOR_MS))
            g_hash_table_add(names, job->row.nodeset);
    }
    return names;
}

/* Decides what becomes of the displaced jobs: ends Slurm's requeue delay as soon as that is safe,
 * and parks a job that fits nowhere until the next try, so that it blocks no other. */
#include "base/text.h"
#include "base/zoned_time.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

/* Released sooner, a job that was on a live node can fail for good: "credential revoked". */
#define REVOCATION_PAUSE_MS (2500)
/* From this many displacements on, each release waits twice as long as the one before. */
#define QUICK_ATTEMPTS 4
#define SHORTEST_PARKING_MS (10 * SECOND_MS)
#define REPARK_MARGIN_S 2
/* A reason outlives its cause for a moment, as while a node runs its epilog. */
#define VERDICT_BELIEVED_MS (5 * SECOND_MS)

static bool has_kept_node(const struct engine *engine, const char *hostlist)
{
    g_autoptr(GPtrArray) nodes = nodes_in(engine, hostlist);
    EACH (struct node, node, nodes) {
        if (node->has_unrequeueable_job && node_needs_instance(node))
            return true;
    }
    return false;
}

static bool has_node_in(const struct engine *engine, const char *hostlist, const struct pool *pool)
{
    g_autoptr(GPtrArray) nodes = nodes_in(engine, hostlist);
    EACH (struct node, node, nodes) {
        if (node->instance && node->instance->pool == pool)
            return true;
    }
    return false;
}

/* `kept` remembers has_kept_node() for each hostlist, which many jobs share. */
static bool still_avoids(const struct engine *engine, const struct displaced_row *row,
                         GHashTable *kept)
{
    const struct pool *pool = row->pinned ? engine_pool(engine, row->nodeset, row->pool) : NULL;
    if (!row->avoid)
        return false;
    /* A refusal in one zone trips no breaker. It is believed for one cooldown, since the nodes may
     * be static ones that the job cannot do without. */
    bool recent = engine->now_ms < displaced_find(engine, (uint32_t)row->id)->pending_ms +
                                       engine->config->breaker.cooldown_ms;
    if (pool && displaced_row_lacks_money(engine, row) && has_node_in(engine, row->avoid, pool))
        return true;
    if (pool && (breaker_waits(&pool->row.breaker) || (pool->zone_slot_count > 1 && recent)))
        return true;
    if (!g_hash_table_contains(kept, row->avoid))
        g_hash_table_insert(kept, row->avoid, GINT_TO_POINTER(has_kept_node(engine, row->avoid)));
    return g_hash_table_lookup(kept, row->avoid);
}

static bool safe_to_release(struct engine *engine, const struct displaced *displaced,
                            const struct slurm_job *job)
{
    const struct displaced_row *row = &displaced->row;
    /* It may have run, and been requeued by another, between two reads. */
    if (row->phase != DISPLACED_LEAVING)
        return job->restarts <= row->restarts + 1 ||
               due_or_wake_at(engine, displaced->pending_ms + REVOCATION_PAUSE_MS);
    int64_t pause_ms = row->had_live_node ? REVOCATION_PAUSE_MS : 0;
    if (row->attempts > QUICK_ATTEMPTS)
        pause_ms += MIN(SECOND_MS << MIN(row->attempts - QUICK_ATTEMPTS, 20),
                        MIN(engine->config->breaker.cooldown_ms, DISPLACED_CLOSES_FOR_MS));
    return due_or_wake_at(engine, displaced->pending_ms + pause_ms);
}

static int64_t parking_end_s(struct engine *engine, const struct displaced_row *row)
{
    struct nodeset *nodeset = engine_nodeset(engine, row->nodeset);
    int64_t end_ms = nodeset ? nodeset_blame(engine, nodeset).next_try_ms : 0;
    /* It is released as soon as it fits. The time is for people, and for a daemon that has died. */
    if (!end_ms)
        end_ms = engine->now_ms + engine->config->breaker.cooldown_ms;
    end_ms = CLAMP(end_ms, engine->now_ms + SHORTEST_PARKING_MS,
                   engine->now_ms + MAX(engine->config->breaker.max_cooldown_ms, HOUR_MS));
    return (end_ms + engine->skew_ms) / SECOND_MS + 1;
}

static bool parking_is_ending(struct engine *engine, const struct slurm_job *job)
{
    return due_or_wake_at(engine,
                          (job->eligible_s - REPARK_MARGIN_S) * SECOND_MS - engine->skew_ms);
}

static void decide_exclusion(struct batch *batch, const struct displaced *displaced,
                             const struct slurm_job *job, const char *avoid)
{
    const struct displaced_row *row = &displaced->row;
    const char *own = row->own_excluded ? row->own_excluded : job->request.excluded_nodes;
    g_autofree char *wanted =
        avoid ? g_strconcat(own, *own ? "," : "", avoid, NULL) : g_strdup(own);
    bool outdated = !row->own_excluded || row->phase == DISPLACED_LEAVING ||
                    displaced->sent_exclusion_hash != g_str_hash(wanted);
    if (avoid ? outdated : row->own_excluded != NULL)
        batch_add(batch, CHANGE_JOB_EXCLUDE, job->label, wanted, 0);
}

/* Only Slurm knows whether fewer nodes than it had would do. So it is let try on those that are
 * open, and once more at the end of each parking. */
static bool may_fit_fewer_nodes(struct engine *engine, struct displaced *displaced,
                                const struct slurm_job *job, const struct job_request *request,
                                const char *avoid)
{
    struct job_request least = job_request_least(request);
    bool fits =
        request->nodes_in_doubt && census_fit(engine, &least, avoid, REACH_NOW, NULL) != FIT_NO;
    enum displaced_phase phase = displaced->row.phase;
    if (!fits || (phase == DISPLACED_PARKED && parking_is_ending(engine, job))) {
        displaced->passed_over_ms = 0;
    } else if (phase == DISPLACED_RELEASED) {
        enum cause verdict = job_reason_cause(job);
        bool passed_over = verdict == CAUSE_NODES_DOWN ||
                           (verdict == CAUSE_RESOURCES &&
                            census_fit(engine, &least, avoid, REACH_FREE, NULL) != FIT_NO);
        if (!passed_over || !displaced->passed_over_ms)
            displaced->passed_over_ms = passed_over ? engine->now_ms : 0;
    }
    return fits && !(displaced->passed_over_ms &&
                     due_or_wake_at(engine, displaced->passed_over_ms + VERDICT_BELIEVED_MS));
}

static void decide_pending(struct engine *engine, struct batch *batch, struct displaced *displaced,
                           const struct slurm_job *job, GHashTable *kept)
{
    struct displaced_row *row = &displaced->row;
    int64_t now_s = (engine->now_ms + engine->skew_ms) / SECOND_MS;
    bool delayed = job->eligible_s > now_s;
    /* Any change ends such a hold. */
    if (displaced_is_held_for_our_list(displaced, job))
        batch_add(batch, CHANGE_JOB_EXCLUDE, job->label, row->own_excluded, 0);
    if (job->held || !displaced->pending_ms || displaced->awaits_gathering ||
        (delayed && !displaced_by_our_delay(engine, job)) ||
        !safe_to_release(engine, displaced, job))
        return;
    struct job_request request = job->request;
    if (row->own_excluded)
        request.excluded_nodes = row->own_excluded;
    const char *avoid = still_avoids(engine, row, kept) || displaced_outlasts_offer(engine, job)
                            ? row->avoid
                            : NULL;
    if (displaced->gathering)
        avoid = displaced->gathering->avoid;
    if (displaced->gathering && displaced->gathering->fewer_nodes)
        request.nodes = displaced->gathering->fewer_nodes;
    enum fit fit = census_fit(engine, &request, avoid, REACH_NOW, NULL);
    /* Slurm holds a job whose ExcNodeList leaves it too few nodes. */
    if (fit == FIT_NO && !(displaced->gathering && avoid) &&
        may_fit_fewer_nodes(engine, displaced, job, &request, avoid))
        fit = FIT_UNKNOWN;
    /* A job that lacks nodes for reasons not ours is left to Slurm. */
    bool blocked =
        fit == FIT_NO && census_fit(engine, &request, NULL, REACH_UNBLOCKED, NULL) != FIT_NO;
    struct job_request least = job_request_least(&request);
    blocked |= displaced_lacks_money(engine, job) || census_barred(engine, &least, BAR_QUOTAS);
    decide_exclusion(batch, displaced, job, fit != FIT_NO ? avoid : NULL);
    if (!blocked && (delayed || row->phase != DISPLACED_RELEASED)) {
        batch_add(batch, CHANGE_JOB_START, job->label, NULL, 0);
    } else if (blocked && (row->phase != DISPLACED_PARKED || job->eligible_s != row->start_s ||
                           parking_is_ending(engine, job))) {
        batch_add(batch, CHANGE_JOB_START, job->label, NULL, parking_end_s(engine, row));
    }
}

/* A job that has not begun, and got onto a node before the fence did; or one that cannot be served,
 * and none of whose nodes may be failed for it. */
static bool must_be_moved(const struct engine *engine, const struct demand *demand)
{
    if (!demand || !demand->requeueable)
        return false;
    if (demand_outlasted_pool(engine, demand))
        return true;
    if (!demand_fails(demand))
        return false;
    bool stuck = false;
    EACH (struct node, node, demand->nodes) {
        if (node->failed_job || node->changed || node->hooked)
            return false;
        stuck |= node->has_unrequeueable_job && node_needs_instance(node);
    }
    return stuck;
}

static bool any_demand_may_be_moved(const struct engine *engine)
{
    EACH (const struct demand, demand, engine->demands_in_order) {
        if (demand_fails(demand) || demand->misplaced_ms || engine->any_reservation_ends)
            return true;
    }
    return false;
}

void job_changes_decide(struct engine *engine, struct batch *batch)
{
    bool any_displaced = g_hash_table_size(engine->displaced) > 0;
    if (!any_displaced && !any_demand_may_be_moved(engine))
        return;
    g_autoptr(GHashTable) kept = g_hash_table_new(g_str_hash, g_str_equal);
    EACH_JOB (job, engine->slurm->view) {
        if (!any_displaced && job->state != JOB_CONFIGURING)
            continue;
        struct displaced *displaced = displaced_find(engine, job->id);
        if (misplaced_changes_decide(engine, batch, job))
            continue;
        if (job->state == JOB_CONFIGURING && !job->requeued_at_boot_only &&
            must_be_moved(engine, demand_find(engine, job->id)))
            batch_add(batch, CHANGE_JOB_REQUEUE, job->label, NULL, 0);
        else if (job->state == JOB_PENDING && displaced && displaced_is_tended(engine, displaced) &&
                 !g_hash_table_contains(engine->queued_ids, GUINT_TO_POINTER(job->id)))
            decide_pending(engine, batch, displaced, job, kept);
    }
}

static void note_change(struct engine *engine, const struct slurm_change *change,
                        const struct slurm_job *job)
{
    if (change->kind == CHANGE_JOB_MAY_REQUEUE ||
        (change->kind == CHANGE_JOB_REQUEUE && change->text)) {
        misplaced_change_begins(engine, change, job);
        return;
    }
    struct displaced *displaced = displaced_find(engine, job->id);
    const struct demand *demand = demand_find(engine, job->id);
    if (change->kind == CHANGE_JOB_REQUEUE && demand &&
        (demand_fails(demand) || demand_outlasted_pool(engine, demand)))
        displace_unserved_job(engine, job, demand);
    if (!displaced || change->kind == CHANGE_JOB_REQUEUE)
        return;
    struct displaced_row *row = &displaced->row;
    if (change->kind == CHANGE_JOB_EXCLUDE) {
        if (!row->own_excluded)
            row->own_excluded = g_strdup(job->request.excluded_nodes);
        g_autofree char *added = exclusion_add(
            row->added_excluded, *change->text ? change->text : NULL, row->own_excluded);
        text_replace(&row->added_excluded, added);
    } else if (change->start_s) {
        row->phase = DISPLACED_PARKED;
        row->left_ms = 0;
        row->previous_start_s = job->eligible_s;
        row->start_s = change->start_s;
    } else {
        row->phase = DISPLACED_RELEASED;
    }
    outbox_save(engine, ROW_DISPLACED, row);
}

static GHashTable *labels_of(const struct slurm_change *change)
{
    GHashTable *labels = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (char, label, change->targets)
        g_hash_table_add(labels, label);
    return labels;
}

/* A user's own ExcNodeList is remembered until Slurm has it back. */
void job_change_succeeded(struct engine *engine, const struct slurm_change *change)
{
    if (change->kind != CHANGE_JOB_EXCLUDE)
        return;
    g_autoptr(GHashTable) labels = labels_of(change);
    EACH_JOB (job, engine->slurm->view) {
        struct displaced *displaced = displaced_find(engine, job->id);
        if (!displaced || !g_hash_table_contains(labels, job->label))
            continue;
        displaced->sent_exclusion_hash = g_str_hash(change->text);
        if (g_strcmp0(displaced->row.own_excluded, change->text) == 0) {
            g_clear_pointer(&displaced->row.own_excluded, g_free);
            g_clear_pointer(&displaced->row.added_excluded, g_free);
            outbox_save(engine, ROW_DISPLACED, &displaced->row);
        }
    }
}

void job_change_begins(struct engine *engine, const struct slurm_change *change)
{
    if (change->kind == CHANGE_JOB_COMMENT || change->kind == CHANGE_JOB_PRIORITY)
        return;
    g_autoptr(GHashTable) labels = labels_of(change);
    bool news = change->kind == CHANGE_JOB_REQUEUE;
    EACH_JOB (job, engine->slurm->view) {
        if (engine->observe || !g_hash_table_contains(labels, job->label))
            continue;
        const struct displaced *displaced = displaced_find(engine, job->id);
        news |= !change->start_s || (displaced && displaced->row.phase != DISPLACED_PARKED);
        note_change(engine, change, job);
    }
    g_autofree char *list = ids_summary(change->targets);
    g_autofree char *time =
        zoned_time_seen_from(change->start_s * SECOND_MS, engine_wall_ms(engine, engine->now_ms));
    struct about about = {.count = (int)change->targets->len, .action = true};
    const char *s = plural(about.count);
    if (change->kind == CHANGE_JOB_REQUEUE && change->text)
        outbox_tell(engine, "moved", about, "requeueing job%s %s before %s: %s", s, list,
                    about.count == 1 ? "it begins" : "they begin", change->text);
    else if (change->kind == CHANGE_JOB_REQUEUE)
        outbox_tell(engine, "moved", about,
                    "requeueing job%s %s, off nodes that end too soon or are kept for a job that "
                    "cannot be requeued",
                    s, list);
    else if (change->kind == CHANGE_JOB_START && !change->start_s)
        outbox_tell(engine, "released", about, "letting job%s %s start at once", s, list);
    else if (change->kind == CHANGE_JOB_START && news)
        outbox_tell(engine, "parked", about,
                    "job%s %s can run nowhere else, and will wait until %s", s, list, time);
}

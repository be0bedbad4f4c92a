#include "sim/faults/invariants.h"

#include <string.h>

#include "base/each.h"
#include "base/hostlist.h"
#include "sim/faults/boot_faults.h"
#include "sim/faults/incident_checks.h"
#include "sim/faults/job_groups.h"
#include "sim/faults/notice_faults.h"
#include "sim/faults/placement.h"
#include "sim/world/model_catalogue.h"
#include "sim/world/model_jobs.h"

/* "ResumeTimeout nears" in its last quarter. */
#define PATIENCE_PERCENT 75

bool invariants_is_ours(const struct world *world, const struct model_instance *instance)
{
    return g_strcmp0(instance->tags.cluster, world->config->cluster) == 0 &&
           g_strcmp0(instance->tags.owner, WORLD_OWNER) == 0;
}

static bool unseeable(const struct world *world, const struct flight *flight, int64_t since_ms)
{
    return since_ms >= flight->seen_ms && world->timeline->now_ms - flight->seen_ms <= BLIND_MS;
}

static const struct model_job *job_on(const struct world *world, const struct model_node *node)
{
    EACH (const struct model_job, job, world->slurm->jobs)
        if (model_job_uses(job, node))
            return job;
    return NULL;
}

/* An answered launch leaves a row for each instance, or a restart would lose that instance. */
static void check_answered(struct world *world, const struct launch_row *launch)
{
    EACH (const struct model_instance, instance, world->cloud->instances)
        if (g_strcmp0(instance->token, launch->token) == 0 && model_instance_exists(instance) &&
            !model_store_instance(world->store, instance->cloud, instance->id))
            timeline_violate(world->timeline, "doubled launch", "%s of launch %s is in no row",
                             instance->id, launch->token);
}

static int count_wanting_nodes(const struct world *world, const char *nodeset, int64_t since_ms)
{
    int count = 0;
    EACH (const struct model_node, node, world->slurm->nodes)
        count +=
            g_strcmp0(node->nodeset, nodeset) == 0 &&
            (node->is_static || node->cpus_used || !(node->flags & NODE_POWERED_DOWN) ||
             node->flags & NODE_POWER_UP || MAX(node->asleep_since_ms, node->busy_ms) >= since_ms);
    return count;
}

/* A launch with names makes nothing while one of them is taken. */
static bool waits_for_namesake(const struct world *world, const struct launch_row *launch)
{
    g_autoptr(GPtrArray) names = launch->names ? hostlist_expand(launch->names, NULL) : NULL;
    return model_cloud_namesake(world->cloud, launch->cloud, names, launch->token) != NULL;
}

/* An earlier launch cannot take back the name of a node that has since turned out to be served. */
static int count_wanted(const struct world *world, const struct launch_row *earlier)
{
    const char *nodes = earlier->names ? earlier->names : earlier->made_for;
    g_autoptr(GPtrArray) names = nodes ? hostlist_expand(nodes, NULL) : NULL;
    int count = earlier->count;
    EACH (const struct row, row, world->store->rows[ROW_INSTANCE]) {
        const struct instance_row *held = &row->as.instance;
        count -= names && (held->state == INSTANCE_BOOTING || held->state == INSTANCE_RUNNING) &&
                 g_ptr_array_find_with_equal_func(names, held->node, g_str_equal, NULL);
    }
    return count;
}

/* A pool's open launches and placed instances never outnumber the nodes that wanted one. */
static void check_demand(struct world *world, const struct launch_row *launch)
{
    int supply = 0;
    int64_t since_ms = world->seen_ms;
    EACH (const struct row, row, world->store->rows[ROW_LAUNCH]) {
        const struct launch_row *open = &row->as.launch;
        if (open->state != LAUNCH_OPEN || !g_str_equal(open->nodeset, launch->nodeset))
            continue;
        if (g_str_equal(open->pool, launch->pool) && !waits_for_namesake(world, open))
            supply +=
                g_str_equal(open->token, launch->token) ? open->count : count_wanted(world, open);
        since_ms = MIN(since_ms, open->created_ms - world->timeline->wall_offset_ms);
    }
    EACH (const struct row, row, world->store->rows[ROW_INSTANCE]) {
        const struct instance_row *held = &row->as.instance;
        if ((held->state != INSTANCE_BOOTING && held->state != INSTANCE_RUNNING) ||
            g_strcmp0(held->nodeset, launch->nodeset) != 0)
            continue;
        const struct model_node *node = model_slurm_node(world->slurm, held->node);
        /* A node that Slurm has given up on keeps its instance until a fresh view shows that. */
        supply += node && !(held->state == INSTANCE_BOOTING && node->down &&
                            node->flags & NODE_POWERED_DOWN);
    }
    int demand = count_wanting_nodes(world, launch->nodeset, since_ms - MAX_HOOK_DELAY_MS);
    if (supply > demand)
        timeline_violate(world->timeline, "doubled launch", "%d instances for %d nodes of %s",
                         supply, demand, launch->nodeset);
}

static void check_rows(struct world *world, const GPtrArray *rows)
{
    EACH (const struct row, row, rows)
        if (world->observe && row->kind != ROW_EVENT)
            timeline_violate(world->timeline, "observe", "a row of %s", row_table(row->kind)->name);
}

/* The search for orphans would mend this too, but only minutes later and while listings work. Only
 * a cloud that denies an instance for longer than any is known to lag excuses it. */
static void check_forgotten(struct world *world, const struct model_instance *instance)
{
    if (model_instance_exists(instance) &&
        instance->visible_ms - instance->launched_ms < CLOUD_LAG_MS)
        timeline_violate(world->timeline, "instance forgotten", "%s has not ended", instance->id);
}

static bool has_failed_boot(const struct world *world, const struct model_instance *instance)
{
    EACH (const struct row, row, world->store->rows[ROW_FAILED_BOOT])
        if (g_str_equal(row->as.failed_boot.instance, instance->id))
            return true;
    return false;
}

static void note_discard(const struct world *world, struct model_instance *instance)
{
    /* Not the row's node, since an orphan's has none. */
    const struct model_node *node =
        instance->node ? model_slurm_node(world->slurm, instance->node) : NULL;
    bool was_up = node && node->instance == instance &&
                  world->timeline->now_ms - node->registered_ms > BLIND_MS;
    instance->discarded = true;
    /* One with a spot notice is let go while it boots, and so may have been told its name. */
    bool knows_name =
        (instance->name && world->goes_by_host_name) || instance->notice.kind == NOTICE_SPOT;
    bool just_missed =
        node && node->instance == instance && node->registered_ms >= world->seen_ms &&
        world->timeline->now_ms - world->seen_ms <= BLIND_MS && has_failed_boot(world, instance);
    instance->came_up_unseen = (knows_name && !was_up) || just_missed;
}

static void note_instance(struct world *world, const struct instance_row *row)
{
    struct model_node *node = row->node ? model_slurm_node(world->slurm, row->node) : NULL;
    struct model_instance *instance = model_cloud_find(world->cloud, row->id);
    if (instance)
        instance->lost_unlisted = false;
    if (instance && !instance->discarded && row->state == INSTANCE_TERMINATING)
        note_discard(world, instance);
    if (node && row->state == INSTANCE_BOOTING)
        node->was_served = true;
    if (instance && instance->name && row->node && !g_str_equal(instance->name, row->node))
        timeline_violate(world->timeline, "wrong name", "%s is %s, and is given to %s", row->id,
                         instance->name, row->node);
    if (instance && !invariants_is_ours(world, instance))
        timeline_violate(world->timeline, "foreign instance", "%s is taken for ours", row->id);
    if (instance && row->state == INSTANCE_GONE)
        check_forgotten(world, instance);
}

/* Such a launch is no new one, and is weighed against the demand again before it leaves. */
static bool renews_token(const GPtrArray *rows, guint at)
{
    const struct row *row = rows->pdata[at], *before = at > 0 ? rows->pdata[at - 1] : NULL;
    return before && before->kind == ROW_LAUNCH && before->deleted &&
           before->as.launch.created_ms == row->as.launch.created_ms;
}

static void check_held(struct world *world, const struct pool_row *row)
{
    EACH (const struct nodeset_config, nodeset, world->config->nodesets) {
        EACH (const struct pool_config, pool, nodeset->pools) {
            if (g_str_equal(nodeset->name, row->nodeset) && g_str_equal(pool->name, row->name) &&
                !model_cloud_type(world->cloud, pool->types->pdata[0])->has_refused &&
                !world->cloud->has_refused_all)
                timeline_violate(world->timeline, "another's trouble", "%s/%s is held",
                                 row->nodeset, row->name);
        }
    }
}

static void check_store(struct world *world, const GPtrArray *rows)
{
    placement_check_store(world, rows);
    boot_check_store(world, rows);
    incident_checks_store(world, rows);
    EACH (const struct row, row, rows) {
        if (row->kind == ROW_INSTANCE)
            note_instance(world, &row->as.instance);
        if (row->kind == ROW_POOL && !row->deleted && row->as.pool.breaker.state == BREAKER_HELD)
            check_held(world, &row->as.pool);
        if (row->kind != ROW_LAUNCH || row->as.launch.state != LAUNCH_OPEN)
            continue;
        if (row->deleted)
            check_answered(world, &row->as.launch);
        else if (!renews_token(rows, row_at))
            check_demand(world, &row->as.launch);
    }
}

static void check_cloud_call(struct world *world, const struct cloud_request *request)
{
    struct timeline *timeline = world->timeline;
    job_groups_check_call(world, request);
    if (request->op == CLOUD_LIST || request->op == CLOUD_LIST_GROUPS ||
        model_catalogue_serves(request->op))
        return;
    if (world->observe && request->op != CLOUD_DESCRIBE)
        timeline_violate(timeline, "observe", "the cloud is asked to act");
    if (request->op != CLOUD_LAUNCH) {
        if (!request->ids || !request->ids->len)
            timeline_violate(timeline, "empty list", "a cloud call names no instance");
    } else if (!model_store_launch(world->store, request->token)) {
        timeline_violate(timeline, "doubled launch", "%s leaves unrecorded", request->token);
    } else if (request->minimum < 1 || request->minimum > request->count ||
               request->count > request->cloud->max_batch) {
        timeline_violate(timeline, "bad launch", "%d to %d", request->minimum, request->count);
    }
}

static void check_call(struct world *world, const struct call *call)
{
    const struct slurm_change *change = &call->change;
    boot_check_call(world, call);
    if (call->kind == CALL_CLOUD)
        check_cloud_call(world, &call->cloud);
    if (call->kind != CALL_SLURM_CHANGE)
        return;
    if (world->observe)
        timeline_violate(world->timeline, "observe", "Slurm is changed");
    if (change->targets->len == 0)
        timeline_violate(world->timeline, "empty list", "an update names nothing");
    if (change->kind == CHANGE_ADDRESS && change->addresses->len != change->targets->len)
        timeline_violate(world->timeline, "empty list", "names and addresses do not pair");
}

/* An instance that goes by its host name passes for its node, though we have discarded it or can
 * know nothing of it. */
static bool has_impostor(const struct world *world, const struct model_node *node)
{
    EACH (const struct model_instance, instance, world->cloud->instances)
        if ((instance->came_up_unseen || instance->lost_unlisted) &&
            g_strcmp0(instance->name, node->name) == 0 && model_instance_works(instance))
            return true;
    return false;
}

static bool machine_reboots(const struct model_node *node)
{
    return node->reboot.stage == REBOOT_ISSUED && node->registered_ms <= node->reboot.issued_ms;
}

static void check_termination(struct world *world, const struct flight *flight,
                              struct model_instance *instance)
{
    if (!instance->first_terminate_ms)
        instance->first_terminate_ms = world->timeline->now_ms;
    if (!invariants_is_ours(world, instance))
        timeline_violate(world->timeline, "foreign instance", "%s is terminated", instance->id);
    const struct model_node *node =
        instance->node ? model_slurm_node(world->slurm, instance->node) : NULL;
    /* Its slurmd has registered since the read on which its boot was given up. */
    if (node && node->instance == instance && unseeable(world, flight, node->registered_ms) &&
        has_failed_boot(world, instance))
        instance->came_up_unseen = true;
    if (!node || node->instance != instance || !model_instance_works(instance) ||
        instance->came_up_unseen || node->registered_ms > instance->first_terminate_ms)
        return;
    notice_check_termination(world, node);
    const struct model_job *job = job_on(world, node);
    if (machine_reboots(node))
        timeline_violate(world->timeline, "planned reboot", "%s is terminated as %s reboots",
                         instance->id, node->name);
    /* Slurm runs the job at the node's address, whichever machine registered last. */
    if (job && (model_node_works(node) || !has_impostor(world, node)))
        timeline_violate(world->timeline, "live instance", "%s is terminated under job %u on %s",
                         instance->id, job->id, node->name);
}

static void check_request(struct world *world, const struct flight *flight)
{
    const struct cloud_request *request = &flight->call->cloud;
    if (request->op != CLOUD_TERMINATE)
        return;
    EACH (const char, id, request->ids)
        if (model_cloud_find(world->cloud, id))
            check_termination(world, flight, model_cloud_find(world->cloud, id));
}

static void check_spending(struct world *world)
{
    int64_t cap = world->config->budget.per_hour_micros;
    int64_t cost = 0;
    EACH (const struct model_instance, instance, world->cloud->instances)
        cost += model_instance_exists(instance) ? instance->price_micros : 0;
    if (cap != PRICE_UNSET && cost > cap)
        timeline_violate(world->timeline, "hourly cap", "instances cost %" G_GINT64_FORMAT, cost);
}

/* Too late for the decision to discard its instance, or for the call to terminate it. */
static bool came_up_while_it_ends(const struct model_node *node)
{
    const struct model_instance *instance = node->instance;
    return instance && instance->first_terminate_ms &&
           (instance->came_up_unseen || instance->first_terminate_ms <= node->registered_ms);
}

static void check_registration(struct world *world, const struct model_node *node,
                               const struct model_instance *instance)
{
    job_groups_check_registration(world, node, instance);
    boot_check_registration(world, instance);
    bool unknowable = instance->name && node->instance && node->instance->lost_unlisted;
    if (node->instance && model_node_works(node) && job_on(world, node) && !unknowable &&
        !has_impostor(world, node) && !came_up_while_it_ends(node))
        timeline_violate(world->timeline, "doubled launch", "%s and %s are both %s",
                         node->instance->id, instance->id, node->name);
}

static bool undoes_drain(const struct world *world, const struct model_node *node,
                         const struct slurm_change *change)
{
    bool new_reason = change->text && *change->text && !strstr(change->text, ADMIN_REASON);
    switch (change->kind) {
    case CHANGE_DRAIN:
    case CHANGE_DOWN:
        return new_reason;
    case CHANGE_POWER_DOWN:
    case CHANGE_POWER_DOWN_FORCE:
        return new_reason || !node->down || world->slurm->idle_on_node_suspend;
    case CHANGE_UNDRAIN:
    case CHANGE_IDLE:
    case CHANGE_KEEP_WARM:
    case CHANGE_RESUME:
        return true;
    default:
        return false;
    }
}

static void check_admin(struct world *world, const struct flight *flight, struct model_node *node)
{
    if (!node->admin_since_ms || !undoes_drain(world, node, &flight->call->change))
        return;
    if (!unseeable(world, flight, node->admin_since_ms))
        timeline_violate(world->timeline, "foreign drain", "that of %s is undone", node->name);
    node->admin_since_ms = 0;
}

static bool needs_mending(const char *reason)
{
    return reason &&
           (strstr(reason, "UnauthorizedOperation") || strstr(reason, "InvalidParameterValue"));
}

/* Whether nothing but a lack of instances has gone wrong for the job, and there is time yet. */
static bool could_still_wait(const struct world *world, const struct flight *flight,
                             const struct model_job *job, const char *target)
{
    int64_t patience_ms = world->slurm->resume_timeout_ms * PATIENCE_PERCENT / 100;
    EACH (const struct model_node, node, job->nodes) {
        /* The node that is failed counts as the read showed it. */
        bool booting =
            node->flags & NODE_POWERING_UP || (g_str_equal(node->name, target) && node->instance &&
                                               unseeable(world, flight, node->registered_ms));
        if (booting && world->timeline->now_ms - node->power_since_ms >= patience_ms)
            return false;
        if (booting ? node->was_served
                    : node->instance && (!model_node_works(node) || came_up_while_it_ends(node)))
            return false;
    }
    return true;
}

static bool runs_well(const struct model_job *job)
{
    EACH (const struct model_node, node, job->nodes)
        if (came_up_while_it_ends(node))
            return false;
    return job->state == JOB_RUNNING && model_job_nodes_work(job);
}

static void check_eviction(struct world *world, const struct flight *flight,
                           const struct model_job *job, const char *target, bool kills)
{
    if (unseeable(world, flight, job->allocated_ms))
        return;
    if (runs_well(job) && !unseeable(world, flight, job->since_ms))
        timeline_violate(world->timeline, "job disturbed", "job %u ran well on %s", job->id,
                         target);
    if (job->state == JOB_CONFIGURING && kills && could_still_wait(world, flight, job, target) &&
        !needs_mending(flight->call->change.text))
        timeline_violate(world->timeline, "job killed", "job %u could have waited for %s", job->id,
                         target);
}

static void check_drain(struct world *world, const struct flight *flight,
                        const struct model_node *node)
{
    bool asleep = node->flags & (NODE_POWERED_DOWN | NODE_POWERING_DOWN) && node->cpus_used == 0;
    const char *reason = flight->call->change.text;
    bool retired = node->instance && !(node->flags & NODE_POWERING_UP) &&
                   (g_str_has_suffix(reason, "prices") || strstr(reason, "(Code:Outdated)") ||
                    strstr(reason, "(Code:OtherPool)"));
    if (!asleep && !retired && !notice_is_near(world, node, flight->seen_ms) &&
        model_node_in_service(node) && !unseeable(world, flight, node->awake_since_ms))
        timeline_violate(world->timeline, "live node drained", "%s is running or booting",
                         node->name);
}

/* By our books, since an address is reused. Once some machine has registered, it is too late. */
static void check_published(struct world *world, const struct model_node *node, const char *address)
{
    EACH (const struct model_instance, instance, world->cloud->instances) {
        if (!instance->needs_publishing || !model_instance_works(instance) ||
            !g_str_equal(instance->address, address) ||
            g_strcmp0(instance->published_as, node->name) == 0)
            continue;
        const struct instance_row *row =
            model_store_instance(world->store, instance->cloud, instance->id);
        if (row && row->state == INSTANCE_BOOTING && g_strcmp0(row->node, node->name) == 0)
            timeline_violate(world->timeline, "unpublished", "%s gets the address of %s",
                             node->name, instance->id);
    }
}

static bool has_namesake_at(const struct world *world, const struct model_node *node,
                            const char *address)
{
    EACH (const struct model_instance, instance, world->cloud->instances)
        if (g_strcmp0(instance->node, node->name) == 0 && model_instance_works(instance) &&
            g_str_equal(instance->address, address))
            return true;
    return false;
}

static void check_node_change(struct world *world, const struct flight *flight, guint index,
                              struct model_node *node)
{
    const struct slurm_change *change = &flight->call->change;
    if (!node->nodeset)
        timeline_violate(world->timeline, "foreign node", "%s is changed", node->name);
    if (change->kind == CHANGE_INSTANCE && !world->slurm->modern)
        timeline_violate(world->timeline, "unknown setting", "%s gets an InstanceId", node->name);
    if (slurm_change_is_for_fence(change) || change->kind == CHANGE_INSTANCE ||
        change->kind == CHANGE_CLEAR_COMMENT)
        return;
    check_admin(world, flight, node);
    if (machine_reboots(node) && model_node_works(node) && change->kind != CHANGE_ADDRESS &&
        change->kind != CHANGE_DRAIN && !came_up_while_it_ends(node) &&
        !unseeable(world, flight, node->reboot.issued_ms))
        timeline_violate(world->timeline, "planned reboot", "that of %s is cut short", node->name);
    if (change->kind == CHANGE_ADDRESS)
        check_published(world, node, change->addresses->pdata[index]);
    if (change->kind == CHANGE_DRAIN)
        check_drain(world, flight, node);
    if (change->kind == CHANGE_DOWN || change->kind == CHANGE_POWER_DOWN_FORCE)
        EACH (const struct model_job, job, world->slurm->jobs)
            if (model_job_uses(job, node))
                check_eviction(world, flight, job, node->name,
                               !model_job_outlives(world->slurm, job, node));
    if (change->kind == CHANGE_ADDRESS && node->instance && model_node_works(node) &&
        !node->instance->came_up_unseen &&
        !(node->instance->lost_unlisted &&
          has_namesake_at(world, node, change->addresses->pdata[index])) &&
        !g_str_equal(node->instance->address, change->addresses->pdata[index]) &&
        job_on(world, node) && !unseeable(world, flight, node->registered_ms))
        timeline_violate(world->timeline, "job disturbed", "%s loses its address", node->name);
}

static void check_job_change(struct world *world, const struct flight *flight,
                             const struct model_job *job)
{
    enum slurm_change_kind kind = flight->call->change.kind;
    if (kind == CHANGE_JOB_MESSAGE)
        incident_checks_message(world, job);
    if (slurm_change_evicts(&flight->call->change))
        notice_check_eviction(world, flight, job);
    placement_check_job_change(world, job, &flight->call->change);
    /* Slurm refuses it for a job that may not be requeued. */
    if (kind == CHANGE_JOB_REQUEUE)
        check_eviction(world, flight, job, job->node_list,
                       job->spec.no_requeue && !flight->call->change.text);
    if (kind != CHANGE_JOB_START || job->state == JOB_ENDED)
        return;
    if (job->held_since_ms && !unseeable(world, flight, job->held_since_ms))
        timeline_violate(world->timeline, "user's hold", "job %u is released", job->id);
    if (job->restarts == 0)
        timeline_violate(world->timeline, "user's hold", "job %u was never requeued", job->id);
}

static void check_change(struct world *world, const struct flight *flight, guint index)
{
    const struct slurm_change *change = &flight->call->change;
    const char *target = change->targets->pdata[index];
    if (slurm_change_is_for_jobs(change) && model_slurm_job(world->slurm, target))
        check_job_change(world, flight, model_slurm_job(world->slurm, target));
    else if (model_slurm_node(world->slurm, target))
        check_node_change(world, flight, index, model_slurm_node(world->slurm, target));
}

const struct world_checks invariants = {
    .rows = check_rows,
    .store = check_store,
    .call = check_call,
    .request = check_request,
    .change = check_change,
    .registration = check_registration,
    .spending = check_spending,
    .start = placement_check_start,
};

#include "sim/storm.h"

#include <string.h>

#include "base/each.h"
#include "sim/invariants.h"
#include "sim/random_cluster.h"

#define SETTLING_LIMIT_MS (3 * HOUR_MS)
#define MAX_JOBS 14
#define TYPES 4
#define SUBNETS 4

struct storm {
    struct world *world;
    struct timeline *timeline;
    struct random_cluster cluster;
};

static int pick(struct storm *storm, int64_t low, int64_t high)
{
    return timeline_pick(storm->timeline, low, high);
}

static bool chance(struct storm *storm, int percent)
{
    return timeline_chance(storm->timeline, percent);
}

static struct random_nodeset *pick_nodeset(struct storm *storm)
{
    return &storm->cluster.nodesets[pick(storm, 0, storm->cluster.nodeset_count - 1)];
}

static struct job_part pick_part(struct storm *storm, const struct random_nodeset *nodeset)
{
    return (struct job_part){nodeset->name, chance(storm, 35) ? 1 : pick(storm, 1, nodeset->nodes)};
}

static void submit_jobs(struct storm *storm)
{
    for (int left = pick(storm, 1, 3); left > 0 && storm->world->slurm->jobs->len < MAX_JOBS;
         left--) {
        const struct random_nodeset *first = pick_nodeset(storm), *second = pick_nodeset(storm);
        struct job_spec spec = {.parts = {pick_part(storm, first)}};
        if (first != second && chance(storm, 35))
            spec.parts[1] = pick_part(storm, second);
        else if (chance(storm, 55))
            spec.parts[0].nodeset = NULL;
        spec.cpus_per_node = chance(storm, 50) ? pick(storm, 1, NODE_CPUS / 2) : 0;
        spec.run_ms = pick(storm, 5, 120) * SECOND_MS;
        spec.no_requeue = chance(storm, 15);
        model_jobs_submit(storm->world->slurm, &spec);
    }
}

static void act_as_user(struct storm *storm)
{
    struct model_slurm *slurm = storm->world->slurm;
    struct model_job *job = timeline_pick_from(storm->timeline, slurm->jobs);
    if (job && chance(storm, 40))
        model_job_cancel(slurm, job);
    else if (job && job->state != JOB_ENDED)
        model_job_hold(slurm, job, !job->held_since_ms);
}

static void act_as_admin(struct storm *storm)
{
    struct model_slurm *slurm = storm->world->slurm;
    struct model_node *node = timeline_pick_from(storm->timeline, slurm->nodes);
    enum slurm_change_kind kind = chance(storm, 30)   ? CHANGE_RESUME
                                  : chance(storm, 70) ? CHANGE_DRAIN
                                                      : CHANGE_DOWN;
    if (!node->removed)
        model_slurm_administer(slurm, node, kind);
}

static void set_capacity(struct storm *storm, int type, int subnet, int capacity)
{
    char type_name[16], subnet_name[16];
    g_snprintf(type_name, sizeof type_name, "t%d", type);
    g_snprintf(subnet_name, sizeof subnet_name, "s%d", subnet);
    model_cloud_stock(storm->world->cloud, type_name, subnet_name)->capacity = capacity;
}

static void change_capacity(struct storm *storm)
{
    int type = pick(storm, 0, TYPES - 1);
    for (int subnet = 0; subnet < SUBNETS; subnet++) {
        int capacity = chance(storm, 50) ? 0 : chance(storm, 60) ? pick(storm, 1, 5) : MODEL_AMPLE;
        timeline_note(storm->timeline, "cloud: t%d in s%d has room for %d", type, subnet, capacity);
        set_capacity(storm, type, subnet, capacity);
    }
}

static struct model_type *type_numbered(struct storm *storm, int number)
{
    char name[16];
    g_snprintf(name, sizeof name, "t%d", number);
    return model_cloud_type(storm->world->cloud, name);
}

static void change_account(struct storm *storm)
{
    static const enum cause refusals[] = {CAUSE_THROTTLED, CAUSE_AUTH, CAUSE_BAD_CONFIG,
                                          CAUSE_CLOUD_ERROR};
    int number = pick(storm, 0, TYPES - 1);
    struct model_type *type = type_numbered(storm, number);
    type->quota = chance(storm, 50) ? pick(storm, 0, 5) : MODEL_AMPLE;
    type->refusal = chance(storm, 35) ? refusals[pick(storm, 0, 3)] : CAUSE_NONE;
    struct model_cloud *cloud = storm->world->cloud;
    cloud->publish_refusal = chance(storm, 25) ? refusals[pick(storm, 0, 3)] : CAUSE_NONE;
    timeline_note(storm->timeline, "cloud: t%d has quota %d and refusal %s; publishing has %s",
                  number, type->quota, cause_name(type->refusal),
                  cause_name(cloud->publish_refusal));
}

static void strike_instance(struct storm *storm)
{
    g_autoptr(GPtrArray) ours = g_ptr_array_new();
    EACH (struct model_instance, instance, storm->world->cloud->instances)
        if (instance->token && model_instance_exists(instance))
            g_ptr_array_add(ours, instance);
    struct model_instance *instance = timeline_pick_from(storm->timeline, ours);
    if (instance)
        model_cloud_strike(storm->world->cloud, instance,
                           pick(storm, MISHAP_PREEMPTED, MISHAP_VANISHED));
}

static void plant_instance(struct storm *storm)
{
    static const struct cloud_tags tags[] = {
        {NULL},
        {"lab"},
        {"lab", "another", "a", "p0", "theirs"},
        {"other", WORLD_OWNER, "a", "p0", "theirs"},
        {"lab", WORLD_OWNER, "a", "p0", "forgotten"},
    };
    model_cloud_plant(storm->world->cloud, "east", &tags[pick(storm, 0, G_N_ELEMENTS(tags) - 1)]);
}

static void plan_crash(struct storm *storm)
{
    struct crash_plan *crash = &storm->world->crash;
    crash->in_steps = pick(storm, 1, 8);
    crash->point = pick(storm, CRASH_BEFORE_COMMIT, CRASH_AMID_CALLS);
    crash->down_ms = chance(storm, 75) ? pick(storm, 200, 5000) : pick(storm, 5, 400) * SECOND_MS;
}

static void reconfigure(struct storm *storm)
{
    struct random_nodeset *nodeset = pick_nodeset(storm);
    if (chance(storm, 70))
        nodeset->nodes = pick(storm, 2, 8);
    else if (!storm->cluster.nodesets[0].barren)
        storm->cluster.breaker = !storm->cluster.breaker;
    g_autofree char *yaml = random_cluster_yaml(&storm->cluster);
    world_reload(storm->world, yaml);
}

static void act_as_operator(struct storm *storm)
{
    struct world *world = storm->world;
    if (!world->engine)
        return;
    int choice = pick(storm, 0, 2);
    timeline_note(storm->timeline, "operator: %s",
                  (const char *[]){"unpause", "pause", "retry"}[choice]);
    if (choice < 2)
        engine_set_paused(world->engine, choice, timeline_moment(storm->timeline));
    else
        engine_retry(world->engine, NULL, timeline_moment(storm->timeline), NULL);
    world_wake(world);
}

/* Only the database tells our ExcNodeList from a user's, so without it someone has to clear it. */
static void lose_database(struct storm *storm)
{
    EACH (struct model_job, job, storm->world->slurm->jobs) {
        job->request.excluded_nodes = "";
        g_ptr_array_set_size(job->excluded, 0);
    }
    world_lose_database(storm->world);
    world_start(storm->world);
}

static const struct {
    void (*happen)(struct storm *storm);
    int weight;
} happenings[] = {
    {submit_jobs, 30},    {change_capacity, 14}, {plan_crash, 14},    {strike_instance, 10},
    {act_as_admin, 10},   {act_as_user, 9},      {change_account, 5}, {plant_instance, 3},
    {act_as_operator, 2}, {reconfigure, 2},      {lose_database, 1},
};

static void let_something_happen(struct storm *storm)
{
    int lot = pick(storm, 1, 100);
    for (size_t i = 0; lot > 0 && i < G_N_ELEMENTS(happenings); i++) {
        lot -= happenings[i].weight;
        if (lot <= 0)
            happenings[i].happen(storm);
    }
}

static void set_the_scene(struct storm *storm)
{
    struct world *world = storm->world;
    struct model_slurm *slurm = world->slurm;
    slurm->modern = chance(storm, 50);
    slurm->idle_on_node_suspend = chance(storm, 30);
    slurm->resume_timeout_ms = pick(storm, 5, 10) * MINUTE_MS;
    slurm->suspend_time_ms = pick(storm, 20, 120) * SECOND_MS;
    if (chance(storm, 20))
        model_slurm_add_node(slurm, "own1", NULL, NODE_CPUS);
    world->goes_by_host_name = chance(storm, 50);
    world->launch_ms = pick(storm, 100, 4000);
    world->cloud->pending_ms = pick(storm, 1, chance(storm, 90) ? 20 : 900) * SECOND_MS;
    world->min_boot_ms = 6 * SECOND_MS;
    world->max_boot_ms = pick(storm, 10, 70) * SECOND_MS;
    world->cloud->max_lag_ms = chance(storm, 30) ? pick(storm, 0, CLOUD_LAG_MS - 1) : 1000;
    timeline_note(storm->timeline, "slurm: %s, ResumeTimeout %d s%s",
                  slurm->modern ? "24.11" : "22.05", (int)(slurm->resume_timeout_ms / SECOND_MS),
                  slurm->idle_on_node_suspend ? ", idle_on_node_suspend" : "");
    type_numbered(storm, BARREN_TYPE)->capacity = 0;
    for (int fault = 0; fault < FAULT_KINDS; fault++)
        storm->timeline->faults[fault].percent = chance(storm, 30) ? pick(storm, 2, 35) : 0;
    for (int left = pick(storm, 0, 4); left > 0; left--)
        change_capacity(storm);
}

static bool is_feasible(const struct storm *storm, const struct model_job *job)
{
    for (size_t part = 0; part < G_N_ELEMENTS(job->spec.parts); part++) {
        const char *name = job->spec.parts[part].nodeset;
        int room = 0;
        for (int i = 0; i < storm->cluster.nodeset_count; i++) {
            const struct random_nodeset *nodeset = &storm->cluster.nodesets[i];
            if (!nodeset->barren && (!name || g_str_equal(name, nodeset->name)))
                room += nodeset->nodes;
        }
        if (room < job->spec.parts[part].nodes)
            return false;
    }
    /* Only what the budget pays for at any price, beside the static nodes, is sure to run. */
    int nodes = job->spec.parts[0].nodes + job->spec.parts[1].nodes;
    for (int i = 0; i < storm->cluster.nodeset_count; i++)
        nodes += storm->cluster.nodesets[i].static_nodes;
    return !storm->cluster.budget || nodes * MAX_PRICE <= storm->cluster.budget;
}

/* Administrators take back what is theirs, and nothing else. */
static void stop_faults(struct storm *storm)
{
    struct world *world = storm->world;
    timeline_note(storm->timeline, "the faults stop");
    memset(storm->timeline->faults, 0, sizeof storm->timeline->faults);
    world->crash.in_steps = 0;
    world->cloud->publish_refusal = CAUSE_NONE;
    for (int type = 0; type < TYPES; type++) {
        type_numbered(storm, type)->quota = MODEL_AMPLE;
        type_numbered(storm, type)->refusal = CAUSE_NONE;
        for (int subnet = 0; subnet < SUBNETS; subnet++)
            set_capacity(storm, type, subnet, MODEL_AMPLE);
    }
    EACH (struct model_job, job, world->slurm->jobs)
        model_job_hold(world->slurm, job, false);
    if (!world->engine)
        world_start(world);
    engine_set_paused(world->engine, false, timeline_moment(storm->timeline));
    world_wake(world);
}

static void release_admins_nodes(struct model_slurm *slurm)
{
    EACH (struct model_node, node, slurm->nodes)
        if (!node->removed && !model_node_in_service(node) && node->reason &&
            strstr(node->reason, ADMIN_REASON))
            model_slurm_administer(slurm, node, CHANGE_RESUME);
}

/* These three say what has yet to settle, or NULL. The caller frees it. */
static char *find_waiting_job(const struct storm *storm)
{
    EACH (const struct model_job, job, storm->world->slurm->jobs)
        if (job->state != JOB_ENDED && is_feasible(storm, job))
            return g_strdup_printf("job %u", job->id);
    return NULL;
}

static char *find_leftover(const struct storm *storm)
{
    const struct world *world = storm->world;
    EACH (const struct model_instance, instance, world->cloud->instances) {
        const struct model_node *node =
            instance->node ? model_slurm_node(world->slurm, instance->node) : NULL;
        bool kept = node && node->is_static && node->instance == instance && model_node_works(node);
        if (model_instance_exists(instance) && invariants_is_ours(world, instance) && !kept)
            return g_strdup(instance->id);
    }
    return NULL;
}

static char *find_stuck_node(const struct storm *storm)
{
    const struct random_nodeset *first = &storm->cluster.nodesets[0];
    EACH (const struct model_node, node, storm->world->slurm->nodes) {
        if (node->removed || !node->nodeset ||
            (first->barren && g_str_equal(node->nodeset, first->name)))
            continue;
        bool at_rest = node->is_static ? model_node_works(node) : node->flags & NODE_POWERED_DOWN;
        if (!at_rest || !model_node_in_service(node))
            return g_strdup(node->name);
    }
    return NULL;
}

static void trace_nodes(struct storm *storm)
{
    EACH (const struct model_node, node, storm->world->slurm->nodes)
        timeline_note(storm->timeline, "finally: %s flags %#x%s%s at %s on %s: %s", node->name,
                      node->flags, node->down ? " down" : "", node->removed ? " removed" : "",
                      node->address ? node->address : "-",
                      node->instance ? node->instance->id : "-", node->reason ? node->reason : "");
}

static void await(struct storm *storm, char *(*find)(const struct storm *), const char *invariant)
{
    for (int64_t waited_ms = 0; !storm->timeline->violation; waited_ms += 20 * SECOND_MS) {
        release_admins_nodes(storm->world->slurm);
        g_autofree char *unsettled = find(storm);
        if (!unsettled)
            return;
        if (waited_ms >= SETTLING_LIMIT_MS) {
            trace_nodes(storm);
            timeline_violate(storm->timeline, invariant, "%s", unsettled);
        }
        world_run(storm->world, 20 * SECOND_MS);
    }
}

static void settle(struct storm *storm)
{
    stop_faults(storm);
    await(storm, find_waiting_job, "job never runs");
    EACH (struct model_job, job, storm->world->slurm->jobs)
        model_job_cancel(storm->world->slurm, job);
    await(storm, find_leftover, "instance left over");
    /* A budget keeps nodes drained even at rest. */
    if (storm->cluster.budget) {
        world_run(storm->world, 20 * SECOND_MS);
        storm->cluster.budget = 0;
        g_autofree char *yaml = random_cluster_yaml(&storm->cluster);
        world_reload(storm->world, yaml);
    }
    await(storm, find_stuck_node, "node stuck");
    await(storm, find_leftover, "instance left over");
}

static void add_up(const struct world *world, struct storm_tally *tally)
{
    EACH (const struct model_job, job, world->slurm->jobs) {
        tally->jobs_completed += job->end == END_COMPLETED;
        tally->requeues += job->restarts;
    }
    tally->launch_calls += world->cloud->launches->len;
    tally->instances += world->cloud->instances->len;
    tally->restarts += world->life - 1;
}

static struct random_cluster draw_cluster(guint32 seed)
{
    struct timeline *timeline = timeline_new(~seed, NULL);
    struct random_cluster cluster = random_cluster_draw(timeline);
    timeline_free(timeline);
    return cluster;
}

char *storm_run(guint32 seed, GString *trace, struct storm_tally *tally)
{
    struct storm storm = {.cluster = draw_cluster(seed)};
    g_autofree char *yaml = random_cluster_yaml(&storm.cluster);
    storm.world = world_new(yaml, seed, trace);
    storm.timeline = storm.world->timeline;
    set_the_scene(&storm);
    world_start(storm.world);
    for (int left = pick(&storm, 10, 45); left > 0 && !storm.timeline->violation; left--) {
        let_something_happen(&storm);
        world_run(storm.world, pick(&storm, 0, chance(&storm, 50) ? 3 * SECOND_MS : MINUTE_MS));
    }
    if (!storm.timeline->violation)
        settle(&storm);
    add_up(storm.world, tally);
    char *violation = g_strdup(storm.timeline->violation);
    world_free(storm.world);
    return violation;
}

#include "sim/faults/job_groups.h"

#include "base/each.h"
#include "sim/world/model_groups.h"

static bool can_have_groups(const struct random_nodeset *nodeset, const struct random_pool *pool)
{
    return nodeset->single_pool && pool->cloud != PIECEMEAL && pool->subnets == 1;
}

void job_groups_draw(struct timeline *timeline, struct random_cluster *cluster)
{
    cluster->has_groups = timeline_chance(timeline, 35);
    for (int i = 0; cluster->has_groups && i < cluster->nodeset_count; i++) {
        struct random_nodeset *nodeset = &cluster->nodesets[i];
        for (struct random_pool *pool = nodeset->pools; pool < nodeset->pools + nodeset->pool_count;
             pool++)
            pool->placement_per_job =
                can_have_groups(nodeset, pool) && timeline_chance(timeline, 80);
    }
}

static void plant_group(struct run *run)
{
    static const struct cloud_tags tags[] = {{"lab"}, {"lab", "another"}, {"other", WORLD_OWNER}};
    g_autofree char *name =
        g_strdup_printf("freshet-00000000-0000-4000-8000-%012d", pick(run, 0, 999999999));
    model_group_add(run->world->cloud, "east", name, &tags[pick(run, 0, G_N_ELEMENTS(tags) - 1)]);
}

static void switch_option(struct run *run)
{
    struct random_nodeset *nodeset =
        &run->cluster.nodesets[pick(run, 0, run->cluster.nodeset_count - 1)];
    struct random_pool *pool = &nodeset->pools[pick(run, 0, nodeset->pool_count - 1)];
    pool->placement_per_job = !pool->placement_per_job && can_have_groups(nodeset, pool);
    g_autofree char *yaml = random_cluster_yaml(&run->cluster);
    world_reload_daemon(run->world, yaml);
}

void job_groups_disturb(struct run *run)
{
    if (!run->cluster.has_groups || !chance(run, 10))
        return;
    if (chance(run, 30))
        plant_group(run);
    else if (chance(run, 50))
        run->world->cloud->group_limit = pick(run, 0, 3);
    else
        switch_option(run);
}

static bool is_ours(const struct world *world, const struct model_group *group)
{
    return g_strcmp0(group->tags.cluster, world->config->cluster) == 0 &&
           g_strcmp0(group->tags.owner, WORLD_OWNER) == 0;
}

static bool makes_groups(const struct world *world, const char *cloud)
{
    EACH (const struct nodeset_config, nodeset, world->config->nodesets)
        EACH (const struct pool_config, pool, nodeset->pools)
            if (pool->placement_per_job && g_str_equal(pool->cloud->name, cloud))
                return true;
    return false;
}

/* With the option gone and the database too, nothing says that there is anything to look for. */
char *job_groups_find_leftover(const struct run *run)
{
    const struct world *world = run->world;
    EACH (const struct model_group, group, world->cloud->groups)
        if (is_ours(world, group) && !model_group_in_use(world->cloud, group) &&
            (!world->lives_forgotten || makes_groups(world, group->cloud)))
            return g_strdup(group->name);
    return NULL;
}

static void check_deletion(struct world *world, const char *name)
{
    const struct model_group *group = model_group_find(world->cloud, name);
    if (group && !is_ours(world, group))
        timeline_violate(world->timeline, "foreign group", "%s is deleted", name);
    EACH (const struct row, row, world->store->rows[ROW_LAUNCH])
        if (row->as.launch.state == LAUNCH_OPEN &&
            g_strcmp0(row->as.launch.placement_group, name) == 0)
            timeline_violate(world->timeline, "group in use", "%s is deleted under launch %s", name,
                             row->as.launch.token);
}

void job_groups_check_call(struct world *world, const struct cloud_request *request)
{
    if (request->op != CLOUD_LIST_GROUPS && request->op != CLOUD_DELETE_GROUPS &&
        !request->placement_group)
        return;
    bool ever_asked_for = false;
    EACH (const struct config, config, world->configs)
        EACH (const struct nodeset_config, nodeset, config->nodesets)
            EACH (const struct pool_config, pool, nodeset->pools)
                ever_asked_for |=
                    pool->placement_per_job && g_str_equal(pool->cloud->name, request->cloud->name);
    if (!ever_asked_for)
        timeline_violate(world->timeline, "foreign group", "%s never had the option",
                         request->cloud->name);
    for (guint i = 0; request->op == CLOUD_DELETE_GROUPS && i < request->ids->len; i++)
        check_deletion(world, request->ids->pdata[i]);
}

/* Whether nothing that it gets can have been launched for another job, or under other settings. */
static bool starts_afresh(const struct world *world, const struct model_job *job)
{
    if (job->restarts > 0 || world->lives_forgotten || world->configs->len > 1)
        return false;
    EACH (const struct model_job, other, world->slurm->jobs) {
        if (other == job || !other->allocated_ms)
            continue;
        if (other->restarts > 0 || other->nodes->len == 0)
            return false;
        EACH (struct model_node, node, other->nodes)
            if (g_ptr_array_find(job->nodes, node, NULL))
                return false;
    }
    return true;
}

/* One may be in no group, since Slurm can hide a job whose nodes are booting. */
static bool is_new_and_grouped(const struct model_job *job, const struct model_instance *instance)
{
    return instance && instance->group && instance->launched_ms >= job->allocated_ms &&
           model_instance_works(instance);
}

void job_groups_check_registration(struct world *world, const struct model_node *node,
                                   const struct model_instance *instance)
{
    EACH (const struct model_job, job, world->slurm->jobs) {
        if (!model_job_uses(job, node) || !is_new_and_grouped(job, instance) ||
            !starts_afresh(world, job))
            continue;
        EACH (const struct model_node, other, job->nodes)
            if (other != node && is_new_and_grouped(job, other->instance) &&
                g_strcmp0(other->nodeset, node->nodeset) == 0 &&
                g_strcmp0(other->instance->tags.pool, instance->tags.pool) == 0 &&
                !g_str_equal(other->instance->group, instance->group))
                timeline_violate(world->timeline, "job in two groups", "%s and %s of job %u",
                                 node->name, other->name, job->id);
    }
}

#include "sim/faults/random_cluster.h"

static void draw_pools(struct timeline *timeline, struct random_nodeset *nodeset, int number)
{
    nodeset->pool_count = timeline_pick(timeline, 1, MAX_POOLS);
    for (int i = 0; i < nodeset->pool_count; i++) {
        struct random_pool *pool = &nodeset->pools[i];
        pool->cloud =
            timeline_chance(timeline, 35) ? timeline_pick(timeline, WEST, PIECEMEAL) : EAST;
        pool->names_nodes = pool->cloud >= GOOGLE && timeline_chance(timeline, 65);
        pool->type = timeline_chance(timeline, 25) ? timeline_pick(timeline, 0, 2) : number;
        pool->type = nodeset->barren ? BARREN_TYPE : pool->type;
        pool->run_instances = pool->cloud < GOOGLE && timeline_chance(timeline, 25);
        bool takes_lists = pool->cloud < GOOGLE && !pool->run_instances;
        pool->types = 1 + (takes_lists && !nodeset->barren && timeline_chance(timeline, 20));
        pool->subnet = i;
        pool->subnets = 1 + (takes_lists && timeline_chance(timeline, 30));
        pool->after_s =
            i > 0 && timeline_chance(timeline, 25) ? timeline_pick(timeline, 20, 200) : 0;
    }
}

struct random_cluster random_cluster_draw(struct timeline *timeline)
{
    static const char *const names[MAX_NODESETS] = {"a", "b", "c"};
    struct random_cluster cluster = {0};
    cluster.breaker = timeline_chance(timeline, 90);
    cluster.publishes = timeline_chance(timeline, 30);
    cluster.cooldown_s = timeline_pick(timeline, 30, 300);
    cluster.max_batch = timeline_chance(timeline, 25) ? timeline_pick(timeline, 2, 4) : 500;
    cluster.boot_timeout_s = timeline_chance(timeline, 50) ? 180 : 0;
    cluster.nodeset_count = timeline_pick(timeline, 1, MAX_NODESETS);
    for (int i = 0; i < cluster.nodeset_count; i++) {
        struct random_nodeset *nodeset = &cluster.nodesets[i];
        nodeset->name = names[i];
        nodeset->nodes = timeline_pick(timeline, 2, 8);
        nodeset->barren =
            i == 0 && cluster.nodeset_count > 1 && cluster.breaker && timeline_chance(timeline, 20);
        nodeset->static_nodes = !nodeset->barren && timeline_chance(timeline, 15);
        if (!nodeset->barren && timeline_chance(timeline, 20))
            nodeset->warm =
                (struct random_warm){timeline_pick(timeline, 1, 2), timeline_pick(timeline, 2, 20)};
        nodeset->strategy = timeline_pick(timeline, STRATEGY_ALL_OR_NOTHING, STRATEGY_BEST_EFFORT);
        nodeset->single_pool = timeline_chance(timeline, 60);
        draw_pools(timeline, nodeset, i);
    }
    cluster.budget = timeline_chance(timeline, 35) ? timeline_pick(timeline, 4, 24) : 0;
    for (int i = 0; i < cluster.nodeset_count; i++) {
        for (int pool = 0; pool < cluster.nodesets[i].pool_count; pool++)
            cluster.nodesets[i].pools[pool].price = timeline_pick(timeline, 1, MAX_PRICE);
    }
    /* The last pool is never spot, so that every job can run. */
    for (int i = 0; i < cluster.nodeset_count; i++) {
        cluster.nodesets[i].spot_for_requeueable = timeline_chance(timeline, 50);
        for (int pool = 0; pool < cluster.nodesets[i].pool_count - 1; pool++)
            cluster.nodesets[i].pools[pool].spot = timeline_chance(timeline, 50);
    }
    cluster.keep_failed_s = timeline_chance(timeline, 50) ? timeline_pick(timeline, 30, 1800) : 0;
    return cluster;
}

static void append_series(GString *yaml, const char *key, char prefix, int first, int count)
{
    g_string_append_printf(yaml, ", %s: [", key);
    for (int i = 0; i < count; i++)
        g_string_append_printf(yaml, "%s%c%d", i ? ", " : "", prefix, first + i);
    g_string_append_c(yaml, ']');
}

static void append_pool(GString *yaml, const struct random_pool *pool, int number, int image)
{
    static const char *const clouds[] = {"east", "west", "google, zone: z", "piecemeal"};
    g_string_append_printf(yaml, "      - {name: p%d, cloud: %s, template: t", number,
                           clouds[pool->cloud]);
    append_series(yaml, "type", 't', pool->type, pool->types);
    append_series(yaml, "subnet", 's', pool->subnet, pool->subnets);
    g_string_append_printf(yaml, ", price: %d, tags: {image: %d}", pool->price, image);
    if (pool->names_nodes)
        g_string_append(yaml, ", naming: node");
    if (pool->placement_per_job)
        g_string_append(yaml, ", placement_per_job: true");
    if (pool->spot)
        g_string_append(yaml, ", market: spot");
    if (pool->after_s)
        g_string_append_printf(yaml, ", after: %ds", pool->after_s);
    g_string_append(yaml, pool->run_instances ? ", api: run-instances}\n" : "}\n");
}

static void append_warm(GString *yaml, const struct random_warm *warm)
{
    int from = (int)(START_WALL_MS / MINUTE_MS % MINUTES_A_DAY), to = from + warm->minutes;
    if (warm->count && warm->minutes)
        g_string_append_printf(yaml, "    warm: [{from: '%d:%02d', to: '%d:%02d', count: %d}]\n",
                               from / 60, from % 60, to / 60, to % 60, warm->count);
    else if (warm->count)
        g_string_append_printf(yaml, "    warm: [{count: %d}]\n", warm->count);
}

static void append_nodeset(GString *yaml, const struct random_nodeset *nodeset, int image)
{
    static const char *const strategies[] = {"all-or-nothing", "greedy-all-or-nothing",
                                             "best-effort"};
    g_string_append_printf(yaml,
                           "  %s:\n    nodes: %s[1-%d]\n    cpus: %d\n    memory: 1G\n"
                           "    strategy: %s\n    single_pool: %s\n    static: %d\n"
                           "    spot_for: %s\n    pools:\n",
                           nodeset->name, nodeset->name, nodeset->nodes, NODE_CPUS,
                           strategies[nodeset->strategy], nodeset->single_pool ? "true" : "false",
                           nodeset->static_nodes,
                           nodeset->spot_for_requeueable ? "requeueable" : "all");
    for (int i = 0; i < nodeset->pool_count; i++)
        append_pool(yaml, &nodeset->pools[i], i, image);
    append_warm(yaml, &nodeset->warm);
    if (nodeset->pool_count % 2)
        g_string_append(yaml, "    notice_signal: USR1\n");
}

char *random_cluster_yaml(const struct random_cluster *cluster)
{
    GString *yaml = g_string_new("cluster: lab\ntimezone: UTC\nstate_dir: /var/lib/freshet\n"
                                 "slurm: {conf: /etc/slurm/slurm.conf}\n"
                                 "boot:\n  listen: 127.0.0.1:6830\n");
    if (cluster->boot_timeout_s)
        g_string_append_printf(yaml, "  timeout: %ds\n", cluster->boot_timeout_s);
    if (cluster->keep_failed_s)
        g_string_append_printf(yaml, "  keep_failed: %ds\n", cluster->keep_failed_s);
    if (cluster->budget)
        g_string_append_printf(yaml, "budget: {per_hour: %d}\n", cluster->budget);
    g_string_append_printf(yaml,
                           "breaker: {enabled: %s, cooldown: %ds, max_cooldown: %ds}\nclouds:\n"
                           "  east: {provider: ec2, region: us-east-1, max_batch: %d%s}\n"
                           "  google: {provider: gce, project: p}\n"
                           "  piecemeal: {provider: script, program: p}\n"
                           "  west: {provider: ec2, region: us-west-2}\nnodesets:\n",
                           cluster->breaker ? "true" : "false", cluster->cooldown_s,
                           4 * cluster->cooldown_s, cluster->max_batch,
                           cluster->publishes ? ", dynamodb_table: nodes" : "");
    for (int i = 0; i < cluster->nodeset_count; i++)
        append_nodeset(yaml, &cluster->nodesets[i], cluster->image);
    return g_string_free(yaml, FALSE);
}

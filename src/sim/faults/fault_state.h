/* What a run's faults and the settling after them share. */
#pragma once

#include "sim/faults/random_cluster.h"
#include "sim/world/world.h"

#define TYPES 4
#define SUBNETS 4

struct run {
    struct world *world;
    struct timeline *timeline;
    struct random_cluster cluster;
};

static inline int pick(struct run *run, int64_t low, int64_t high)
{
    return timeline_pick(run->timeline, low, high);
}

static inline bool chance(struct run *run, int percent)
{
    return timeline_chance(run->timeline, percent);
}

static inline void set_capacity(struct run *run, int type, int subnet, int capacity)
{
    char type_name[16], subnet_name[16];
    g_snprintf(type_name, sizeof type_name, "t%d", type);
    g_snprintf(subnet_name, sizeof subnet_name, "s%d", subnet);
    model_cloud_stock(run->world->cloud, type_name, subnet_name)->capacity = capacity;
}

static inline struct model_type *type_numbered(struct run *run, int number)
{
    char name[16];
    g_snprintf(name, sizeof name, "t%d", number);
    return model_cloud_type(run->world->cloud, name);
}

/* Changes every pool's settings, and runs `freshet roll`. */
void run_roll(struct run *run);
/* For a cluster at rest: checks that the nodeset can be kept warm, and then rolled. */
void run_try_upkeep(struct run *run, struct random_nodeset *nodeset);

/* Stops the faults, and checks that the cluster recovers and comes to rest. */
void run_settle(struct run *run);

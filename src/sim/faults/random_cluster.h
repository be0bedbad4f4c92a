/* A small cluster drawn by chance, and its freshet.yaml. */
#pragma once

#include "config/config.h"
#include "sim/world/timeline.h"

#define MAX_NODESETS 3
#define MAX_POOLS 3
#define MAX_PRICE 3
#define NODE_CPUS 4

struct random_pool {
    enum { EAST, WEST, GOOGLE, PIECEMEAL } cloud;
    int type;
    int types;
    int subnet;
    int subnets;
    int after_s;
    int price;
    bool run_instances;
    bool names_nodes;
    bool spot;
    bool placement_per_job;
};

struct random_warm {
    int count;   /* 0 for none */
    int minutes; /* from the start of a run; 0 for ever */
};

struct random_nodeset {
    const char *name;
    int nodes;
    int static_nodes;
    struct random_warm warm;
    enum strategy strategy;
    bool single_pool;
    bool spot_for_requeueable;
    bool barren; /* its pools never have capacity, even when the faults have stopped */
    int pool_count;
    struct random_pool pools[MAX_POOLS];
};

struct random_cluster {
    bool breaker;
    bool publishes;  /* in the east */
    bool has_groups; /* some pools may have placement_per_job */
    int cooldown_s;
    int max_batch;
    int boot_timeout_s; /* 0 if unset */
    int keep_failed_s;  /* likewise */
    int budget;         /* an hour; 0 for none */
    int image;          /* how often the pools' settings have been changed */
    int nodeset_count;
    struct random_nodeset nodesets[MAX_NODESETS];
};

#define BARREN_TYPE 9

struct random_cluster random_cluster_draw(struct timeline *timeline);
/* The caller frees it. */
char *random_cluster_yaml(const struct random_cluster *cluster);

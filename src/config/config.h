/* freshet.yaml as plain structs. An optional text that is unset is NULL; arrays are never NULL.
 * Paths are absolute. Nothing changes after loading. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define PRICE_UNSET INT64_C(-1)
#define QUEUE_DEFAULT_DEPTH 1024
#define DEFAULT_PARTITION "cloud"

enum naming { NAMING_OPAQUE, NAMING_NODE };
enum strategy { STRATEGY_ALL_OR_NOTHING, STRATEGY_GREEDY, STRATEGY_BEST_EFFORT };
enum queue_place { RUN_ON_LOCAL, RUN_ON_SLURM };
enum queue_order { ORDER_SUBMIT, ORDER_FAIR };
enum queue_policy { POLICY_FCFS, POLICY_EASY, POLICY_CONSERVATIVE, POLICY_FIRST_FIT };
enum market { MARKET_ON_DEMAND, MARKET_SPOT, MARKET_CAPACITY_BLOCK };

extern const char *const queue_policy_names[]; /* ends with NULL, as does the next */
extern const char *const market_names[];

/* How much of the saved types a reader of the configuration needs. Each includes those before it.
 */
enum config_need {
    NEED_NO_TYPES,   /* their file is not read, so a nodeset's shape may be 0 */
    NEED_SOME_TYPES, /* it is, but may lack any */
    NEED_SHAPES,
    NEED_PRICES, /* under a budget */
};

struct tag {
    char *key;
    char *value;
};

struct cloud_config {
    char *name;
    int line;
    const struct provider_descriptor *provider;
    char *region;
    char *credentials;
    char *profile;
    char *endpoint;
    char *metadata_endpoint;
    int max_batch; /* most instances in one launch call; never 0 */
    bool reads_quotas;
    bool publishes; /* its images look their node names up where we have to write them */
    void *own;      /* what only its provider has; see that one's descriptor.h */
};

struct pool_config {
    char *name; /* unique in its nodeset */
    int line;
    const struct cloud_config *cloud;
    const struct nodeset_config *nodeset;
    char *template;
    char *image;
    GPtrArray *types;   /* char *; empty if left to the template */
    GPtrArray *subnets; /* char *; empty if left to the template */
    char *zone;
    int ocpus; /* 0 if unset, as is the next */
    int64_t shape_memory_mib;
    enum naming naming;
    enum market market;
    char *reservation;
    char *placement;
    bool placement_per_job;
    int64_t price_micros;     /* as configured, per instance-hour; or PRICE_UNSET */
    int64_t max_price_micros; /* or PRICE_UNSET */
    GPtrArray *tags;          /* struct tag * */
    char *user_data;          /* a path */
    json_t *extra;            /* an object, or NULL */
    int64_t after_ms;
    int capacity; /* the local provider's; -1 for no limit */
    void *own;    /* as a cloud's */
    bool price_given;
    GPtrArray *saved_types; /* const struct instance_type *: those of its types that are saved */
    bool all_types_saved;
    bool is_sound; /* no key of it was wrong; always so, outside config_inspect() */
};

/* One of Slurm's own keys. */
struct slurm_option {
    char *key;
    char *value;
    int line;
};

struct partition_config {
    char *name;
    GPtrArray *options; /* struct slurm_option * */
};

/* Where the configuration gives each part of a shape; 0 where that is left to the types. */
struct shape_lines {
    int cpus, threads_per_core, memory, gpus, gpu_type, sockets;
};

#define MINUTES_A_DAY (24 * 60)

struct warm_hours {
    int line;
    unsigned days;   /* on which they begin; Monday is the lowest bit */
    int from_minute; /* after midnight */
    int to_minute;   /* of the next day, if it is the smaller */
    int count;
};

enum spot_for { SPOT_FOR_ALL, SPOT_FOR_REQUEUEABLE };

struct nodeset_config {
    char *name;
    int line;
    char *hostlist;
    GPtrArray *nodes;        /* char *; no name is in two nodesets */
    GPtrArray *static_nodes; /* char *; among `nodes` */
    GArray *warm;            /* struct warm_hours */
    int cpus;
    int threads_per_core; /* 0 if unset */
    int sockets;          /* 0 if not known; else the cores divide evenly among them */
    int64_t memory_mib;
    int64_t scratch_mib;
    int gpus;
    char *gpu_type;
    struct shape_lines lines;
    GPtrArray *features;   /* char * */
    GPtrArray *partitions; /* char *; DEFAULT_PARTITION unless given */
    bool partition_given;
    GPtrArray *node_options; /* struct slurm_option * */
    int weight;              /* 0 if unset */
    int64_t boot_timeout_ms; /* its own, else boot.timeout, else 0 for Slurm's ResumeTimeout */
    int64_t idle_ms;
    bool idle_given;
    enum strategy strategy;
    bool single_pool;
    enum spot_for spot_for;
    const char *notice_signal; /* static, and without SIG; or NULL */
    GPtrArray *pools;          /* struct pool_config *, in order of preference; at least one */
};

#define DEFAULT_SLURM_CONF "/etc/slurm/slurm.conf"

struct slurm_config {
    bool present;
    char *conf;    /* slurm.conf, else $SLURM_CONF, else the usual place */
    char *bin_dir; /* NULL: found on the usual PATH */
    char *other_resume;
    char *other_suspend;
    char *other_resume_fail;
};

struct boot_config {
    char *listen; /* address:port */
    char *url;    /* given, else made from `listen` */
    char *setup;
    int64_t timeout_ms; /* 0 if unset, as is the next */
    int64_t keep_failed_ms;
};

struct web_config {
    char *listen; /* address:port */
    bool boot_logs;
};

/* An item of `notify`. It has one of the two paths. */
struct receiver_config {
    char *command;
    char *url_file;
    GPtrArray *kinds; /* char *; empty for all that need a person */
};

struct reconcile_config {
    int64_t interval_ms;
    int64_t orphan_age_ms;
};

struct breaker_config {
    bool enabled;
    int64_t cooldown_ms;
    int64_t max_cooldown_ms;
};

/* Each is PRICE_UNSET for no cap. With either set, every pool has a price. */
struct budget_config {
    int64_t per_hour_micros;
    int64_t per_month_micros;
};

struct rank_config {
    int line;
    char *topology; /* a saved hwloc XML file; NULL for this machine */
    char *host;
    int64_t scratch_mib; /* -1 if unset */
};

struct inventory_config {
    int line;
    GPtrArray *hosts; /* char *; no host is declared twice */
    int sockets;      /* 0 if unset, as is the memory */
    int cpus;
    int64_t memory_mib;
    int64_t scratch_mib; /* -1 if unset, as are the GPUs */
    int gpus;
    char *gpu_type;
    int64_t gpu_memory_mib; /* 0 if unset */
};

/* A limit or default of 0 is unset. */
struct queue_config {
    bool present;
    enum queue_place run_on;
    int depth;
    enum queue_order order;
    int64_t half_life_ms; /* of what fair order counts of past use; 0 to count none */
    enum queue_policy policy;
    int gpus_per_user;
    int cpus_per_user;
    int64_t max_time_ms;
    int default_cpus_per_gpu;
    int64_t default_mem_per_cpu_mib;
    int64_t default_time_ms;
    int64_t kill_wait_ms; /* between TERM and KILL */
    bool multi_user;
    char *partition; /* on Slurm, as are the next two; NULL for its default one */
    int64_t node_wait_ms;
    int64_t node_wait_every_ms;
    GPtrArray *ranks;     /* struct rank_config *; empty for this machine alone */
    GPtrArray *inventory; /* struct inventory_config * */
    /* char *: programs that keep no job off a GPU */
    GPtrArray *ignore_on_gpus;
};

struct config {
    char *path;       /* NULL where no file was found */
    char *text;       /* what all this was read from */
    char *types_text; /* and that of the types' file, or NULL */
    struct saved_types *saved_types;
    char *cluster;
    char *state_dir;
    char *host;
    char *user;
    GTimeZone *time_zone; /* NULL if it is neither given nor needed */
    struct queue_config queue;
    struct slurm_config slurm;
    struct boot_config boot;
    struct web_config web;
    struct reconcile_config reconcile;
    struct breaker_config breaker;
    struct budget_config budget;
    GPtrArray *receivers;   /* struct receiver_config * */
    GPtrArray *clouds;      /* struct cloud_config * */
    GPtrArray *nodesets;    /* struct nodeset_config *, in the file's order */
    GHashTable *partitions; /* struct partition_config *, by name */
};

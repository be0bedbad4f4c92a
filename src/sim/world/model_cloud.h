/* A cloud with EC2's habits, or with OCI's where the provider is `script`: a launch is always
 * pending at first, and no minimum is enforced. It stands for every cloud of a configuration: each
 * sees only its own instances, and all draw on the same stock. */
#pragma once

#include "contract/cloud_io.h"
#include "contract/slurm_io.h"
#include "sim/world/timeline.h"

/* See model_notice.h. The times stay when maintenance is called off. */
struct model_notice {
    enum notice_kind kind;
    int64_t given_ms;
    int64_t end_ms;
    int64_t former_end_ms; /* of the notice that this one replaced, or 0 */
    bool watched;
    bool told; /* Slurm has it as it is now */
    bool told_due;
    bool spared; /* stopped jobs, since freshetd answered */
    int64_t told_ms;
};

struct model_instance {
    char *id;
    char *cloud;
    char *address; /* free for another once this one has ended */
    char *token;   /* NULL if no launch made it */
    struct cloud_tags tags;
    struct model_stock *stock;
    const struct pool_config *pool; /* NULL if no launch made it */
    guint index;                    /* among all instances */
    GList listed;                   /* its link in the cloud's `listed` */
    enum cloud_state state;
    const char *state_code;
    enum cause end_cause;
    bool impaired;
    struct model_notice notice;
    bool boots;
    enum { SETUP_NONE, SETUP_FAILS, SETUP_HANGS } setup; /* still to come */
    int64_t setup_failed_ms;
    bool terminated;      /* on request */
    int64_t price_micros; /* 0 unless the present database could know of it */
    int64_t launched_ms;
    int64_t visible_ms; /* until then the cloud denies that it exists */
    char *node;         /* the name that it was told, or goes by */
    char *name;         /* from a launch with names */
    bool discarded;
    bool came_up_unseen; /* too late for the decision to discard it */
    bool lost_unlisted;  /* the database was lost or put back, and it has not been found since */
    int64_t first_terminate_ms; /* when the cloud was first asked to end it */
    bool needs_publishing;
    char *published_as;
    char *group; /* its placement group, or NULL */
};

/* One type in one subnet. */
struct model_stock {
    char *type;
    char *subnet;
    int capacity; /* counts the instances in use too */
    int in_use;
};

/* What holds for one type in every subnet. */
struct model_type {
    int capacity; /* of each subnet that has none set */
    int quota;
    enum cause refusal;        /* of every launch, unless CAUSE_NONE */
    int64_t spot_price_micros; /* 0 if the cloud tells none */
    struct cloud_reservation
        reservation; /* whose state follows from its times, if it has a total */
    bool has_refused;
    int in_use;
};

struct model_launch {
    int64_t time_ms;
    const struct pool_config *pool;
    int count;
    int minimum;
};

struct model_cloud {
    struct timeline *timeline;
    int64_t min_lag_ms;
    int64_t max_lag_ms;
    int64_t pending_ms;         /* how long FAULT_LAUNCH_PENDING lasts */
    enum cause publish_refusal; /* of every write, unless CAUSE_NONE */
    bool rejects_credentials;   /* at each launch */
    bool throttles_midway;      /* so a throttled launch may have made instances */
    bool refuses_ids;           /* of a brief listing */
    bool tells_quotas;
    bool is_prompt; /* a launch's answer has the addresses, and a termination is over at once */
    /* How many more instances a pool can have now, beside what its stocks allow; or NULL. */
    int (*room_in)(void *owner, const struct pool_config *pool);
    void *room_owner;
    enum cause catalogue_refusal; /* of every question about prices, quotas and reservations */
    int catalogue_calls;
    bool has_refused_all; /* with an error that holds for every pool */
    GPtrArray *instances; /* struct model_instance *, oldest first, ended ones too */
    GPtrArray *launches;  /* struct model_launch *: every launch call, repeats included */
    GQueue listed;        /* those of the instances that a listing may still show */
    GPtrArray *stocks;
    GHashTable *types;
    GHashTable *by_id;
    GHashTable *tokens;
    GPtrArray *free_addresses;
    GPtrArray *groups; /* struct model_group * */
    int group_limit;   /* 0 for none */
    int group_calls;   /* that list or delete them */
};

#define MODEL_EACH_LISTED(instance, cloud) \
    for (struct model_instance *instance = (cloud)->listed.head ? (cloud)->listed.head->data \
                                                                : NULL; \
         instance; instance = instance->listed.next ? instance->listed.next->data : NULL)

#define MODEL_AMPLE 1000000

struct model_cloud *model_cloud_new(struct timeline *timeline);
void model_cloud_free(struct model_cloud *cloud);
struct cloud_reply *model_cloud_serve(struct model_cloud *cloud,
                                      const struct cloud_request *request);

/* Both are made, without limits, when first named. */
struct model_type *model_cloud_type(struct model_cloud *cloud, const char *type);
struct model_stock *model_cloud_stock(struct model_cloud *cloud, const char *type,
                                      const char *subnet);

/* A running instance that no launch asked for. */
struct model_instance *model_cloud_plant(struct model_cloud *cloud, const char *cloud_name,
                                         const struct cloud_tags *tags);
struct model_instance *model_cloud_find(const struct model_cloud *cloud, const char *id);
/* The one of its `names` that a launch has to wait for before it begins. Either may be NULL. */
const char *model_cloud_namesake(const struct model_cloud *cloud, const char *cloud_name,
                                 GPtrArray *names, const char *token);

enum mishap { MISHAP_PREEMPTED, MISHAP_STOPPED, MISHAP_IMPAIRED, MISHAP_VANISHED };
void model_cloud_strike(struct model_cloud *cloud, struct model_instance *instance,
                        enum mishap mishap);

/* Whether programs on it run and answer. */
bool model_instance_works(const struct model_instance *instance);
/* Whether it would stay for ever if nobody terminated it. */
bool model_instance_exists(const struct model_instance *instance);

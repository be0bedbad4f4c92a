/* The clouds' instances, from the launch that asks for them to their confirmed end. */
#pragma once

#include "engine/core.h"

/* How long an instance may take to show its address. */
#define ADDRESS_WAIT_MS (CLOUD_LAG_MS + 20 * SECOND_MS)
/* How often in a row a cloud must say that it has no such instance. */
#define DENIALS_BELIEVED 2
/* How long after a start a booting node waits for a stray that was made under its name. */
#define NAMESAKE_WAIT_MS (150 * SECOND_MS)
#define MAX_LAUNCH_WINDOW 32

struct cloud {
    OWNED_BY(instances) struct {
        const struct cloud_config *config;
        GHashTable *instances; /* id -> struct instance */
        GHashTable *strays;    /* id -> struct stray */

        struct retry launch;
        int launch_window; /* launch calls allowed at once; throttling shrinks it */
        int launch_calls;
        struct cloud_error transient_error;      /* why launches are being resent, if they are */
        const struct pool *transient_error_pool; /* whose launch met it last */
        int64_t transient_error_since_ms;

        struct retry describe;
        struct retry terminate;
        struct retry list;
        struct retry publish;
        bool publishing;
        bool describing;
        bool terminating;
        bool listing;
        int64_t list_sent_ms;
        int64_t listed_ms;
        int64_t whole_list_sent_ms;
        int listings;       /* whole ones so far */
        int briefs_left;    /* how many brief ones may come before the next whole one */
        struct retry brief; /* listings are whole for a while after one came without its ids */
        char *list_error;   /* why the last one was not whole */
        int missing;        /* running instances that it lacked */
    };
    OWNED_BY(groups) struct {
        bool may_have_groups;   /* placement groups of ours; this is stored */
        int64_t groups_seen_ms; /* when this engine last had reason to think so, or 0 */
        int64_t swept_ms;       /* 0 before this engine's first sweep */
        bool sweeping;
        bool sweep_fails;
        GPtrArray *listed_groups; /* the name and then the id of each, until the next step */
        struct cloud_error group_list_error;
    };
    OWNED_BY(facts) struct {
        int fact_calls; /* in flight */
    };
};

/* What the cloud may have done with a launch's token. For one token, it only moves down this list.
 */
enum launch_outcome {
    LAUNCH_MADE_NOTHING,
    LAUNCH_OUTCOME_UNKNOWN,
    LAUNCH_ACCEPTED, /* it has answered "pending" */
};

enum launch_sending {
    LAUNCH_TO_SEND,
    LAUNCH_IN_FLIGHT,
    LAUNCH_SENT_NO_MORE, /* it has failed too often, and waits only for listings */
};

struct launch {
    OWNED_BY(launch) struct {
        struct launch_row row;
        struct pool *pool; /* NULL if it has left the configuration */
        uint64_t serial;   /* 0 if an earlier engine sent it */
        enum launch_outcome outcome;
        int64_t acted_ms; /* the latest at which the cloud may have begun to act on it, or 0 */
        enum launch_sending sending;
        char *handle;
        char *namesake; /* the name that it waits for */
        struct retry retry;
        int errors;
        struct cloud_error last_error; /* why it is sent no more */
        int64_t abandoned_ms;
    };
};

struct instance {
    OWNED_BY(instance) struct {
        struct instance_row row;
        bool dirty; /* the row has changed since it was stored */
        bool in_transit;
        uint64_t number; /* in the order of their adding */
        struct cloud *cloud;
        struct pool *pool; /* NULL if it has left the configuration */
        struct node *node;
        int64_t idle_ms;      /* a spare: since when no job has booked it */
        int64_t discarded_ms; /* 0 if an earlier engine did that */
    };
    OWNED_BY(instances) struct {
        bool addressed; /* Slurm has its address */
        bool described; /* and its id and type */
        bool named;     /* it has been told its name */
        bool contested; /* it or a stray has come up as its node, so both are left as they are */
        bool published;
        bool publishing;
        int64_t kept_waiting_ms; /* until when it was we who held up its boot */
        int64_t seen_booting_ms; /* no job ran on it before then; 0 if this engine did not see */
        int nodeless_reads;

        bool suspect; /* missing from a listing, and to be asked about by id */
        bool asked_about;
        bool seen_tagged;
        bool among_ids;      /* of the brief listing that is being compared */
        bool tags_unchecked; /* since a brief listing, which would not have shown their removal */
        bool account_proven; /* the last listing, which lacked it, was of its account */
        int listed;          /* the number of the last listing that had it, or that need not have */
        int last_sighting;   /* of the last that really had it, or 0 */
        int sighted_since;   /* all from this one to that had it */
        int denials;         /* times in a row that the cloud said it has no such id */
        int64_t impaired_ms;

        struct cloud_error end; /* of a restored one, until it is clear whether its node cares */
        bool restored;          /* known from stored rows, which may be outdated; see restored.c */
        bool seen_alive;        /* by this engine */
        bool may_serve_a_node;  /* a restored spare, which is neither given away nor discarded */

        int64_t terminate_ms;
        const char *why_terminated; /* until that has been told */
        bool was_orphan;
        bool held_back; /* this engine launched it, and has not let it go on to start slurmd */
    };
    OWNED_BY(boots) struct {
        struct boot_report *report; /* that its boot has failed, until Slurm has been read */
        uint64_t reported_read;     /* reads up to this one began before that */
        int64_t console_due_ms;     /* its termination waits for its console until then */
        bool may_register;          /* it has failed, but nothing keeps its slurmd from starting */
        bool told_kept;
    };
};

/* It has our cluster's tag, but is not in our books. */
struct stray {
    OWNED_BY(stray) struct {
        struct cloud_instance *record;
        int64_t first_seen_ms;
        uint64_t first_read; /* reads after this one began after it was first seen */
        int sightings;
        int listed;
        bool doubtful;
        bool foreign; /* our cluster's name with another owner */
    };
};

/* cloud.c */
void instances_create(struct engine *engine);
void instances_destroy(struct engine *engine);
struct cloud *engine_cloud(const struct engine *engine, const char *name);
bool tags_are_ours(const struct engine *engine, const struct cloud_tags *tags);

/* cloud_identity.c */
/* The names of the clouds that `saved` (struct row *) has under another identity, or that are gone.
 */
GHashTable *cloud_identities_lost(const struct config *config, const char *owner,
                                  const GPtrArray *saved);
void cloud_identities_save(struct engine *engine);

/* launch.c */
struct plan_ask;
void launch_free(struct launch *launch);
void launch_restore(struct engine *engine, const struct launch_row *row, bool cloud_lost);
void launches_save(struct engine *engine);
struct launch *launch_find(const struct engine *engine, const char *token);
bool cloud_takes_launch(struct engine *engine, const struct cloud *cloud);
/* `names` (char *) is NULL unless the pool names its instances after their nodes. */
void launch_begin(struct engine *engine, const struct plan_ask *ask, const GPtrArray *names);
/* The same in a pool with `placement_per_job`, for those nodes (char *). If `grouped`, it goes into
 * `group`, or into a new one if that is NULL. Returns the launch, or NULL for an observer. */
struct launch *launch_begin_placed(struct engine *engine, const struct plan_ask *ask,
                                   const GPtrArray *nodes, bool grouped, const char *group);
/* The hostlist of the only nodes that it can serve, or NULL for any. */
const char *launch_made_for(const struct launch *launch);
void launches_advance(struct engine *engine);
/* Finishes each launch that has had no answer, but whose instances are all in this listing. */
void launches_recover(struct engine *engine, struct cloud *cloud,
                      const struct cloud_reply *listing);
/* Instances asked for and not answered, in one zone slot or with -1 in all. */
int launches_open(const struct engine *engine, const struct pool *pool, int zone_slot);
/* An abandoned launch may have until a listing has had every chance to show what it made. */
bool launch_may_have_made_instances(const struct engine *engine, const struct launch *launch);

/* instance.c */
struct instance *instance_add(struct engine *engine, struct cloud *cloud,
                              const struct instance_row *row);
/* Each makes a new spare from the cloud's record of it. */
struct instance *instance_from_record(struct engine *engine, struct cloud *cloud,
                                      const struct cloud_instance *record,
                                      const struct cloud_tags *tags);
struct instance *instance_from_launch(struct engine *engine, const struct launch *launch,
                                      const struct cloud_instance *record);
void books_create(struct engine *engine);
void books_destroy(struct engine *engine);
/* Puts the restored instances oldest first. */
void books_sort(struct engine *engine);
bool instance_live(const struct instance *instance);
/* A spare that was made under a node's name can serve only that node. */
void instance_set_name(struct instance *instance, const char *node);
/* So can one that was made for a node in a pool with `placement_per_job`. */
void instance_set_made_for(struct instance *instance, const char *node);
/* The name of that only node, or NULL. */
const char *spare_made_for(const struct instance *spare);
void instance_set_group(struct instance *instance, const char *group);
void instance_set_address(struct engine *engine, struct instance *instance, const char *address);
void instance_set_former_address(struct instance *instance, const char *address);
/* Its type has been found out. */
void instance_set_type(struct engine *engine, struct instance *instance, const char *type);
/* Charges it from now on what it costs now, if that is not what it did. */
void instance_reprice(struct engine *engine, struct instance *instance);
void instance_set_reclaim_counted(struct instance *instance);
void instance_set_ready(struct instance *instance, int64_t ready_ms);
void instance_set_rolled(struct instance *instance, bool rolled);
void instance_set_idle_since(struct instance *spare, int64_t idle_ms);
void instance_assign(struct instance *instance, struct node *node, bool for_job);
/* The node turns out to have the instance already. */
void instance_pair(struct engine *engine, struct instance *instance, struct node *node);
/* Has it terminated. `why` is static text. */
void instance_discard(struct engine *engine, struct instance *instance, const char *why);
/* Puts the termination of a discarded one off, and lets it go ahead. */
void instance_keep(struct engine *engine, struct instance *instance, int64_t until_ms);
void instance_release(struct engine *engine, struct instance *instance, const char *why);
/* It is gone, or ours no more. */
void instance_forget(struct engine *engine, struct instance *instance);
/* Notes that the cloud has no such id, and returns whether that can be believed now. */
bool instance_denied(struct engine *engine, struct instance *instance);
void instances_mark_unsaved(struct engine *engine);
void instances_save(struct engine *engine);

/* boot.c */
bool instance_goes_by_name(const struct instance *instance);
/* Whether it could register as its node with no further word from us. */
bool instance_may_start_slurmd(const struct engine *engine, const struct instance *instance);
/* A new view of the node, which has an instance, has been taken in. */
void instance_follow_node(struct engine *engine, struct node *node);
/* Slurm has taken the addresses in this change. */
void instances_note_addressed(struct engine *engine, const struct slurm_change *change);

/* outdated.c */
/* Begins the settings of an instance that we did not see launched: they are its pool's when we
 * first saw it, so only later changes can be told. */
#define SETTINGS_ASSUMED "?"
bool instance_seen_launched(const struct instance *instance);
/* What the pool's instances get from the configuration. The caller frees it. */
char *launch_settings(const struct engine *engine, const struct pool_config *pool);

/* publish.c */
bool instance_unpublished(const struct instance *instance);
void publish_due(struct engine *engine, struct cloud *cloud);

/* slurm_facts.c */
/* The next change that gives nodes their InstanceId, or NULL. The caller frees it. */
struct slurm_change *instances_describe(const struct engine *engine);
void instances_note_described(struct engine *engine, const struct slurm_change *change);

/* whoami.c */
/* To be called when a live instance's address comes or goes. */
void whoami_drop_addresses(struct engine *engine);
/* The one live instance that has the address, or NULL. */
struct instance *instance_at(struct engine *engine, const char *address);
struct instance *instance_by_id(const struct engine *engine, const char *id);

/* listing.c */
void cloud_read_if_due(struct engine *engine, struct cloud *cloud);
/* Whether it has failed the cloud's health checks for long enough to act on. */
bool instance_impaired(const struct engine *engine, const struct instance *instance);
/* Whether Slurm has just said that it does not hear from the node, which may be NULL. */
bool node_is_silent(const struct engine *engine, const struct node *node);

/* brief_listing.c */
/* Chooses the kind of the listing that is about to be asked for. */
bool cloud_lists_briefly_now(const struct engine *engine, struct cloud *cloud);
/* Compares its ids with the books, and has a whole listing follow at once unless they agree. */
void brief_listing_check(struct engine *engine, struct cloud *cloud,
                         const struct cloud_reply *reply);
/* Whether it is to be terminated, once its cloud has been asked whether it still has our tags. */
bool instance_awaits_tag_check(const struct instance *instance);

/* groups.c */
void groups_restore(struct engine *engine, const struct setting_row *row, GHashTable *lost_clouds);
/* The cloud has a placement group of ours, or is about to. */
void groups_note(struct engine *engine, struct cloud *cloud);
void groups_clear(struct cloud *cloud);
void groups_sweep_if_due(struct engine *engine, struct cloud *cloud);

/* terminate.c */
void instances_terminate_due(struct engine *engine, struct cloud *cloud);

/* stray.c */
void stray_free(struct stray *stray);
void stray_seen(struct engine *engine, struct cloud *cloud, const struct cloud_instance *record);
/* Nodes to which instances of their name are on the way, and how many. The caller frees it. */
GHashTable *nodes_expecting_namesakes(const struct engine *engine);
void strays_judge(struct engine *engine);
bool nodeset_has_live_stray(const struct engine *engine, const struct nodeset *nodeset);
bool stray_is_at(const struct engine *engine, const char *address);

/* restored.c */
void instance_restore(struct engine *engine, const struct instance_row *row, bool cloud_lost);
void instances_restore_setting(struct engine *engine, const struct setting_row *row);
/* After the last stored row. */
void instances_restored(struct engine *engine);
/* Whether the machine that is up as the node is one that the stored rows know. */
bool node_machine_predates_rows(const struct engine *engine, const struct node *node);
/* Clears `restored` if the instance is shown to be its node's. */
void restored_try_proof(const struct engine *engine, struct instance *instance);
/* Whether it is still `restored`, and its cloud has ended it or denies it. */
bool restored_has_ended(const struct instance *instance);
/* Whether its node is up, and perhaps on a newer instance that the stored rows know nothing of. */
bool restored_may_be_superseded(const struct engine *engine, const struct instance *instance);
bool restored_may_be_addressed(struct engine *engine, const struct instance *instance);
/* Whether a booting node may have an instance that has yet to be paired with it. */
bool node_may_have_instance(struct engine *engine, const struct node *node);
void restored_judge(struct engine *engine);

/* adopt.c */
void adoption_free(struct adoption *adoption);
void adoption_advance(struct engine *engine);

/* Slurm's jobs: those that wait for nodes, those that lost theirs, and what would fit them. */
#pragma once

#include "capacity/fit.h"
#include "engine/core.h"
#include "engine/provision/provision.h"

/* What the last plan made of a job. */
enum demand_verdict { DEMAND_STANDS, DEMAND_LACKS_INSTANCES, DEMAND_LACKS_MONEY };

/* A job whose nodes are booting. */
struct demand {
    OWNED_BY(jobs) struct {
        uint32_t id;
        int restarts;
        uint64_t order;
        GPtrArray *nodes; /* struct node: those of ours */
        char *hostlist;
        uint64_t seen_read;
        bool requeueable;
        bool has_other_nodes;  /* in no nodeset */
        bool rerunnable;       /* even once it has begun */
        bool movable;          /* a batch job, and no part of a heterogeneous one */
        int64_t time_limit_ms; /* NEVER_MS for none; 0 while it is not known */
        int64_t since_ms;
        int64_t eligible_s;   /* as Slurm's job has it; 0 while it is not known */
        int64_t misplaced_ms; /* since when it has been to be moved, or 0 */
    };
    OWNED_BY(provision) struct {
        GPtrArray *cleared; /* struct nodeset, or NULL: the plan's memory */
        enum demand_verdict verdict;
        struct nodeset *blamed; /* where it lacks them; NULL while it stands */
        struct pool *pinned;    /* the pool that it needs there, or NULL for any */
    };
};

enum eviction_stage {
    EVICTION_NOT_BEGUN,
    EVICTION_FROZEN,
    EVICTION_STEPS_SAVE,
    EVICTION_SIGNALLED
};

/* A job that lost its nodes through us. */
struct displaced {
    OWNED_BY(jobs) struct {
        struct displaced_row row;
        int64_t pending_ms; /* since when it has been seen pending */
        int seen_restarts;
        guint excluded_hash; /* of the ExcNodeList that was last looked at */
        bool settled;        /* held or gone, so that no nodeset stays closed for it */
        bool done;
        int64_t passed_over_ms; /* since when Slurm has not placed it on fewer nodes than it had */
        uint64_t seen_read;
        guint sent_exclusion_hash;         /* of the last ExcNodeList that Slurm took from us */
        const struct gathering *gathering; /* or NULL */
        bool needs_all_nodes;              /* Slurm has held it for want of as many as it had */
        bool awaits_gathering;             /* it needs one, and there are too many */
        enum eviction_stage eviction;      /* a restart begins again */
        int64_t evict_next_ms;
    };
};

/* demand.c */
void jobs_create(struct engine *engine);
void jobs_destroy(struct engine *engine);
struct demand *demand_find(const struct engine *engine, uint32_t id);
/* False for NULL. */
bool demand_fails(const struct demand *demand);
/* An instance from the pool and zone that most of the job's instances there came from, or NULL. */
const struct instance *demand_tie(const struct demand *demand, const struct nodeset *nodeset);
/* The pool of an instance that the job has and would outlast, or NULL. */
struct pool *demand_outlasted_pool(const struct engine *engine, const struct demand *demand);
/* Whether it could be requeued once it has begun, as its user submitted it. */
bool job_is_rerunnable(const struct engine *engine, const struct slurm_job *job);
bool demand_is_off_spot(const struct demand *demand, const struct nodeset *nodeset);
void demands_from_view(struct engine *engine);
/* The node is up, or asleep again. */
void demand_note_boot_over(struct node *node);
/* Whether nothing but nodes stands between the job and its start. */
bool job_waits_for_nodes(const struct engine *engine, const struct slurm_job *job);

/* displaced.c */
#define DISPLACED_CLOSES_FOR_MS (30 * SECOND_MS)
void displaced_free(struct displaced *job);
struct displaced *displaced_find(const struct engine *engine, uint32_t id);
void displaced_restore(struct engine *engine, const struct displaced_row *row);
void displaced_save(struct engine *engine);
void displaced_drop_cache(struct engine *engine);
/* The jobs that the view shows on a set of nodes (struct node) are being requeued. */
void displace_jobs_on(struct engine *engine, const struct slurm_view *view, GHashTable *failing);
/* So is this one, which the plan cannot serve or which would outlast its nodes. */
void displace_unserved_job(struct engine *engine, const struct slurm_job *job,
                           const struct demand *demand);
void displace_job(struct engine *engine, uint32_t id, int restarts, const GPtrArray *nodes,
                  const struct blame *blame);
/* And this one, off an instance that the cloud takes back. */
struct blame;
void displace_evicted_job(struct engine *engine, const struct slurm_job *job,
                          const struct blame *blame);
bool displaced_was_taken_back(const struct displaced *job);
/* Slurm may give a node to a job between our read and our drain, which then requeues it. The next
 * view shows those jobs. */
void displaced_note_drain(struct engine *engine, struct nodeset *nodeset);
void displace_drain_victims(struct engine *engine, const struct slurm_view *before);
void displaced_from_view(struct engine *engine);
/* Whether its nodeset would again have for it only instances that end too soon. */
bool displaced_outlasts_offer(struct engine *engine, const struct slurm_job *job);
/* Whether the job's begin time is Slurm's requeue delay or our own, and not its user's. */
bool displaced_by_our_delay(const struct engine *engine, const struct slurm_job *job);
/* Whether Slurm holds it because what we added to its ExcNodeList may leave it too few nodes. */
bool displaced_is_held_for_our_list(const struct displaced *displaced, const struct slurm_job *job);
/* Whether we release or park it. With the breaker off, most are left to Slurm's own delay. */
bool displaced_is_tended(const struct engine *engine, const struct displaced *job);
bool displaced_row_lacks_money(const struct engine *engine, const struct displaced_row *row);
/* Whether each of its nodesets may have open nodes for it, but the budget not room for them all. */
bool displaced_lacks_money(const struct engine *engine, const struct slurm_job *job);
/* The names of those that stay closed until a job that they let down has been placed elsewhere.
 * The caller frees the set. */
GHashTable *nodesets_closed_for_displaced(struct engine *engine);

/* changes.c */
void job_changes_decide(struct engine *engine, struct batch *batch);
void job_change_begins(struct engine *engine, const struct slurm_change *change);
void job_change_succeeded(struct engine *engine, const struct slurm_change *change);

/* misplaced.c */
#define CODE_SPANS_POOLS "SpansPools"
#define CODE_ON_SPOT "OnSpot"
#define MAX_MOVES 8
#define MOVE_WITHIN_MS (45 * SECOND_MS)
void misplaced_judge(struct engine *engine);
/* Tells of the jobs that begin where they should not. */
void misplaced_from_view(struct engine *engine, bool is_first);
bool demand_is_being_moved(const struct engine *engine, const struct demand *demand);
/* Returns whether the job is requeued by that. */
bool misplaced_changes_decide(struct engine *engine, struct batch *batch,
                              const struct slurm_job *job);
void misplaced_change_begins(struct engine *engine, const struct slurm_change *change,
                             const struct slurm_job *job);

/* gathering.c */

/* How waiting jobs that are alike come by nodes that they may run on. */
struct gathering {
    OWNED_BY(jobs) struct {
        struct slurm_job job; /* the first of them, with its user's ExcNodeList; only meanwhile */
        int job_count;
        struct nodeset *nodeset;    /* where it was let down; NULL for a job of the queue's */
        const struct pool *refused; /* a pool that has just failed to complete it, or NULL */
        int64_t since_ms;
        bool rerunnable;
        int fewer_nodes;      /* that it is taken to need, if Slurm had spread it over more; or 0 */
        bool makes_way;       /* only nodes hold it back, so some may be replaced for it */
        struct place *places; /* by nodeset; with no pool where no live node is kept for it */
        bool has_source;      /* some pool would complete it in `nodeset` */
        char *avoid;          /* a hostlist, or NULL */
        char *awaited;        /* the nodes whose other jobs have to end first, or NULL */
    };
};

void gatherings_create(struct engine *engine);
void gatherings_invalidate(struct engine *engine);
void gatherings_decide(struct engine *engine);
/* Decides them ahead of the plan as well, if a static or warm node is about to get an instance. */
void gatherings_preview(struct engine *engine);
bool job_lacks_only_nodes(const struct engine *engine, const struct slurm_job *job);

/* precedence.c */
struct precedence;
void precedence_begin(struct engine *engine, const struct demand *demand);
void precedence_keep_priority(const struct engine *engine, struct batch *batch,
                              const struct slurm_job *job);
void precedence_free(struct precedence *precedence);
void precedences_decide(struct engine *engine);

/* eviction.c */
void evictions_decide(struct engine *engine, struct batch *batch);
void eviction_begins(struct engine *engine, const struct slurm_change *change);
/* Records the change's jobs as having had it now. Safe to repeat. */
void eviction_note(struct engine *engine, const struct slurm_change *change);
bool job_is_frozen_by_us(const struct engine *engine, const struct slurm_job *job);

/* exclusion.c: the arguments are hostlists, or NULL, and the caller frees the results */
/* `added` with those of `avoid` that are not in `own`. */
char *exclusion_add(const char *added, const char *avoid, const char *own);
/* The user's list, if `shown` without `added` is no longer `own`; else NULL. */
char *exclusion_edited(const char *shown, const char *added, const char *own);

/* het_job.c */
/* The 812 of 812+1, or NULL for any other job. */
void *het_job_leader(const struct slurm_job *job);
/* The joined hostlists of the view's heterogeneous jobs. The caller unrefs it. */
GHashTable *het_jobs_join(const struct slurm_view *view);
/* The hostlist of the job's nodes, with those of its other parts. */
const char *het_job_nodes(GHashTable *joined, const struct slurm_job *job);

/* job_nodes.c */

/* The sets hold struct node. */
typedef struct job_nodes {
    const struct slurm_job *job;
    GHashTable *named;
    GHashTable *excluded;
    GHashTable *reserved;
} job_nodes_t;

/* With NULL for the job, the sets are empty and nothing is ruled out. */
struct job_nodes job_nodes_of(const struct engine *engine, const struct slurm_job *job);
void job_nodes_clear(struct job_nodes *nodes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(job_nodes_t, job_nodes_clear)
/* Whether the job excludes the node, or does not fit its shape. */
bool job_nodes_rule_out(const struct job_nodes *nodes, const struct node *node);

/* census.c */

/* How much would have to change for a job to get a node. Each level includes those before it. */
enum reach { REACH_FREE, REACH_NOW, REACH_PROBE, REACH_UNBLOCKED, REACH_ALL, REACH_LEVELS };

void census_invalidate(struct engine *engine);
/* Which of the nodeset's nodes are open may have changed, or why the others are not. */
void census_note_gate(struct engine *engine, const struct nodeset *nodeset);
/* `avoid` is a hostlist or NULL; `only` is a nodeset or NULL. */
enum fit census_fit(struct engine *engine, const struct job_request *request, const char *avoid,
                    enum reach reach, const struct nodeset *only);
/* Whether the job would fit but for that, whatever else is running or closed. */
enum bar { BAR_NONE, BAR_QUOTAS, BAR_FENCES, BARS };
bool census_barred(struct engine *engine, const struct job_request *request, enum bar bar);
/* Whether either bar keeps it out, so that nothing is to be set aside for it. */
bool census_barred_for_good(struct engine *engine, const struct job_request *request);
/* If all the nodes that the job could use are under one quota, which allows fewer than it needs,
 * the pool there with the smallest type; else NULL. */
const struct pool *census_shared_quota(struct engine *engine, const struct job_request *request);
/* Whether it could start now but for fences. */
bool census_free_nodes_are_fenced(struct engine *engine, const struct job_request *request);
/* How many of the nodeset's nodes the job would take; 0 if it cannot use them. */
int census_need(struct engine *engine, const struct job_request *request,
                const struct nodeset *nodeset);
/* Whether the nodeset alone could run the job, were all its nodes open. */
bool census_fits_within(struct engine *engine, const struct slurm_job *job,
                        const struct nodeset *nodeset);
struct nodeset_option {
    struct nodeset *nodeset;
    int need;
    bool fits_within;
};
/* Those two answers (struct nodeset_option) for each nodeset that the job can use. They are kept,
 * so use this in a loop over jobs. The caller frees the array, and does not change it. */
GArray *census_options(struct engine *engine, const struct slurm_job *job);
#define EACH_OPTION(option, options) \
    for (const struct nodeset_option *option = (void *)(options)->data; \
         option && option < (struct nodeset_option *)(options)->data + (options)->len; option++)

/* queue_link.c */
/* Whether the queue has this job of the view, or had it when the view was read. */
bool job_is_from_queue(const struct engine *engine, const struct slurm_job *job);
/* Steps through the jobs that wait for nodes, Slurm's and then the queue's. `*at` starts at 0. */
const struct slurm_job *next_waiting_job(const struct engine *engine, guint *at);
#define EACH_WAITING_JOB(job, engine) \
    for (guint job##_at = 0, job##_go = 1; job##_go; job##_go = 0) \
        for (const struct slurm_job *job; (job = next_waiting_job(engine, &job##_at));)

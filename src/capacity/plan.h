/* Launch planning: who gets the spares, what to ask each pool for, and which jobs cannot be served.
 *
 * A plan is made afresh from the present demand and supply whenever either changes. Its only memory
 * is what the caller carries over: each zone slot's `left` and each part's `cleared`. */
#pragma once

#include "capacity/budget.h"

/* The hourly money that all pools draw on. */
struct plan_purse {
    int64_t left;      /* or NO_CAP; counts down as jobs claim it */
    int64_t unsettled; /* claimed or in flight, and back in the purse if the cloud refuses */
};

/* Slot 0 of a pool is "any zone". A pool with several zones has one more slot for each. */
struct plan_zone_slot {
    int left;      /* most that the cloud can still have; UNLIMITED before any refusal */
    int in_flight; /* asked for and not answered */
    int spares;    /* counts down as they are booked */

    int held;   /* out: booked by jobs that may yet give them back */
    int wanted; /* out: what waiting jobs lack here, in flight or not */
};

struct plan_pool {
    void *owner;
    int allowance;
    bool resting;        /* not even a job that cannot be requeued may pass the allowance */
    bool admits_any_job; /* one job may go even if it is larger than the allowance */
    bool forbidden;      /* not even for a job that cannot be requeued */
    bool too_early;      /* its `after` is not over: only for a job with live nodes from it */
    bool opens_soon;     /* too early, but worth waiting for */
    bool early_off_spot; /* too early even for a job that waits for no spot pool */
    bool spot;
    bool proven;            /* it has just delivered */
    bool just_refused;      /* it has delivered nothing since its first refusal */
    bool fell_short;        /* before, and has not shown since that it is well again */
    bool fell_short_of_job; /* it or another did so for a job that now waits for it */
    bool over_quota;        /* and a quota was why */
    bool names_nodes;       /* each instance is made for one node, and is no spare for any other */
    bool undescribed;       /* its cloud is about to say what it costs and allows */
    int ceiling;            /* the most that its quota allows at once, or UNLIMITED */
    int64_t ends_ms;        /* when jobs on its instances must have ended, or NEVER_MS */
    int max_batch;
    int64_t price_micros; /* or PRICE_UNSET */
    struct plan_purse *purse;
    struct plan_zone_slot *zone_slots;
    int zone_slot_count;

    bool passed_over;  /* out: it could not serve a job */
    bool too_dear;     /* out: or could have, but for the money */
    int quota_leaves;  /* in UNLIMITED; out, if it was not asked for that reason, what a job could
                          have */
    bool explored;     /* a job that spans nodesets is finding out whether it delivers */
    GArray *shares;    /* struct plan_share, in the jobs' order */
    GPtrArray *claims; /* struct plan_node: those of the shares, in order */
};

/* What one job lacks in one zone slot. */
struct plan_share {
    int first; /* in the pool's claims */
    int size;
    int zone_slot;
    bool together;
};

struct plan_nodeset {
    enum strategy strategy;
    bool single_pool;
    bool scarce; /* of a kind that clouds often run out of */
    int ceiling; /* the most that the quotas allow one job, or UNLIMITED */
    struct plan_pool *pools;
    int pool_count;

    bool undecided; /* out: a job here is still waiting */
    bool contended; /* an earlier job may yet want the spares, so later ones only hold them */
};

enum plan_node_state {
    PLAN_OPEN,
    PLAN_CLAIMED, /* an instance is being asked for */
    PLAN_HELD,    /* it has booked a spare, for a job that is not complete */
    PLAN_SERVED,  /* it is to be given a spare of `pool` and `zone_slot` now */
};

/* A node that needs an instance. Jobs that share it point at the same one. */
struct plan_node {
    void *owner;
    enum plan_node_state state;
    struct plan_pool *pool;
    int zone_slot;
    struct plan_pool *own; /* a pool that has made, or is making, an instance under its name */
    bool own_exists;
    bool kept; /* out: served although its job cannot be completed */
};

/* A job's nodes in one nodeset. */
struct plan_part {
    struct plan_nodeset *nodeset;
    struct plan_node **nodes;
    int node_count;
    bool has_siblings;        /* the job has other nodes here that need no instance */
    struct plan_pool *pinned; /* where those came from, or NULL */
    int pinned_zone_slot;
    int pinned_count; /* how many of them */
    int64_t ends_ms;  /* the latest that any job on its nodes may end */
    bool end_unknown;
    bool off_spot;          /* some job on its nodes is to have no spot instance */
    bool over_shared_quota; /* with the job's other parts */
    bool cleared;           /* in and out: its turn to be asked for has come */

    bool blamed; /* out: this part is why the job failed */

    int64_t shortfall; /* out: the least money that it lacked in a pool that could serve it, or 0 */

    /* The planner's own. */
    int64_t cost;
    struct plan_pool *pool;
    int zone_slot;
    int open;
    bool together;
    bool secured;
};

enum plan_verdict { VERDICT_WAITING, VERDICT_SERVED, VERDICT_FAILED };

struct plan_job {
    void *owner;
    struct plan_part *parts;
    int part_count;
    bool unrequeueable; /* it cannot be requeued, so closed pools are tried if no other is open */
    bool stalled;       /* it has waited so long that later jobs no longer wait for it */
    bool thrifty;       /* the planner's own: its parts take the cheapest pools, not the first */
    enum plan_verdict verdict;
};

struct plan_ask {
    struct plan_pool *pool;
    int zone_slot;
    int count;
    int minimum;
    bool one_zone;
    int first; /* in a pool that names nodes, it is for `count` of the claims from this one on */
};

/* Decides the jobs, which are in Slurm's order, and fills each pool's shares. */
void plan_jobs(struct plan_job *jobs, size_t job_count);

/* Appends the calls (struct plan_ask) that the pool's shares call for now. */
void plan_asks(struct plan_pool *pool, enum strategy strategy, GArray *asks);

/* Whether the pool is asked only for all that a job lacks, or for nothing. */
bool plan_asks_whole(const struct plan_pool *pool, enum strategy strategy);
/* The most that a zone slot can still have, given also what is known of the whole pool. */
int plan_zone_slot_left(const struct plan_pool *pool, int zone_slot);
int plan_pool_in_flight(const struct plan_pool *pool);
/* Whether a refusal in this round limits the pool as a whole. */
bool plan_pool_bounded(const struct plan_pool *pool);

/* What the clouds say of the pools beside their instances: spot prices, quotas and reservations.
 * None of it is stored, and none of it is needed: what is not known holds nothing back. */
#pragma once

#include "engine/core.h"

enum subject { SUBJECT_SPOT_PRICES, SUBJECT_QUOTAS, SUBJECT_RESERVATION, SUBJECTS };

struct reading {
    struct facts *facts;
    enum subject subject;
    bool wanted;
    bool asking;
    bool answered; /* once, if only with an error */
    bool failing;
    int64_t due_ms;
};

/* Pools that ask a cloud for the same thing share one. */
struct facts {
    OWNED_BY(facts) struct {
        GPtrArray *pools; /* struct pool */
        struct reading readings[SUBJECTS];

        GPtrArray *spot_prices; /* struct cloud_price, or NULL */

        GPtrArray *quotas;                 /* struct cloud_quota, or NULL */
        int ceiling;                       /* the most instances that they allow, or UNLIMITED */
        const struct cloud_quota *binding; /* the one that says so, or NULL */

        struct cloud_reservation reservation; /* its times are by the wall clock */
        char *closure;                        /* why it gives no instances now; else NULL */
        int64_t closed_ms;                    /* since when */
    };
};

/* readings.c */
/* After the pools, and destroyed before them. */
void facts_create(struct engine *engine);
void facts_destroy(struct engine *engine);
void facts_read_if_due(struct engine *engine);
/* Has them read again, as they may have changed. */
void facts_doubt(struct engine *engine, const struct pool *pool);
/* Whether a launch should wait a moment for the first answer about the pool. */
bool facts_awaited(struct engine *engine, const struct pool *pool);

/* quotas.c */
/* `quotas` is NULL if they could not be read. */
void quotas_take(struct engine *engine, struct facts *facts, GPtrArray *quotas);
/* Whether they keep one of the pools from filling its nodeset, or have refused it. */
bool quotas_bind(const struct facts *facts);
/* The most instances that one job could have there. */
int nodeset_ceiling(const struct nodeset *nodeset);
/* The quota that alone binds all its pools, as the pool with the smallest type has it; or NULL. */
const struct pool *nodeset_under_one_quota(const struct nodeset *nodeset);
bool pools_share_quota(const struct pool *pool, const struct pool *other);
/* Whether nodes (struct node) in several nodesets need more than a quota that they share. */
bool nodes_exceed_shared_quota(const struct engine *engine, const GPtrArray *nodes);
/* The sum that shows why the pool has no room for `count` more, or NULL if no known quota does. The
 * caller frees it. */
char *quota_shortfall(const struct engine *engine, const struct pool *pool, int count);
json_t *quota_json(const struct facts *facts);

/* reservations.c */
#define CODE_NOT_BEGUN "ReservationNotBegun"
#define CODE_ENDED "ReservationEnded"
#define CODE_OUTLASTED "ReservationTooShort"
/* `reservation` is NULL if it could not be read. */
void reservation_take(struct engine *engine, struct facts *facts,
                      const struct cloud_reservation *reservation);
void reservations_advance(struct engine *engine);
/* The start of one that is to come, or 0. */
int64_t reservation_begins_ms(const struct engine *engine, const struct facts *facts);
/* By when jobs on the pool's instances must end, by the wall clock; else NEVER_MS. */
int64_t pool_last_job_ms(const struct engine *engine, const struct pool *pool);
/* The longest job that they could still run, or NEVER_MS. */
int64_t pool_lasts_ms(const struct engine *engine, const struct pool *pool);
int64_t nodeset_lasts_ms(const struct engine *engine, const struct nodeset *nodeset);
/* Whether it has a reservation that has not been read. */
bool pool_end_is_unknown(const struct pool *pool);
/* Whether a reservation keeps one of its pools closed. */
bool nodeset_is_closed_in_part(const struct nodeset *nodeset);
/* Whether a job would outlast one of its pools, and no other would give that many now. */
bool nodeset_offers_too_briefly(const struct engine *engine, const struct nodeset *nodeset,
                                int count, int64_t time_ms);
json_t *reservation_json(const struct facts *facts);

/* fences.c */
/* When the Slurm reservation of that name begins, by the wall clock; 0 if it is not a fence. */
int64_t fence_start_ms(const char *name);
void fence_changes_decide(struct engine *engine, struct batch *batch);
void fence_change_begins(struct engine *engine, const struct slurm_change *change);

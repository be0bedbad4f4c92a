/* Prices, what is being spent, and who used it. Only this folder reads a pool's price from the
 * configuration. Prices and sums are hourly unless they say otherwise. */
#pragma once

#include "capacity/budget.h"
#include "engine/core.h"

struct spending {
    OWNED_BY(spending) struct {
        struct month month;
        int64_t by_ended_micros; /* this month, on instances that are gone and at former prices */
        struct month
            left_month; /* the one that the clock was in before, in case it returns there */
        int64_t left_by_ended_micros;
        int64_t month_spent_micros;
        bool unsaved;
        bool told_over;

        int64_t running_micros;   /* on instances that are not gone */
        int64_t leaving_micros;   /* of that, on those on their way out */
        int64_t launching_micros; /* on open launches */
        int64_t committed_micros; /* on all that, and on what abandoned launches may have made */
        int64_t room_micros;      /* left for launches, or NO_CAP */
        int64_t unclaimed_micros; /* of that, what no job that has nodes counts on */
    };
    OWNED_BY(price) struct {
        bool prices_changed;   /* since the instances were last priced */
        int64_t offers_micros; /* offers_sum() after the last plan */
    };
    OWNED_BY(over_cap) struct {
        bool over_cap; /* prices have risen past the hourly cap */
    };
};

struct price {
    int64_t micros; /* or PRICE_UNSET */
    enum price_kind kind;
};

/* price.c */
/* The most that one of its instances could cost now, or PRICE_UNSET. */
int64_t pool_price(const struct pool *pool);
enum price_kind pool_price_kind(const struct pool *pool);
/* What it is to be charged from now on; PRICE_UNSET if its row says it as well as we can. */
struct price instance_price(const struct engine *engine, const struct instance *instance);
void prices_note_change(struct engine *engine);
void prices_apply(struct engine *engine);
/* How many of its instances the money that no job counts on would buy. */
int pool_affordable(const struct engine *engine, const struct pool *pool);
int64_t price_by_tags(const struct engine *engine, const struct cloud *cloud,
                      const struct cloud_tags *tags);
int64_t price_on_offer(const struct engine *engine, const struct nodeset *nodeset, int count);
/* The lowest price among its pools that may be asked for that many, or else among all. */
int64_t nodeset_offer(const struct engine *engine, const struct nodeset *nodeset, int count);
/* The same for a job that `spot_for` keeps off spot; 0 if no such pool would give that many. */
int64_t nodeset_offer_off_spot(const struct engine *engine, const struct nodeset *nodeset,
                               int count);
/* A figure that changes when a cheaper pool opens or closes, or a reload moves a price. */
int64_t offers_sum(const struct engine *engine);
void offers_note(struct engine *engine);
/* The least that the job's nodes, and static ones beside them, could cost an hour; 0 if that is not
 * known. */
int64_t job_lowest_cost(struct engine *engine, const struct slurm_job *job);
/* A pool that would cost less than that, but whose `after` keeps it closed; or NULL. */
const struct pool *job_cheaper_fallback(struct engine *engine, const struct slurm_job *job);
/* What is spent an hour on static nodes that are of no use to the job. */
int64_t job_static_burden(struct engine *engine, const struct slurm_job *job);

/* spending.c */
void spending_create(struct engine *engine);
void spending_destroy(struct engine *engine);
/* The setting may be another's. */
void spending_restore(struct engine *engine, const struct setting_row *row);
void spending_count(struct engine *engine);
void spending_tell(struct engine *engine);
bool spending_month_is_over(const struct engine *engine);
/* Sets the money for a launch aside, or returns false. */
bool spending_take(struct engine *engine, const struct pool *pool, int count);
/* What the plan has left of the room. */
void spending_set_unclaimed(struct engine *engine, int64_t unclaimed_micros);
/* Adds to the month what it has cost at its present price, which is about to change. */
void spending_price_ends(struct engine *engine, const struct instance_row *row);
void spending_instance_ended(struct engine *engine, const struct instance_row *row);
/* Takes that back, for one that turns out not to be gone. */
void spending_instance_returned(struct engine *engine, const struct instance_row *row);
void spending_save(struct engine *engine);
json_t *spending_json(struct engine *engine);

/* make_room.c */
void make_room_decide(struct engine *engine);

/* over_cap.c */
void over_cap_decide(struct engine *engine);

/* usage.c */
void usage_create(struct engine *engine);
void usage_destroy(struct engine *engine);
/* `row` is a use, or a setting that may be its own. */
void usage_restore(struct engine *engine, const struct row *row);
void usage_save(struct engine *engine);
/* A job that is to be requeued has waited since then, which Slurm will forget. */
void usage_note_wait(struct engine *engine, uint32_t job_id, int64_t since_ms);
void usage_read_if_due(struct engine *engine);

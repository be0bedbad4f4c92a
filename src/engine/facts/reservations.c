/* Closes a pool before its reservation begins, and once that has ended. */
#include "base/protocol.h"
#include "base/text.h"
#include "base/zoned_time.h"
#include "engine/facts/facts.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

#define LONGEST_BOOT_ALLOWED_FOR_MS (10 * MINUTE_MS)

int64_t reservation_begins_ms(const struct engine *engine, const struct facts *facts)
{
    const struct cloud_reservation *reservation = &facts->reservation;
    return reservation->state == RESERVATION_COMING && reservation->start_ms
               ? reservation->start_ms - engine->skew_ms
               : 0;
}

/* Slurm starts a job's time limit only when its nodes have booted. */
static int64_t last_job_ms(const struct engine *engine, const struct facts *facts)
{
    if (!facts->reservation.reclaim_ms)
        return NEVER_MS;
    int64_t boot_ms = MIN(engine->settings.resume_timeout_ms, LONGEST_BOOT_ALLOWED_FOR_MS);
    return (facts->reservation.reclaim_ms - boot_ms) / SECOND_MS * SECOND_MS;
}

int64_t pool_last_job_ms(const struct engine *engine, const struct pool *pool)
{
    return last_job_ms(engine, pool->facts);
}

int64_t pool_lasts_ms(const struct engine *engine, const struct pool *pool)
{
    int64_t last_ms = pool_last_job_ms(engine, pool);
    int64_t from_ms = MAX(engine->now_ms, reservation_begins_ms(engine, pool->facts));
    return last_ms == NEVER_MS ? NEVER_MS : last_ms - engine->skew_ms - from_ms;
}

bool pool_end_is_unknown(const struct pool *pool)
{
    return pool->facts->readings[SUBJECT_RESERVATION].wanted &&
           pool->facts->reservation.state == RESERVATION_UNKNOWN;
}

bool nodeset_is_closed_in_part(const struct nodeset *nodeset)
{
    EACH (const struct pool, pool, nodeset->pools) {
        if (pool->facts->closure)
            return true;
    }
    return false;
}

int64_t nodeset_lasts_ms(const struct engine *engine, const struct nodeset *nodeset)
{
    int64_t lasts_ms = 0;
    EACH (const struct pool, pool, nodeset->pools)
        lasts_ms = MAX(lasts_ms, pool_lasts_ms(engine, pool));
    return lasts_ms;
}

bool nodeset_offers_too_briefly(const struct engine *engine, const struct nodeset *nodeset,
                                int count, int64_t time_ms)
{
    bool outlasts = false;
    EACH (const struct pool, pool, nodeset->pools) {
        if (time_ms > pool_lasts_ms(engine, pool))
            outlasts |= !pool->facts->closure;
        else if (pool_would_give(engine, pool, count))
            return false;
    }
    return outlasts;
}

void reservation_take(struct engine *engine, struct facts *facts,
                      const struct cloud_reservation *reservation)
{
    struct cloud_reservation *known = &facts->reservation;
    if (!reservation) {
        /* Only a start that still lies ahead keeps the pool closed without the cloud's word. */
        if (known->state == RESERVATION_COMING &&
            reservation_begins_ms(engine, facts) <= engine->now_ms)
            known->state = RESERVATION_UNKNOWN;
        return;
    }
    bool has_more = reservation->state == RESERVATION_ACTIVE &&
                    (known->state == RESERVATION_COMING ||
                     (known->state == RESERVATION_ACTIVE && reservation->free > known->free));
    bool begins = has_more && known->state == RESERVATION_COMING;
    cloud_reservation_copy(known, reservation);
    engine->any_reservation_ends |= known->reclaim_ms != 0;
    EACH (struct pool, pool, facts->pools) {
        /* A launch before the start may have been taken for a mistake in the settings. */
        if (begins)
            pool_has_more(engine, pool, CAUSE_BAD_CONFIG);
        if (has_more)
            pool_has_more(engine, pool, CAUSE_NO_CAPACITY);
    }
}

static char *closure_of(struct engine *engine, const struct facts *facts)
{
    const struct cloud_reservation *reservation = &facts->reservation;
    if (reservation->state == RESERVATION_COMING && !reservation->start_ms)
        return g_strdup("its reservation has not begun");
    if (reservation->state == RESERVATION_COMING) {
        g_autofree char *start = zoned_day_and_time(reservation->start_ms);
        return g_strconcat("its reservation begins on ", start, NULL);
    }
    if (reservation->state == RESERVATION_OVER)
        return g_strdup("its reservation has ended");
    int64_t last_ms = last_job_ms(engine, facts);
    if (last_ms == NEVER_MS || !due_or_wake_at(engine, last_ms - engine->skew_ms))
        return NULL;
    return g_strdup("its reservation is ending");
}

void reservations_advance(struct engine *engine)
{
    EACH (struct facts, facts, engine->facts) {
        g_autofree char *closure = closure_of(engine, facts);
        if (g_strcmp0(closure, facts->closure) == 0)
            continue;
        if (!facts->closure || !closure)
            facts->closed_ms = closure ? engine->now_ms : 0;
        text_replace(&facts->closure, closure);
        EACH (const struct pool, pool, facts->pools)
            outbox_tell(engine, "reservation", (struct about){.pool = pool}, "pool %s/%s is %s%s",
                        pool->row.nodeset, pool->row.name, closure ? "closed: " : "open again",
                        closure ? closure : "");
    }
}

json_t *reservation_json(const struct facts *facts)
{
    const struct cloud_reservation *reservation = &facts->reservation;
    if (reservation->state == RESERVATION_UNKNOWN)
        return json_null();
    return json_pack("{s:o, s:s, s:o, s:o, s:i, s:i}", "id", protocol_text(reservation->id),
                     "state", reservation_state_name(reservation->state), "start",
                     protocol_time(reservation->start_ms), "end",
                     protocol_time(reservation->end_ms), "total", reservation->total, "free",
                     reservation->free);
}

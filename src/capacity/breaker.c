#include "capacity/breaker.h"

#define JITTER 0.2
#define MAX_LEVEL 20
/* Slurm needs a few seconds to hand reopened nodes to a job, however short the cooldown. */
#define SHORTEST_OFFER_MS (15 * SECOND_MS)

const char *breaker_state_name(enum breaker_state state)
{
    static const char *const names[] = {"ok",      "limited",    "unavailable",
                                        "probing", "recovering", "held"};
    return names[MIN((unsigned)state, BREAKER_HELD)];
}

int breaker_allowance(const struct breaker *breaker)
{
    return breaker->state == BREAKER_OK ? UNLIMITED : breaker->allowance;
}

bool breaker_admits_any_job(const struct breaker *breaker)
{
    return breaker->state == BREAKER_PROBING || breaker->state == BREAKER_RECOVERING;
}

bool breaker_waits(const struct breaker *breaker)
{
    return breaker->state != BREAKER_OK && !breaker_admits_any_job(breaker);
}

static void enter(struct breaker *breaker, enum breaker_state state, int allowance, int64_t now_ms)
{
    breaker->state = state;
    breaker->allowance = allowance;
    breaker->changed_ms = now_ms;
    breaker->probe_sent_ms = 0;
    if (!breaker_waits(breaker))
        breaker->next_try_ms = 0;
}

/* The level outlasts the trouble, so that a pool that keeps relapsing waits longer each time. */
static void close_breaker(struct breaker *breaker, int64_t now_ms)
{
    *breaker = (struct breaker){.level = breaker->level, .changed_ms = now_ms};
}

static bool needs_a_person(enum cause cause)
{
    return cause == CAUSE_AUTH || cause == CAUSE_BAD_CONFIG;
}

/* Waiting longer does not help a quota or a mistake, so those are rechecked at a steady pace. */
static int64_t next_wait_ms(struct breaker *breaker, const struct breaker_config *config,
                            double jitter)
{
    if (needs_a_person(breaker->cause))
        return MIN(3 * config->cooldown_ms, config->max_cooldown_ms);
    if (breaker->cause == CAUSE_QUOTA)
        return MIN(2 * config->cooldown_ms, config->max_cooldown_ms);
    double longest = (double)config->max_cooldown_ms;
    double wait = MIN((double)config->cooldown_ms * (1 << breaker->level), longest);
    breaker->level = MIN(breaker->level + 1, MAX_LEVEL);
    wait *= 1 + JITTER * jitter;
    return (int64_t)MIN(wait, longest);
}

void breaker_refuse(struct breaker *breaker, const struct breaker_config *config, enum cause cause,
                    int size, double jitter, int64_t now_ms)
{
    bool was_waiting = breaker_waits(breaker);
    /* News of a stockout says nothing about the credentials. */
    if (breaker->state == BREAKER_HELD && !needs_a_person(cause))
        return;
    int allowance = needs_a_person(cause) ? 0 : size / 2;
    if (was_waiting)
        allowance = MIN(allowance, breaker->allowance);
    if (breaker->state == BREAKER_OK)
        breaker->since_ms = now_ms;
    if (!breaker->refusing_since_ms)
        breaker->refusing_since_ms = now_ms;
    breaker->cause = cause;
    breaker->refused = size;
    breaker->attempts++;
    enum breaker_state state = allowance > 0 ? BREAKER_LIMITED : BREAKER_UNAVAILABLE;
    enter(breaker, needs_a_person(cause) ? BREAKER_HELD : state, allowance, now_ms);
    if (!was_waiting)
        breaker->next_try_ms = now_ms + next_wait_ms(breaker, config, jitter);
}

void breaker_launch_sent(struct breaker *breaker, int64_t now_ms)
{
    if (breaker->state == BREAKER_PROBING && !breaker->probe_sent_ms)
        breaker->probe_sent_ms = now_ms;
}

void breaker_succeed(struct breaker *breaker, int count, int full_size, int64_t now_ms)
{
    if (breaker->state == BREAKER_OK)
        return;
    breaker->refusing_since_ms = 0;
    breaker->refused -= MIN(count, breaker->refused);
    if (breaker->state == BREAKER_LIMITED && breaker->refused > 0)
        return;
    int allowance = 2 * MAX(breaker->allowance, count);
    if (allowance >= full_size || needs_a_person(breaker->cause))
        close_breaker(breaker, now_ms);
    else
        enter(breaker, BREAKER_RECOVERING, allowance, now_ms);
}

void breaker_probe(struct breaker *breaker, int64_t now_ms)
{
    if (breaker_waits(breaker))
        enter(breaker, BREAKER_PROBING, MAX(breaker->allowance, 1), now_ms);
}

static int64_t timer_ms(const struct breaker *breaker, const struct breaker_config *config,
                        int64_t probe_timeout_ms)
{
    switch (breaker->state) {
    case BREAKER_OK:
        return breaker->level ? breaker->changed_ms + 2 * config->max_cooldown_ms : NEVER_MS;
    case BREAKER_PROBING:
        if (breaker->probe_sent_ms)
            return breaker->probe_sent_ms + probe_timeout_ms;
        return breaker->changed_ms + MAX(config->max_cooldown_ms, SHORTEST_OFFER_MS);
    case BREAKER_RECOVERING:
        return breaker->changed_ms + MAX(config->cooldown_ms, SHORTEST_OFFER_MS);
    default:
        return breaker->next_try_ms;
    }
}

int64_t breaker_advance(struct breaker *breaker, const struct breaker_config *config,
                        int64_t probe_timeout_ms, int64_t now_ms)
{
    /* A shorter max_cooldown, or a clock that was set back, must not leave a long wait behind. */
    breaker->changed_ms = MIN(breaker->changed_ms, now_ms);
    breaker->probe_sent_ms = MIN(breaker->probe_sent_ms, now_ms);
    breaker->next_try_ms = MIN(breaker->next_try_ms, now_ms + config->max_cooldown_ms);
    if (now_ms >= timer_ms(breaker, config, probe_timeout_ms)) {
        if (breaker_waits(breaker))
            breaker_probe(breaker, now_ms);
        else if (breaker->probe_sent_ms)
            breaker_refuse(breaker, config, breaker->cause, 1, 0, now_ms);
        else if (breaker->state == BREAKER_OK)
            breaker->level = 0;
        else
            close_breaker(breaker, now_ms);
    }
    return timer_ms(breaker, config, probe_timeout_ms);
}

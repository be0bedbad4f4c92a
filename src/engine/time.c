/* The engine's clock, and when it takes its next step. */
#include "base/units.h"
#include "engine/boots/boots.h"
#include "engine/core.h"
#include "engine/incidents/incidents.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/provision/provision.h"

/* Rows hold the wall clock's times, by which the next engine will judge their age. */
static void follow_clock_jump(struct engine *engine, int64_t skew_ms)
{
    int64_t jump_ms = skew_ms - engine->skew_ms;
    engine->skew_ms = skew_ms;
    engine_need_step(engine);
    instances_mark_unsaved(engine);
    failed_boots_mark_unsaved(engine);
    launches_save(engine);
    pools_save(engine);
    displaced_save(engine);
    usage_save(engine);
    incidents_save(engine);
    g_autofree char *distance = units_format_duration(ABS(jump_ms));
    outbox_tell(engine, "clock", (struct about){0}, "the clock has jumped %s by %s; no timer moves",
                jump_ms > 0 ? "ahead" : "back", distance);
}

void engine_set_time(struct engine *engine, struct moment now)
{
    engine->now_ms = engine->epoch_ms + now.mono_ms;
    displaced_drop_cache(engine);
    /* The two clocks are not read at one instant; only a real jump may move the times shown. */
    int64_t skew_ms = now.wall_ms - engine->now_ms;
    if (ABS(skew_ms - engine->skew_ms) >= SECOND_MS)
        follow_clock_jump(engine, skew_ms);
}

int64_t engine_wall_ms(const struct engine *engine, int64_t time_ms)
{
    return time_ms ? time_ms + engine->skew_ms : 0;
}

void engine_need_step(struct engine *engine)
{
    engine->step_needed = true;
}

void engine_enter(struct engine *engine, struct moment now)
{
    engine_set_time(engine, now);
    engine_need_step(engine);
}

bool due_or_wake_at(struct engine *engine, int64_t at_ms)
{
    if (at_ms <= engine->now_ms)
        return true;
    engine->wake_ms = MIN(engine->wake_ms, at_ms);
    return false;
}

bool poll_due_or_wake_at(struct engine *engine, int64_t at_ms)
{
    return !engine->quiet && due_or_wake_at(engine, at_ms);
}

void engine_set_quiet(struct engine *engine, bool quiet)
{
    engine->step_needed |= engine->quiet && !quiet;
    engine->quiet = quiet;
}

void retry_later(struct engine *engine, struct retry *retry, int64_t first_ms, int64_t longest_ms)
{
    int64_t wait_ms = MIN(first_ms << MIN(retry->failures, 20), longest_ms);
    retry->failures++;
    retry->at_ms =
        engine->now_ms + (int64_t)((double)wait_ms * g_rand_double_range(engine->random, 0.8, 1));
}

/* Reads Slurm, and hands each view round. Reads and changes never overlap, so a view is newer than
 * all our changes. */
#include "base/text.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

#define SHORTEST_READ_GAP_MS 50
#define EXPECTANT_READ_GAP_MS 400
#define HINTED_READ_GAP_MS SECOND_MS
#define BOOT_READ_GAP_MS (2 * SECOND_MS)
/* Polling keeps the controller busy for at most one part in this many. */
#define READ_DUTY 8
#define OVERDUE_MS (5 * SECOND_MS)
#define SLOW_READ_MS (30 * SECOND_MS)
#define FRESH_FOR_MS 2500
#define SLOW_READS_TO_ADAPT 12

void slurm_link_create(struct engine *engine)
{
    engine->slurm = g_new0(struct slurm_link, 1);
    slurm_request_read(engine);
}

void slurm_link_destroy(struct engine *engine)
{
    struct slurm_link *slurm = engine->slurm;
    g_queue_clear_full(&slurm->changes, (GDestroyNotify)slurm_change_free);
    slurm_change_free(slurm->sent);
    slurm_view_free(slurm->view);
    g_free(slurm->error);
    g_free(slurm);
}

void slurm_request_read(struct engine *engine)
{
    engine->slurm->want_read = true;
}

bool slurm_view_is_fresh_or_request_read(struct engine *engine)
{
    bool fresh = engine->now_ms <= engine->slurm->fresh_until_ms;
    if (!fresh)
        slurm_request_read(engine);
    return fresh;
}

static int slurm_job_compare(const void *a, const void *b)
{
    const struct slurm_job *first = a;
    const struct slurm_job *second = b;
    if (first->priority != second->priority)
        return first->priority > second->priority ? -1 : 1;
    return (first->id > second->id) - (first->id < second->id);
}

/* They mostly come in order, and are large to move. */
static void sort_jobs(GArray *jobs)
{
    for (guint i = 1; i < jobs->len; i++) {
        const struct slurm_job *job = &g_array_index(jobs, struct slurm_job, i);
        if (slurm_job_compare(job - 1, job) > 0) {
            g_array_sort(jobs, slurm_job_compare);
            return;
        }
    }
}

bool slurm_view_is_current(const struct engine *engine)
{
    int64_t oldest_ms = engine->now_ms - engine->config->reconcile.interval_ms - SLOW_READ_MS;
    return engine->slurm->view && !engine->slurm->error &&
           (engine->quiet || engine->slurm->good_read_ms >= oldest_ms);
}

bool call_overdue(const struct engine *engine, int64_t sent_ms)
{
    return engine->now_ms - sent_ms > MAX(engine->config->reconcile.interval_ms, OVERDUE_MS);
}

void slurm_expect_change(struct engine *engine, int64_t within_ms)
{
    struct slurm_link *slurm = engine->slurm;
    if (slurm->expect_until_ms <= engine->now_ms)
        engine_need_step(engine);
    slurm->expect_until_ms = MAX(slurm->expect_until_ms, engine->now_ms + within_ms);
}

static int64_t next_read_ms(const struct engine *engine)
{
    const struct slurm_link *slurm = engine->slurm;
    int64_t gap_ms = engine->config->reconcile.interval_ms;
    int64_t polite_ms = READ_DUTY * (slurm->read_done_ms - slurm->read_sent_ms);
    if (slurm->want_read)
        gap_ms = SHORTEST_READ_GAP_MS;
    else if (engine->quiet && !slurm->hinted)
        return NEVER_MS;
    else if (slurm->expect_until_ms > engine->now_ms)
        gap_ms = MIN(gap_ms, MAX(EXPECTANT_READ_GAP_MS, polite_ms));
    else if (slurm->hinted)
        gap_ms = MIN(gap_ms, MAX(HINTED_READ_GAP_MS, polite_ms / 2));
    else if (slurm->watch_boots || g_hash_table_size(engine->displaced) > 0)
        gap_ms = MIN(gap_ms, MAX(BOOT_READ_GAP_MS * (slurm->watch_boots ? 1 : 3), polite_ms));
    return MAX(slurm->read_done_ms + gap_ms, slurm->read.at_ms);
}

bool slurm_read_is_due(const struct engine *engine)
{
    return engine->now_ms >= next_read_ms(engine);
}

bool slurm_read_is_next(const struct engine *engine)
{
    const struct slurm_link *slurm = engine->slurm;
    return slurm->want_read && !slurm->reading && !slurm->just_read && !slurm->sent &&
           slurm->changes.length == 0;
}

void slurm_read_if_due(struct engine *engine)
{
    struct slurm_link *slurm = engine->slurm;
    if (slurm->reading || slurm->sent || !due_or_wake_at(engine, next_read_ms(engine)))
        return;
    slurm->reading = true;
    slurm->want_read = slurm->hinted = false;
    slurm->reads++;
    slurm->read_sent_ms = engine->now_ms;
    outbox_call(engine, CALL_SLURM_READ);
}

static void note_health(struct engine *engine, const char *error)
{
    struct slurm_link *slurm = engine->slurm;
    if (error && !slurm->error)
        outbox_tell(engine, "stale", (struct about){.warning = true}, "cannot read Slurm: %s",
                    error);
    else if (!error && slurm->error)
        outbox_tell(engine, "fresh", (struct about){0}, "Slurm can be read again");
    text_replace(&slurm->error, error);
    if (error) {
        retry_later(engine, &slurm->read, 500, engine->config->reconcile.interval_ms);
        slurm->want_read = true;
    } else {
        slurm->read = (struct retry){0};
    }
}

/* A view is as old as the start of its read, so a slow one is read again before anything is
 * changed. Only a controller that is always slow gets more time, or nothing would ever be done. */
static void note_freshness(struct slurm_link *slurm)
{
    int64_t took_ms = slurm->read_done_ms - slurm->read_sent_ms;
    slurm->slow_reads = took_ms > FRESH_FOR_MS ? slurm->slow_reads + 1 : 0;
    if (slurm->slow_reads <= 1 || took_ms < slurm->quickest_slow_read_ms)
        slurm->quickest_slow_read_ms = took_ms;
    int64_t extra_ms = 0;
    if (slurm->slow_reads >= SLOW_READS_TO_ADAPT) {
        extra_ms = 2 * slurm->quickest_slow_read_ms;
        slurm->quickest_slow_read_ms += slurm->quickest_slow_read_ms / 8;
    }
    slurm->fresh_until_ms = slurm->read_sent_ms + FRESH_FOR_MS + extra_ms;
}

void engine_slurm_read_done(struct engine *engine, struct slurm_view *view, const struct error *err,
                            struct moment now)
{
    struct slurm_link *slurm = engine->slurm;
    engine_enter(engine, now);
    slurm->reading = false;
    slurm->read_done_ms = engine->now_ms;
    note_health(engine, view ? view->job_error : err->text);
    if (!view) {
        nodes_observe_nothing(engine);
        return;
    }
    struct slurm_view *old = slurm->view;
    slurm->view = view;
    sort_jobs(view->jobs);
    note_freshness(slurm);
    census_invalidate(engine);
    nodes_observe(engine, old);
    slurm->good_read = slurm->reads;
    slurm->good_read_sent_ms = slurm->read_sent_ms;
    slurm->good_read_ms = engine->now_ms;
    slurm->just_read = true;
    slurm->changed_since_read = false;
    demands_from_view(engine);
    if (!view->job_error) {
        displace_drain_victims(engine, old);
        displaced_from_view(engine);
        misplaced_from_view(engine, !old);
    }
    nodesets_probe_resumed(engine, now);
    slurm_view_free(old);
}

void engine_nudge(struct engine *engine)
{
    slurm_request_read(engine);
    engine_need_step(engine);
}

bool engine_hint(struct engine *engine)
{
    if (engine->slurm->hinted)
        return false;
    engine->slurm->hinted = true;
    engine_need_step(engine);
    return true;
}

void engine_watch_boots(struct engine *engine, bool watch)
{
    if (watch && !engine->slurm->watch_boots)
        engine_need_step(engine);
    engine->slurm->watch_boots = watch;
}

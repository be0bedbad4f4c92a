#include "sim/faults/incident_checks.h"

#include "base/each.h"
#include "base/event_kind.h"

#define OUTAGE_MS (13 * MINUTE_MS)
#define ENDING_LIMIT_MS (3 * HOUR_MS)

static bool is_open(const struct world *world, const char *name, guint events_before)
{
    const GPtrArray *events = world->store->rows[ROW_EVENT];
    for (guint i = events_before; i-- > 0;) {
        const struct event_row *event = &((const struct row *)events->pdata[i])->as.event;
        if (g_strcmp0(event->incident, name) == 0)
            return event->warning;
    }
    return false;
}

void incident_checks_store(struct world *world, const GPtrArray *rows)
{
    guint at = world->store->rows[ROW_EVENT]->len;
    for (guint i = rows->len; i-- > 0;) {
        const struct row *row = rows->pdata[i];
        if (row->kind != ROW_EVENT)
            continue;
        const struct event_row *event = &row->as.event;
        at--;
        if (!event_kind_find(event->kind))
            timeline_violate(world->timeline, "unknown kind", "%s is not in base/event_kind.c",
                             event->kind);
        if (event->incident && event->warning == is_open(world, event->incident, at))
            timeline_violate(world->timeline, "told twice", "%s is %s", event->incident,
                             event->warning ? "begun while it is open" : "ended, and not open");
    }
}

void incident_checks_message(struct world *world, const struct model_job *job)
{
    if (!job->spec.interactive)
        timeline_violate(world->timeline, "batch output", "job %u gets a message", job->id);
}

void incident_checks_outage(struct run *run)
{
    struct world *world = run->world;
    int *percent = &run->timeline->faults[FAULT_READ_FAILS].percent, usual = *percent;
    timeline_note(run->timeline, "slurm: cannot be read for long");
    *percent = 100;
    world->crash.in_steps = 0;
    world_run(world, MINUTE_MS);
    world_start(world);
    for (int64_t left_ms = OUTAGE_MS; left_ms > 0; left_ms -= 3 * MINUTE_MS) {
        if (chance(run, 50))
            world_start(world);
        world_run(world, 3 * MINUTE_MS);
    }
    if (!is_open(world, "slurm-unreadable", world->store->rows[ROW_EVENT]->len))
        timeline_violate(run->timeline, "never told", "Slurm cannot be read");
    *percent = usual;
}

/* Another owner's instances stay, and a static node keeps asking a pool that has nothing. */
static bool may_stay_open(const struct run *run, const struct event_row *event)
{
    const struct random_nodeset *first = &run->cluster.nodesets[0];
    return g_str_equal(event->kind, "foreign-stray") ||
           (first->barren && first->static_nodes > 0 &&
            g_strcmp0(event->nodeset, first->name) == 0);
}

static const char *find_open(const struct run *run)
{
    const GPtrArray *events = run->world->store->rows[ROW_EVENT];
    EACH (const struct row, row, events) {
        const struct event_row *event = &row->as.event;
        if (event->incident && event->warning && !may_stay_open(run, event) &&
            is_open(run->world, event->incident, events->len))
            return event->incident;
    }
    return NULL;
}

void incident_checks_settle(struct run *run)
{
    const char *name;
    for (int64_t waited_ms = 0; !run->timeline->violation && (name = find_open(run));
         waited_ms += MINUTE_MS) {
        if (waited_ms >= ENDING_LIMIT_MS)
            timeline_violate(run->timeline, "never over", "%s", name);
        world_run(run->world, MINUTE_MS);
    }
}

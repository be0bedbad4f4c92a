/* Instances that are paid for and do no work, and placement groups that are left over. However many
 * there are, each cloud or nodeset has one incident of a kind. */
#include "base/text.h"
#include "base/units.h"
#include "engine/incidents/incidents.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

/* Past `orphan_age`, for a stray that cannot be judged. */
#define UNJUDGED_MS (5 * MINUTE_MS)
/* Another cluster's instances come and go with its jobs. */
#define FOREIGN_GONE_MS HOUR_MS
#define USUAL_TERMINATION_MS (5 * MINUTE_MS)
#define STUCK_TERMINATION_MS (30 * MINUTE_MS)
#define STUCK_GROUPS_MS (30 * MINUTE_MS)
#define GROUPS_SWEPT_MS (5 * MINUTE_MS)
/* Slurm looks for idle nodes only now and then. */
#define SUSPEND_LAG_MS (30 * SECOND_MS)

/* What one cloud holds. The arrays have ids. */
typedef struct leaks {
    GPtrArray *strays;
    GPtrArray *foreign;
    GPtrArray *slow; /* to terminate */
    int64_t oldest_discard_ms;
    bool may_have_strays;
} leaks_t;

static void leaks_clear(struct leaks *leaks)
{
    g_ptr_array_unref(leaks->strays);
    g_ptr_array_unref(leaks->foreign);
    g_ptr_array_unref(leaks->slow);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(leaks_t, leaks_clear)

static void add_strays(const struct engine *engine, const struct cloud *cloud, struct leaks *leaks)
{
    int64_t old_ms = engine->now_ms - engine->config->reconcile.orphan_age_ms - UNJUDGED_MS;
    GHashTableIter iter;
    const struct stray *stray;
    g_hash_table_iter_init(&iter, cloud->strays);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&stray)) {
        if (stray->foreign)
            g_ptr_array_add(leaks->foreign, stray->record->id);
        else if (stray->doubtful || stray->first_seen_ms <= old_ms)
            g_ptr_array_add(leaks->strays, stray->record->id);
        else
            leaks->may_have_strays = true; /* it may yet be paired with its node */
    }
}

static void add_terminating(const struct engine *engine, const struct cloud *cloud,
                            struct leaks *leaks)
{
    EACH (const struct instance, instance, engine->in_transit) {
        if (instance->row.state != INSTANCE_TERMINATING || instance->cloud != cloud ||
            instance_is_kept(&instance->row))
            continue;
        if (instance->was_orphan)
            g_ptr_array_add(leaks->strays, instance->row.id);
        /* Why an earlier engine discarded it is not stored. */
        leaks->may_have_strays |= !instance->discarded_ms;
        if (instance->discarded_ms <= engine->now_ms - USUAL_TERMINATION_MS)
            g_ptr_array_add(leaks->slow, instance->row.id);
        leaks->oldest_discard_ms = MIN(leaks->oldest_discard_ms, instance->discarded_ms);
    }
}

static void note_instances(struct engine *engine, struct topic topic, struct trouble trouble,
                           const GPtrArray *ids, const char *what)
{
    g_autofree char *list = ids_summary(ids);
    trouble.count = (int)ids->len;
    incident_present(engine, topic, trouble, "%s has %u instance%s %s: %s",
                     topic.cloud->config->name, ids->len, plural(ids->len), what, list);
}

static void look_at_cloud(struct engine *engine, const struct cloud *cloud)
{
    g_auto(leaks_t) leaks = {g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new(), NEVER_MS};
    add_strays(engine, cloud, &leaks);
    add_terminating(engine, cloud, &leaks);
    bool listed = cloud->listings > 0 && !cloud->list_error;

    struct topic stray = {"stray", cloud};
    if (leaks.strays->len > 0)
        note_instances(engine, stray, (struct trouble){0}, leaks.strays,
                       "with our tags and no known node, which Freshet terminates only if no live "
                       "node might be on it");
    else if (!listed || leaks.may_have_strays)
        incident_unknown(engine, stray);
    else
        incident_absent(engine, stray, engine->config->reconcile.orphan_age_ms,
                        "has no stray instance left");

    struct topic foreign = {"foreign-stray", cloud};
    if (leaks.foreign->len > 0)
        note_instances(engine, foreign, (struct trouble){0}, leaks.foreign,
                       "with our cluster's name but another owner, which Freshet leaves alone");
    else if (!listed)
        incident_unknown(engine, foreign);
    else
        incident_absent(engine, foreign, FOREIGN_GONE_MS,
                        "has no instance left with our cluster's name and another owner");

    struct topic stuck = {"termination-stuck", cloud};
    if (leaks.slow->len > 0)
        note_instances(engine, stuck,
                       (struct trouble){leaks.oldest_discard_ms, STUCK_TERMINATION_MS}, leaks.slow,
                       "whose termination is stuck");
    else
        incident_absent(engine, stuck, 0, "has no instance left that it fails to terminate");
}

/* They cost nothing, but at the cloud's limit on groups no job gets one. */
static void look_at_groups(struct engine *engine, const struct cloud *cloud)
{
    struct topic topic = {"groups-stuck", cloud};
    if (cloud->list_error || (cloud->may_have_groups && !cloud->swept_ms))
        incident_unknown(engine, topic);
    else if (cloud->sweep_fails)
        incident_present(engine, topic, (struct trouble){.delay_ms = STUCK_GROUPS_MS},
                         "%s has not let us list or delete placement groups for %d minutes, so "
                         "empty ones pile up; the groups-left event has its answer",
                         cloud->config->name, (int)(STUCK_GROUPS_MS / MINUTE_MS));
    else
        incident_absent(engine, topic, GROUPS_SWEPT_MS,
                        "no longer fails to delete empty placement groups");
}

static bool is_idle(const struct node *node)
{
    return node->instance && node->instance->row.state == INSTANCE_RUNNING && node->known &&
           !node_kept_up(node) && node->slurm.base != NODE_BASE_BUSY && !node->has_suspended_job &&
           !node_asleep(node) && !node_booting(node) && !(node->slurm.flags & NODE_REBOOT);
}

/* By Slurm's own record, since a short job can come and go between two reads. */
GPtrArray *nodes_idle_too_long(const struct engine *engine, const struct nodeset *nodeset)
{
    int64_t idle_ms = nodeset_idle_ms(engine, nodeset);
    int64_t limit_ms = engine->slurm->good_read_sent_ms - idle_ms - MAX(idle_ms, SUSPEND_LAG_MS);
    GPtrArray *names = g_ptr_array_new();
    EACH (const struct node, node, nodeset->nodes) {
        if (is_idle(node) && node->instance->row.ready_ms <= limit_ms &&
            node->slurm.busy_s * SECOND_MS - engine->skew_ms <= limit_ms)
            g_ptr_array_add(names, (char *)node->name);
    }
    return names;
}

/* A restart of Slurm's controller can make an idle node look as if it had just been busy. */
static bool has_idle_node_from(const struct nodeset *nodeset, int64_t time_ms)
{
    EACH (const struct node, node, nodeset->nodes) {
        if (is_idle(node) && node->instance->row.ready_ms < time_ms)
            return true;
    }
    return false;
}

static void look_at_nodeset(struct engine *engine, const struct nodeset *nodeset)
{
    struct topic topic = {"idle-node", .nodeset = nodeset};
    if (!slurm_view_is_current(engine)) {
        incident_unknown(engine, topic);
        return;
    }
    g_autoptr(GPtrArray) names = nodes_idle_too_long(engine, nodeset);
    if (names->len == 0) {
        int64_t since_ms = incident_since_ms(engine, topic);
        if (since_ms && has_idle_node_from(nodeset, since_ms))
            incident_unknown(engine, topic);
        else
            incident_absent(engine, topic, 0, "has no node left that has been idle for too long");
        return;
    }
    g_autofree char *list = names_summary(names);
    g_autofree char *idle = units_format_duration(nodeset_idle_ms(engine, nodeset));
    incident_present(engine, topic, (struct trouble){.count = (int)names->len},
                     "%s: still up after twice the idle time of %s with no job; freshet check "
                     "may say why Slurm does not power %s down",
                     list, idle, names->len == 1 ? "it" : "them");
}

void waste_find(struct engine *engine)
{
    EACH (const struct cloud, cloud, engine->clouds) {
        look_at_cloud(engine, cloud);
        look_at_groups(engine, cloud);
    }
    EACH (const struct nodeset, nodeset, engine->nodesets)
        look_at_nodeset(engine, nodeset);
}

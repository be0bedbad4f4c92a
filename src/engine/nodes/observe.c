/* Takes in what a view of Slurm, or a hook, says of the nodes. Only a hook can be newer than a
 * view. */
#include <string.h>

#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

/* A node that we have just returned to service is often about to get a job. */
#define REPAIR_DELAY_MS (10 * SECOND_MS)
/* A read can show a node booting, and its instance be launched, before the hook comes. */
#define HOOK_LAG_MS MINUTE_MS

static void mark_running_nodes(struct engine *engine)
{
    const struct slurm_link *slurm = engine->slurm;
    engine->running_marked_read = slurm->reads;
    EACH_JOB (job, slurm->view) {
        if (job->state != JOB_RUNNING)
            continue;
        g_autoptr(GPtrArray) nodes = nodes_in(engine, job->nodes);
        EACH (struct node, node, nodes)
            node->running_read = slurm->reads;
    }
}

bool node_runs_a_job(struct engine *engine, const struct node *node)
{
    if (engine->slurm->view->job_error)
        return node->slurm.base == NODE_BASE_BUSY;
    if (engine->running_marked_read != engine->slurm->reads)
        mark_running_nodes(engine);
    return node->running_read == engine->slurm->reads;
}

/* Slurm leaves NOT_RESPONDING on a powered-down node that timed out, or was undrained or resumed.
 * After a reconfigure or a restart of the controller, such a node gets no job. */
static void observe_stale_silence(struct engine *engine, struct node *node)
{
    unsigned both = NODE_POWERED_DOWN | NODE_NOT_RESPONDING;
    if ((node->slurm.flags & both) != both)
        node->repair_ms = 0;
    else if (node->changed || !node->repair_ms)
        node->repair_ms = engine->now_ms + (node->changed ? REPAIR_DELAY_MS : 0);
}

/* Unless the power-down is known to have been asked for, Slurm may have found the node idle. */
static void observe_suspension(struct node *node, const struct slurm_node *seen)
{
    if (node->is_static && node->instance && node->instance->row.state == INSTANCE_RUNNING &&
        slurm_node_asleep(seen) && !node->powered_down_by_us &&
        !(node->slurm.flags & NODE_POWER_DOWN))
        node->suspended_static = true;
}

static void node_observe(struct engine *engine, struct node *node, const struct slurm_node *seen)
{
    bool was_booting = node->known && node_booting(node);
    observe_suspension(node, seen);
    hold_observe(engine, node, seen);
    node->known = true;
    node->slurm = *seen;
    node->hold = node_hold(node);
    if (node->hold != HOLD_FAULT || !node->faulty_ms)
        node->faulty_ms = node->hold == HOLD_FAULT ? engine->now_ms : 0;
    observe_stale_silence(engine, node);
    node->hooked = node->changed = false;
    if (node->instance)
        instance_follow_node(engine, node);
    node_observe_notice(engine, node);
    node_observe_loss(engine, node);
    if (node_booting(node) && !was_booting) {
        node->wanted_ms = engine->now_ms;
        node->booting_at_start = engine->slurm->good_read == 0;
    } else if (!node_booting(node) && (node_asleep(node) || node_registered(node))) {
        demand_note_boot_over(node);
        node->booting_at_start = false;
        node->wanted_ms = 0;
    }
}

/* The node's text has to move to the new view even where its state is older than a hook's word. */
static void take_in_node(struct engine *engine, struct node *node, const struct slurm_node *seen)
{
    if (node->hooked && node->hooked_read >= engine->slurm->reads) {
        node->slurm.address = seen->address;
        node->slurm.reason = seen->reason;
        node->slurm.shape = seen->shape;
        node->slurm.state = seen->state;
        node->slurm.notice = seen->notice;
        return;
    }
    bool was_gated = node->known && !node->changed && !node->open && node->hold == HOLD_OURS &&
                     (node->slurm.flags & NODE_POWERED_DOWN);
    node_observe(engine, node, seen);
    if (was_gated && node->hold == HOLD_NONE)
        node->nodeset->resumed_by_admin = true;
}

static void report_nodes(struct engine *engine, const GPtrArray *names, const char *kind,
                         const char *what)
{
    if (names->len == 0)
        return;
    g_autofree char *list = names_summary(names);
    outbox_tell(engine, kind, (struct about){.count = (int)names->len, .warning = true}, "%s: %s",
                list, what);
}

/* The jobs of a node that Slurm itself took out of service need not sit out its requeue delay
 * either. Only the `old` view, which may be NULL, still shows them there. */
static void take_in_nodes(struct engine *engine, const struct slurm_view *old)
{
    const struct slurm_link *slurm = engine->slurm;
    g_autoptr(GHashTable) set_down = g_hash_table_new(NULL, NULL);
    GArray *seen = slurm->view->nodes;
    g_ptr_array_set_size(engine->view_nodes, (int)seen->len);
    EACH (struct node, node, engine->nodes)
        node->slurm.shape = NULL;
    for (guint i = 0; i < seen->len; i++) {
        const struct slurm_node *one = &g_array_index(seen, struct slurm_node, i);
        /* Slurm lists its nodes in the same order every time. */
        struct node *node = engine->view_nodes->pdata[i];
        if (!node || strcmp(node->name, one->name) != 0)
            node = engine_node(engine, one->name);
        engine->view_nodes->pdata[i] = node;
        if (!node)
            continue;
        bool was_busy = node->slurm.base == NODE_BASE_BUSY && node->hold == HOLD_NONE;
        take_in_node(engine, node, one);
        if (was_busy && node->hold == HOLD_SLURM)
            g_hash_table_add(set_down, node);
    }
    if (old && g_hash_table_size(set_down) > 0)
        displace_jobs_on(engine, old, set_down);
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    EACH (struct node, node, engine->nodes) {
        if (node->slurm.shape)
            continue;
        if (node->known || slurm->good_read == 0)
            g_ptr_array_add(missing, (char *)node->name);
        node->known = node->hooked = node->changed = false;
        node->hold = HOLD_NONE;
        node->slurm = (struct slurm_node){.name = node->name, .address = node->name, .reason = ""};
    }
    report_nodes(engine, missing, "unknown-nodes",
                 "Slurm does not show these nodes; are they in slurm.conf, and on 22.05 is "
                 "PrivateData=cloud set?");
}

/* What a node's own record does not show. */
static void mark_claims_on_nodes(struct engine *engine)
{
    const struct slurm_view *view = engine->slurm->view;
    g_autoptr(GHashTable) reserved = g_hash_table_new(NULL, NULL);
    engine->any_noticed_or_fenced = false;
    EACH (struct node, node, engine->nodes) {
        engine->any_noticed_or_fenced |= node->slurm.notice.kind != NOTICE_NONE;
        node->fenced_ms = 0;
    }
    for (guint i = 0; i < view->reservations->len; i++) {
        const struct reservation *each = &g_array_index(view->reservations, struct reservation, i);
        int64_t fenced_ms = fence_start_ms(each->name);
        engine->any_noticed_or_fenced |= fenced_ms != 0;
        g_autoptr(GPtrArray) nodes = nodes_in(engine, each->nodes);
        EACH (struct node, node, nodes) {
            if (fenced_ms)
                node->fenced_ms = fenced_ms;
            else
                g_hash_table_add(reserved, node);
        }
    }
    EACH (struct node, node, engine->nodes) {
        bool was_reserved = node->reserved;
        node->reserved = view->reservations->len > 0 && g_hash_table_contains(reserved, node);
        node->drew_reservation =
            node->reserved && node->hold == HOLD_NONE &&
            (node->drew_reservation || (!was_reserved && node->nodeset->gated));
        node->has_suspended_job = false;
    }
    EACH_JOB (job, view) {
        if (!job->suspended)
            continue;
        g_autoptr(GPtrArray) nodes = nodes_in(engine, job->nodes);
        EACH (struct node, node, nodes)
            node->has_suspended_job = true;
    }
}

void nodes_observe(struct engine *engine, const struct slurm_view *old)
{
    take_in_nodes(engine, old);
    mark_claims_on_nodes(engine);
    odd_states_tell(engine);
}

void nodes_observe_nothing(struct engine *engine)
{
    EACH (struct node, node, engine->nodes)
        node->hooked &= node->hooked_read >= engine->slurm->reads;
}

/* An administrator who resumes a node that the breaker drained is asking for a try. */
void nodesets_probe_resumed(struct engine *engine, struct moment now)
{
    EACH (struct nodeset, nodeset, engine->nodesets) {
        if (nodeset->resumed_by_admin && !engine->observe)
            engine_retry(engine, nodeset->config->name, now, NULL);
        nodeset->resumed_by_admin = false;
    }
}

bool node_was_asked_for_again(const struct node *node)
{
    return node->instance && node->hooked_ms &&
           node->hooked_ms > node->instance->row.launched_ms + HOOK_LAG_MS;
}

void node_note_hook(struct engine *engine, struct node *node)
{
    node->hooked_ms = engine->now_ms;
    bool timed_out = engine->now_ms >= node->wanted_ms + engine->settings.resume_timeout_ms;
    if (node_was_asked_for_again(node) || (!node->instance && timed_out))
        node->wanted_ms = engine->now_ms;
    if (!node->known || !node_booting(node)) {
        node->wanted_ms = engine->now_ms;
        node->slurm.base = NODE_BASE_IDLE;
        node->slurm.flags = (node->slurm.flags & NODE_DRAIN) | NODE_POWERING_UP;
    }
    node->known = node->hooked = true;
    node->hooked_read = engine->slurm->reads;
}

void node_note_hooked_job(struct node *node)
{
    if (node->hooked)
        node->slurm.base = NODE_BASE_BUSY;
}

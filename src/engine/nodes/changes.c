/* Decides what each node's state in Slurm should become. An administrator's drain or down is never
 * lifted or overwritten, and a node that is booting is never drained. */
#include <string.h>

#include "base/text.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

/* Under a SuspendRate, nodes can wait long for a power-down, and take no job meanwhile. */
#define MAX_REPAIRS_AT_ONCE 500
#define UNCOUNTED INT_MAX
#define CODE_JOB_GONE "JobGone"

static void power_down(struct batch *batch, const struct node *node, const char *reason)
{
    if (!node_has_address(node) && !node->instance)
        batch_add(batch, CHANGE_ADDRESS, node->name, PLACEHOLDER_ADDRESS, 0);
    /* Without DOWN, a job on a machine that is gone would stay COMPLETING. */
    bool sets_down = node_lost(node) && !node_booting(node) && node->slurm.base != NODE_BASE_DOWN;
    if (sets_down)
        batch_add(batch, CHANGE_DOWN, node->name, reason, 0);
    /* Calling a reboot off erases the Reason. It ends the DOWN too, once the reboot is issued. */
    if (!sets_down || !(node->slurm.flags & NODE_REBOOT))
        batch_add(batch, CHANGE_POWER_DOWN_FORCE, node->name, reason, 0);
}

static void power_down_for(struct batch *batch, const struct node *node, const char *code,
                           const char *text)
{
    g_autofree char *reason = reason_new(code, text);
    power_down(batch, node, reason);
}

/* The same few reasons serve thousands of nodes, so the last one is kept. */
struct reason_cache {
    struct blame blame;
    char *reason;
};

static void fail_node(struct engine *engine, struct batch *batch, const struct node *node,
                      struct reason_cache *cache)
{
    struct blame blame = node_blame(engine, node);
    if (node_lost(node)) {
        power_down_for(batch, node, blame.code, blame.message);
    } else if (node->verdict == NODE_LET_GO) {
        g_autofree char *text = g_strdup_printf("let go, as its job could not get its %s nodes",
                                                blame.nodeset->config->name);
        power_down_for(batch, node, "JobIncomplete", text);
    } else {
        if (!cache->reason || cache->blame.nodeset != blame.nodeset ||
            cache->blame.pool != blame.pool || cache->blame.cause != blame.cause) {
            g_free(cache->reason);
            *cache = (struct reason_cache){blame, blame_reason(engine, &blame)};
        }
        power_down(batch, node, cache->reason);
    }
}

static bool node_abandoned(struct engine *engine, const struct node *node)
{
    if (!node_booting(node) || node->slurm.base != NODE_BASE_IDLE || node_kept_up(node))
        return false;
    if (!node->instance)
        return node->had_job;
    /* A requeued or resubmitted job often lands on the same nodes a moment later. */
    return node->instance->row.for_job && node->instance->row.state == INSTANCE_BOOTING &&
           due_or_wake_at(engine, node->jobless_ms + engine->config->reconcile.interval_ms);
}

static bool node_out_of_time(struct engine *engine, const struct node *node)
{
    return !engine->observe && node_booting(node) && node_needs_instance(node) &&
           due_or_wake_at(engine, node_deadline_ms(engine, node));
}

/* A boot timeout is judged on a view that was read after it. */
static void watch_boot_timeout(struct engine *engine, const struct node *node)
{
    if (due_or_wake_at(engine, node_boot_deadline_ms(node)))
        slurm_request_read(engine);
}

/* An idle one stays a while, so that an administrator can keep it to look at, and so that a fault
 * of the image does not buy one instance after another. */
static void decide_faulty(struct engine *engine, struct batch *batch, const struct node *node)
{
    if (!node->instance || node->slurm.base != NODE_BASE_IDLE ||
        !due_or_wake_at(engine, node->faulty_ms + engine->config->reconcile.orphan_age_ms))
        return;
    g_autofree char *text = g_strconcat("its machine was drained: ", node->slurm.reason, NULL);
    g_autofree char *reason = reason_new("MachineFault", text);
    batch_add(batch, CHANGE_POWER_DOWN, node->name, reason, 0);
}

static bool loss_holds_jobs(const struct node *node)
{
    return node_lost(node) && node->slurm.base != NODE_BASE_DOWN &&
           (node->slurm.base == NODE_BASE_BUSY || (node->slurm.flags & NODE_COMPLETING));
}

static void decide_awake(struct engine *engine, struct batch *batch, struct node *node,
                         struct reason_cache *cache)
{
    const struct retirement *retirement = node_retirement(engine, node);
    bool jobs_known = !engine->slurm->view->job_error;
    if ((node->slurm.flags & NODE_POWER_DOWN) && !loss_holds_jobs(node))
        return;
    if (node_lost(node) || (jobs_known && node->verdict != NODE_STAYS) ||
        node_out_of_time(engine, node))
        fail_node(engine, batch, node, cache);
    else if (node->hold == HOLD_REBOOT)
        watch_boot_timeout(engine, node);
    else if (node->hold == HOLD_FAULT)
        decide_faulty(engine, batch, node);
    else if (node->slurm.base == NODE_BASE_DOWN || node->hold == HOLD_SLURM)
        power_down_for(batch, node, "NodeDown",
                       "Slurm set it down; it gets a new instance when needed");
    else if (node_abandoned(engine, node))
        power_down_for(batch, node, CODE_JOB_GONE, "let go, as its job left while it was booting");
    else if (retirement)
        node_retire(batch, node, retirement);
    else if (node->hold == HOLD_OURS && node->instance && !node_notice_is_unproven(node))
        batch_add(batch, CHANGE_UNDRAIN, node->name, NULL, 0);
    else if (node->warm && node_registered(node))
        node_keep_warm(engine, batch, node);
    else
        watch_boot_timeout(engine, node);
}

static void decide_closed(struct batch *batch, const struct node *node)
{
    const char *reason = node->nodeset->gate_reason;
    bool current = (node->slurm.flags & NODE_DRAIN) && (strcmp(node->slurm.reason, reason) == 0 ||
                                                        node->drain_hash == g_str_hash(reason));
    if (!current)
        batch_add(batch, CHANGE_DRAIN, node->name, reason, 0);
}

/* RESUME skips the rest of SuspendTimeout, which is safe once the old instance is gone. A change of
 * the Comment erases our Reason by then, so a notice there has to stand for it. */
static void decide_powering_down(struct engine *engine, struct batch *batch,
                                 const struct node *node)
{
    g_autofree char *code = reason_code(node->slurm.reason);
    bool may_hurry = engine->config->breaker.enabled || g_strcmp0(code, CODE_REPAIR) == 0;
    bool ours = code || node->hold != HOLD_NONE || node->slurm.notice.kind;
    if (ours && !node->previous && may_hurry)
        batch_add(batch, CHANGE_RESUME, node->name, NULL, 0);
}

static bool static_node_is_due(struct engine *engine, const struct node *node)
{
    /* With the breaker off, nothing else keeps a static node from failing again at once. */
    int64_t pause_ms = engine->config->breaker.enabled ? 0 : engine->config->breaker.cooldown_ms;
    return !node->suspended_static && due_or_wake_at(engine, node->failed_ms + pause_ms);
}

/* Slurm accepts a late slurmd on a node that is powered down, and with ReturnToService=2 even on
 * one that is DOWN. Only a drain keeps jobs off an instance that is about to be terminated. */
static bool keep_jobs_off_failed_boot(struct engine *engine, struct batch *batch,
                                      const struct node *node)
{
    const struct instance *failed = node->previous;
    if (!failed || !failed->may_register || (node->slurm.flags & NODE_POWERING_DOWN) ||
        due_or_wake_at(engine, failed->console_due_ms))
        return false;
    if (!(node->slurm.flags & NODE_DRAIN))
        batch_add(batch, CHANGE_DRAIN, node->name,
                  "(Code:BootFailed)" MARK "reading the console of its failed instance", 0);
    return true;
}

static bool may_repair(const struct engine *engine, int *repairs_left)
{
    if (*repairs_left == UNCOUNTED) {
        *repairs_left = MAX_REPAIRS_AT_ONCE;
        EACH (const struct node, node, engine->nodes)
            *repairs_left -= (node->slurm.flags & NODE_POWER_DOWN) && !node->instance;
    }
    return --*repairs_left >= 0;
}

static void decide_open(struct engine *engine, struct batch *batch, const struct node *node,
                        int *repairs_left)
{
    if (node->slurm.flags & NODE_POWERING_DOWN)
        decide_powering_down(engine, batch, node);
    /* Asked for while it was booting. Slurm would never let its next machine go. */
    else if (node->slurm.flags & NODE_REBOOT)
        batch_add(batch, CHANGE_POWER_DOWN, node->name,
                  "(Code:" CODE_REPAIR ")" MARK "it has no machine to reboot", 0);
    else if (node->hold != HOLD_NONE)
        batch_add(batch, CHANGE_IDLE, node->name, NULL, 0);
    else if (node_kept_up(node) && static_node_is_due(engine, node))
        batch_add(batch, CHANGE_POWER_UP, node->name, NULL, 0);
    /* Only a power-down clears the flag for good. */
    else if (node->repair_ms && due_or_wake_at(engine, node->repair_ms) &&
             may_repair(engine, repairs_left))
        batch_add(batch, CHANGE_POWER_DOWN, node->name,
                  "(Code:" CODE_REPAIR ")" MARK "clearing a stale NOT_RESPONDING", 0);
}

void node_changes_decide(struct engine *engine, struct batch *batch)
{
    struct reason_cache cache = {0};
    int repairs_left = UNCOUNTED;
    EACH (struct node, node, engine->nodes) {
        if (!node->known || node->hooked || node->changed || node->slurm.base == NODE_BASE_OTHER)
            continue;
        bool busy = node->slurm.base == NODE_BASE_BUSY;
        if (node->slurm.notice.is_whole_comment && node_asleep(node) && !node->previous)
            batch_add(batch, CHANGE_CLEAR_COMMENT, node->name, NULL, 0);
        if (node->erased_reason) {
            batch_add(batch, node->erased_drain ? CHANGE_DRAIN : CHANGE_DOWN, node->name,
                      node->erased_reason, 0);
        } else if (node->hold == HOLD_ADMIN) {
            /* DOWN frees the jobs, and under the administrator's own Reason it keeps the drain. */
            if (loss_holds_jobs(node) && *node->slurm.reason)
                batch_add(batch, CHANGE_DOWN, node->name, node->slurm.reason, 0);
        } else if (!node_asleep(node)) {
            decide_awake(engine, batch, node, &cache);
        } else if (busy) {
            /* Slurm is powering its job's nodes up one by one, and this one is next. */
            if (node->failed_job && !engine->slurm->view->job_error)
                fail_node(engine, batch, node, &cache);
        } else if (!(node->slurm.flags & (NODE_POWER_UP | NODE_POWER_DOWN))) {
            if (keep_jobs_off_failed_boot(engine, batch, node))
                continue;
            if (node->open)
                decide_open(engine, batch, node, &repairs_left);
            else
                decide_closed(batch, node);
        }
    }
    g_free(cache.reason);
}

static void tell_change(struct engine *engine, const struct slurm_change *change)
{
    static const struct {
        const char *kind;
        const char *verb;
    } words[] = {
        [CHANGE_DRAIN] = {"drain", "draining"},
        [CHANGE_DOWN] = {"node-down", "setting down"},
        [CHANGE_POWER_DOWN] = {"power-down", "powering down"},
        [CHANGE_POWER_DOWN_FORCE] = {"node-failed", "taking out of service"},
        [CHANGE_UNDRAIN] = {"undrain", "undraining"},
        [CHANGE_RESUME] = {"resume", "returning to service"},
        [CHANGE_POWER_UP] = {"power-up", "powering up"},
        [CHANGE_IDLE] = {"undrain", "undraining"},
    };
    const char *text = change->text ? change->text : "";
    g_autofree char *code = reason_code(text);
    g_autofree char *list = names_summary(change->targets);
    const struct node *first = engine_node(engine, change->targets->pdata[0]);
    struct about about = {first->nodeset, .code = code, .count = (int)change->targets->len,
                          .action = true};
    bool ends_down = change->kind == CHANGE_IDLE && first->slurm.base == NODE_BASE_DOWN;
    enum slurm_change_kind kind = ends_down ? CHANGE_RESUME : change->kind;
    outbox_tell(engine, words[kind].kind, about, "%s %s%s%s", words[kind].verb, list,
                *text ? ": " : "", text);
}

void node_change_begins(struct engine *engine, const struct slurm_change *change)
{
    if (change->kind == CHANGE_ADDRESS || change->kind == CHANGE_CLEAR_COMMENT)
        return;
    tell_change(engine, change);
    if (engine->observe)
        return;
    g_autoptr(GHashTable) failing = g_hash_table_new(NULL, NULL);
    EACH (char, name, change->targets) {
        struct node *node = engine_node(engine, name);
        node->changed = true;
        if (change->kind == CHANGE_DRAIN && !node_retirement(engine, node))
            displaced_note_drain(engine, node->nodeset);
        node->powered_down_by_us |=
            change->kind == CHANGE_POWER_DOWN || change->kind == CHANGE_POWER_DOWN_FORCE;
        node->drain_hash = change->kind == CHANGE_DRAIN ? g_str_hash(change->text) : 0;
        if (change->kind != CHANGE_DOWN && change->kind != CHANGE_POWER_DOWN_FORCE)
            continue;
        node->failed_ms = engine->now_ms;
        node->job_had_left = g_str_has_prefix(change->text, "(Code:" CODE_JOB_GONE ")");
        if (node->hold != HOLD_ADMIN && (node->slurm.flags & NODE_REBOOT))
            node_note_reboot_called_off(engine, node);
        if (node->slurm.base == NODE_BASE_BUSY)
            g_hash_table_add(failing, node);
        if (node->hold == HOLD_ADMIN && node->loss) {
            text_replace(&node->loss->kept_reason, change->text);
            outbox_save(engine, ROW_NODE, node->loss);
        }
    }
    if (g_hash_table_size(failing) > 0)
        displace_jobs_on(engine, engine->slurm->view, failing);
}

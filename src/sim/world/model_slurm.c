/* The model Slurm's nodes: their power loop, and what each update does to them. */
#include "sim/world/model_slurm.h"

#include "base/each.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "sim/world/model_jobs.h"
#include "sim/world/model_reboot.h"
#include "sim/world/model_reservation.h"

#define SLURMD_TIMEOUT_MS (300 * SECOND_MS)
#define ASLEEP (NODE_POWERED_DOWN | NODE_POWERING_DOWN)

static void on_tick(void *owner, void *unused);

static void node_free(struct model_node *node)
{
    g_free(node->name);
    g_free(node->nodeset);
    g_free(node->reason);
    g_free(node->failure);
    g_ptr_array_unref(node->jobs);
    g_free(node);
}

struct model_slurm *model_slurm_new(struct timeline *timeline, hook_fn *hook, void *hook_owner)
{
    struct model_slurm *slurm = g_new(struct model_slurm, 1);
    *slurm = (struct model_slurm){
        .timeline = timeline,
        .scheduling = true,
        .resume_timeout_ms = 10 * MINUTE_MS,
        .suspend_time_ms = 2 * MINUTE_MS,
        .suspend_timeout_ms = 30 * SECOND_MS,
        .nodes = g_ptr_array_new_with_free_func((GDestroyNotify)node_free),
        .jobs = g_ptr_array_new_with_free_func((GDestroyNotify)model_job_free),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .strings = g_string_chunk_new(1024),
        .hook = hook,
        .hook_owner = hook_owner,
    };
    timeline_after(timeline, SECOND_MS / 2, on_tick, slurm, NULL);
    return slurm;
}

void model_slurm_free(struct model_slurm *slurm)
{
    g_ptr_array_unref(slurm->nodes);
    g_ptr_array_unref(slurm->jobs);
    g_hash_table_unref(slurm->by_name);
    g_string_chunk_free(slurm->strings);
    g_free(slurm);
}

struct model_node *model_slurm_add_node(struct model_slurm *slurm, const char *name,
                                        const char *nodeset, int cpus)
{
    struct model_node *node = g_new0(struct model_node, 1);
    node->name = g_strdup(name);
    node->nodeset = g_strdup(nodeset);
    node->flags = nodeset ? NODE_CLOUD | NODE_POWERED_DOWN : 0;
    node->shape = (struct node_shape){
        MODEL_PARTITION, g_string_chunk_insert_const(slurm->strings, nodeset ? nodeset : ""), "",
        cpus, 1024};
    node->jobs = g_ptr_array_new();
    node->index = slurm->nodes->len;
    g_ptr_array_add(slurm->nodes, node);
    g_hash_table_insert(slurm->by_name, node->name, node);
    return node;
}

struct model_node *model_slurm_node(const struct model_slurm *slurm, const char *name)
{
    struct model_node *node = g_hash_table_lookup(slurm->by_name, name);
    return node && !node->removed ? node : NULL;
}

struct model_job *model_slurm_job(const struct model_slurm *slurm, const char *label)
{
    guint64 id = 0;
    if (!slurm->jobs->len || !g_ascii_string_to_unsigned(label, 10, 1, slurm->jobs->len, &id, NULL))
        return NULL;
    return slurm->jobs->pdata[id - 1];
}

bool model_node_works(const struct model_node *node)
{
    const struct model_instance *instance = node->instance;
    if (!instance)
        return !node->nodeset;
    const char *host = node->address ? node->address : node->name;
    return model_instance_works(instance) &&
           (g_str_equal(host, instance->address) || g_str_equal(host, instance->id) ||
            g_strcmp0(host, instance->name) == 0);
}

bool model_node_in_service(const struct model_node *node)
{
    return !node->removed && !node->down && !(node->flags & NODE_DRAIN);
}

void model_node_changed(struct model_slurm *slurm, struct model_node *node)
{
    if (slurm->pacer.owner)
        slurm->pacer.node_changed(slurm->pacer.owner, node);
}

static void set_address(struct model_slurm *slurm, struct model_node *node, const char *address)
{
    node->address = address ? g_string_chunk_insert_const(slurm->strings, address) : NULL;
}

static void set_flags(struct model_node *node, unsigned set, unsigned clear)
{
    node->flags = (node->flags & ~clear) | set;
}

static void set_down(struct model_slurm *slurm, struct model_node *node)
{
    node->down = true;
    model_jobs_evict(slurm, node);
}

static void finish_power_down(struct model_slurm *slurm, struct model_node *node)
{
    set_flags(node, NODE_POWERED_DOWN, NODE_POWERING_DOWN | NODE_POWERING_UP | NODE_POWER_DOWN);
    node->unschedulable = false;
    node->instance = NULL;
    node->asleep_since_ms = slurm->timeline->now_ms;
    if (slurm->modern)
        node->address = NULL;
}

void model_slurm_configure(struct model_slurm *slurm, const struct config *config)
{
    EACH (struct model_node, node, slurm->nodes) {
        node->removed = node->nodeset != NULL;
        node->is_static = false;
    }
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        EACH (const char, name, nodeset->nodes) {
            struct model_node *node = g_hash_table_lookup(slurm->by_name, name);
            if (node)
                node->removed = false;
            else
                model_slurm_add_node(slurm, name, nodeset->name, nodeset->cpus);
        }
        EACH (const char, name, nodeset->static_nodes)
            model_slurm_node(slurm, name)->is_static = true;
    }
    EACH (struct model_node, node, slurm->nodes)
        if (node->removed) {
            set_down(slurm, node);
            finish_power_down(slurm, node);
            set_flags(node, 0, ~(unsigned)(NODE_CLOUD | NODE_POWERED_DOWN));
            node->down = false;
            node->admin_since_ms = 0;
            node->reserved = false;
            node->reboot.stage = REBOOT_NONE;
        }
    model_slurm_reconfigure(slurm);
}

void model_slurm_reconfigure(struct model_slurm *slurm)
{
    timeline_note(slurm->timeline, "slurm: reconfigured");
    EACH (struct model_node, node, slurm->nodes) {
        if (!(node->flags & NODE_POWERED_DOWN))
            continue;
        node->unschedulable |= (node->flags & NODE_NOT_RESPONDING) != 0;
        set_address(slurm, node, slurm->conf_address);
    }
}

void model_slurm_register(struct model_slurm *slurm, struct model_node *node,
                          struct model_instance *instance)
{
    timeline_note(slurm->timeline, "slurm: %s registers as %s", instance->id, node->name);
    if (node->flags & NODE_POWERING_DOWN)
        return;
    set_flags(node, 0, NODE_POWERED_DOWN | NODE_POWERING_UP | NODE_NOT_RESPONDING);
    if (slurm->modern)
        set_address(slurm, node, instance->address);
    node->instance = instance;
    node->unschedulable = false;
    node->boot_s = timeline_wall_s(slurm->timeline);
    node->registered_ms = node->heard_ms = node->busy_ms = slurm->timeline->now_ms;
    if (model_node_in_service(node))
        g_clear_pointer(&node->reason, g_free);
    model_node_changed(slurm, node);
}

/* A reason that keeps the node out of service stays; newer releases add their own to it. */
static void give_up_on(struct model_slurm *slurm, struct model_node *node, const char *reason)
{
    timeline_note(slurm->timeline, "slurm: %s down: %s", node->name, reason);
    bool keeps = node->reason && !model_node_in_service(node);
    g_autofree char *text =
        keeps ? g_strconcat(node->reason, slurm->modern ? " : " : NULL, reason, NULL) : NULL;
    text_replace(&node->reason, keeps ? text : reason);
    set_down(slurm, node);
}

static void begin_power_up(struct model_slurm *slurm, struct model_node *node)
{
    set_flags(node, NODE_POWERING_UP | NODE_NOT_RESPONDING, NODE_POWERED_DOWN | NODE_POWER_UP);
    node->power_since_ms = slurm->timeline->now_ms;
    node->was_served = false;
}

static void begin_power_down(struct model_slurm *slurm, struct model_node *node)
{
    timeline_note(slurm->timeline, "slurm: %s powering down", node->name);
    bool ends_drain = node->flags & NODE_POWER_DOWN || slurm->idle_on_node_suspend;
    if (ends_drain)
        set_flags(node, 0, NODE_DRAIN);
    node->down &= !slurm->idle_on_node_suspend;
    if (model_node_in_service(node) || (ends_drain && !node->downed_by_admin))
        node->admin_since_ms = 0;
    set_flags(node, NODE_POWERING_DOWN, NODE_POWER_DOWN | NODE_NOT_RESPONDING);
    node->power_since_ms = slurm->timeline->now_ms;
    node->instance = NULL;
    node->shown_off = false;
}

static void ping(struct model_slurm *slurm, struct model_node *node)
{
    if (model_node_works(node)) {
        node->heard_ms = slurm->timeline->now_ms;
        set_flags(node, 0, NODE_NOT_RESPONDING);
    }
    int64_t silent_ms = slurm->timeline->now_ms - node->heard_ms;
    if (silent_ms > SLURMD_TIMEOUT_MS / 3)
        set_flags(node, NODE_NOT_RESPONDING, 0);
    if (silent_ms > SLURMD_TIMEOUT_MS && !node->down)
        give_up_on(slurm, node, "Not responding");
}

static int64_t suspension_ms(const struct model_slurm *slurm, const struct model_node *node)
{
    if (node->cpus_used > 0 || node->completing_jobs > 0)
        return NEVER_MS;
    if (node->flags & NODE_POWER_DOWN)
        return 0;
    int64_t idle_ms = node->suspend_time_ms ? node->suspend_time_ms : slurm->suspend_time_ms;
    return node->is_static ? NEVER_MS : node->busy_ms + idle_ms;
}

int64_t model_node_due_ms(const struct model_slurm *slurm, const struct model_node *node)
{
    if (node->flags & NODE_POWERED_DOWN)
        return node->cpus_used > 0 || node->flags & (NODE_POWER_UP | NODE_POWER_DOWN) ? 0
                                                                                      : NEVER_MS;
    if (node->flags & NODE_POWERING_DOWN)
        return node->power_since_ms + slurm->suspend_timeout_ms;
    if (node->flags & NODE_POWERING_UP)
        return node->power_since_ms + slurm->resume_timeout_ms + 1;
    bool falls_silent = node->instance && !node->down && !model_instance_works(node->instance);
    return node->reboot.stage || falls_silent ? 0 : suspension_ms(slurm, node);
}

/* Returns whether SuspendProgram or ResumeFailProgram is to run. */
static bool tend(struct model_slurm *slurm, struct model_node *node)
{
    int64_t waited_ms = slurm->timeline->now_ms - node->power_since_ms;
    if (node->flags & NODE_POWERING_DOWN) {
        if (waited_ms >= slurm->suspend_timeout_ms)
            finish_power_down(slurm, node);
        return false;
    }
    if (node->flags & NODE_POWERING_UP) {
        if (waited_ms <= slurm->resume_timeout_ms)
            return false;
        /* 22.05 leaves no trace of an administrator's drain or down. */
        if (!slurm->modern) {
            g_clear_pointer(&node->reason, g_free);
            node->admin_since_ms = 0;
        }
        give_up_on(slurm, node, "ResumeTimeout reached");
        set_flags(node, 0, NODE_DRAIN);
        finish_power_down(slurm, node);
        return true;
    }
    model_reboot_advance(slurm, node);
    if (node->reboot.stage == REBOOT_ISSUED)
        return false;
    if (node->reboot.stage == REBOOT_NONE &&
        slurm->timeline->now_ms >= suspension_ms(slurm, node)) {
        begin_power_down(slurm, node);
        return true;
    }
    if (node->instance)
        ping(slurm, node);
    return false;
}

/* A job that needs no node woken is in no file. 22.05 lists only the nodes that are woken. */
static const char *announce(struct model_slurm *slurm, struct model_job *job)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    job->announced = true;
    EACH (struct model_node, node, job->nodes)
        if (node->flags & NODE_POWERING_UP && node->power_since_ms == slurm->timeline->now_ms)
            g_ptr_array_add(names, node->name);
    if (!names->len)
        return NULL;
    g_autofree char *list = hostlist_compress(names);
    return slurm->modern ? job->node_list : g_string_chunk_insert(slurm->strings, list);
}

static void run_resume_program(struct model_slurm *slurm, const GPtrArray *names,
                               const GPtrArray *candidates)
{
    g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(struct resume_job));
    EACH (struct model_job, job, candidates) {
        if (job->state != JOB_CONFIGURING || job->announced)
            continue;
        struct resume_job entry = {job->id, announce(slurm, job)};
        if (entry.nodes)
            g_array_append_val(jobs, entry);
    }
    g_autofree char *list = hostlist_compress(names);
    timeline_note(slurm->timeline, "slurm: %s powering up", list);
    slurm->hook(slurm->hook_owner, &(struct resume_notice){list, (void *)jobs->data, jobs->len});
}

void model_slurm_tend(struct model_slurm *slurm, const GPtrArray *nodes, const GPtrArray *jobs)
{
    g_autoptr(GPtrArray) woken = NULL;
    bool nudge = false;
    EACH (struct model_node, node, nodes) {
        if (!node->nodeset || node->removed)
            continue;
        if (node->flags & NODE_POWER_DOWN && node->cpus_used == 0)
            set_flags(node, 0, NODE_POWERED_DOWN);
        if (!(node->flags & NODE_POWERED_DOWN)) {
            nudge |= tend(slurm, node);
        } else if (node->cpus_used > 0 || node->flags & NODE_POWER_UP) {
            begin_power_up(slurm, node);
            woken = woken ? woken : g_ptr_array_new();
            g_ptr_array_add(woken, node->name);
        } else {
            model_reboot_advance(slurm, node);
        }
    }
    if (woken)
        run_resume_program(slurm, woken, jobs);
    if (nudge)
        slurm->hook(slurm->hook_owner, NULL);
}

/* The power loop runs before the scheduler, so a node is MIXED+POWERED_DOWN for a second. */
static void on_tick(void *owner, G_GNUC_UNUSED void *unused)
{
    struct model_slurm *slurm = owner;
    if (slurm->pacer.owner)
        return;
    model_slurm_tend(slurm, slurm->nodes, slurm->jobs);
    model_reservation_advance(slurm);
    model_jobs_advance(slurm);
    timeline_after(slurm->timeline, SECOND_MS, on_tick, slurm, NULL);
}

static void request_power_down(struct model_slurm *slurm, struct model_node *node, bool force)
{
    model_reboot_cancel(node);
    if (node->flags & NODE_POWERING_DOWN)
        return;
    if (force)
        model_jobs_evict(slurm, node);
    node->unschedulable |= node->cpus_used == 0;
    if (force || node->down)
        set_flags(node, 0, NODE_POWERING_UP);
    /* A job that has just got the node still has it powered up first. */
    if (node->cpus_used == 0) {
        node->shown_off |= slurm->modern && node->flags & NODE_POWERED_DOWN;
        set_flags(node, 0, NODE_POWERED_DOWN);
    }
    set_flags(node, NODE_POWER_DOWN, NODE_POWER_UP);
}

static void end_drain(struct model_slurm *slurm, struct model_node *node)
{
    bool up = !(node->flags & (ASLEEP | NODE_POWERING_UP));
    set_flags(node, 0, NODE_DRAIN);
    node->unschedulable &= !(node->flags & NODE_POWERED_DOWN);
    if (!node->down && (up || !slurm->modern))
        g_clear_pointer(&node->reason, g_free);
}

static void undrain(struct model_slurm *slurm, struct model_node *node)
{
    set_flags(node, node->flags & NODE_POWERED_DOWN ? NODE_NOT_RESPONDING : 0, 0);
    end_drain(slurm, node);
}

static bool set_idle(struct model_slurm *slurm, struct model_node *node)
{
    if (node->cpus_used > 0)
        return false;
    node->down = false;
    end_drain(slurm, node);
    if (!(node->flags & ASLEEP))
        node->busy_ms = slurm->timeline->now_ms;
    return true;
}

static bool resume(struct model_slurm *slurm, struct model_node *node)
{
    if (!node->down && !(node->flags & (NODE_DRAIN | NODE_POWERING_DOWN)))
        return false;
    if (node->down && node->flags & NODE_POWERING_UP)
        node->unschedulable = true;
    if (node->down || (node->flags & NODE_DRAIN && node->flags & ASLEEP))
        set_flags(node, NODE_NOT_RESPONDING, 0);
    if (node->flags & NODE_POWERING_DOWN)
        finish_power_down(slurm, node);
    node->down = false;
    node->reboot.stage = REBOOT_NONE;
    end_drain(slurm, node);
    return true;
}

static bool change_state(struct model_slurm *slurm, struct model_node *node,
                         enum slurm_change_kind kind, const char *reason)
{
    bool has_reason = reason && *reason;
    if (!has_reason && (kind == CHANGE_DRAIN || kind == CHANGE_DOWN))
        return false;
    if (has_reason && kind <= CHANGE_POWER_DOWN_FORCE) {
        text_replace(&node->reason, reason);
        node->reason_s = timeline_wall_s(slurm->timeline);
    }
    if (has_reason && node->flags & NODE_POWERING_UP)
        text_replace(&node->failure, reason);
    switch (kind) {
    case CHANGE_DRAIN:
        set_flags(node, NODE_DRAIN, 0);
        if (node->flags & (NODE_POWERED_DOWN | NODE_POWERING_UP))
            model_jobs_evict(slurm, node);
        return true;
    case CHANGE_DOWN:
        set_down(slurm, node);
        return true;
    case CHANGE_POWER_DOWN:
    case CHANGE_POWER_DOWN_FORCE:
        request_power_down(slurm, node, kind == CHANGE_POWER_DOWN_FORCE);
        return true;
    case CHANGE_UNDRAIN:
        undrain(slurm, node);
        return true;
    case CHANGE_RESUME:
        return resume(slurm, node);
    case CHANGE_IDLE:
    case CHANGE_KEEP_WARM:
        return set_idle(slurm, node);
    default:
        if (node->flags & ASLEEP) {
            set_flags(node, NODE_POWER_UP, 0);
            node->awake_since_ms = slurm->timeline->now_ms;
        }
        return true;
    }
}

static bool change_node(struct model_slurm *slurm, struct model_node *node,
                        const struct slurm_change *change, guint index)
{
    if (slurm_change_is_for_fence(change)) {
        model_fence_change(slurm, change, index);
        return true;
    }
    if (change->kind == CHANGE_INSTANCE)
        return slurm->modern;
    if (change->kind == CHANGE_CLEAR_COMMENT) {
        node->notice = (struct node_notice){NOTICE_NONE};
        /* Any update does that to a node that is neither down nor drained. */
        if (!node->down && !(node->flags & NODE_DRAIN))
            g_clear_pointer(&node->reason, g_free);
        return true;
    }
    if (change->kind != CHANGE_ADDRESS)
        return change_state(slurm, node, change->kind, change->text);
    set_address(slurm, node, change->addresses->pdata[index]);
    return true;
}

bool model_slurm_change(struct model_slurm *slurm, const struct slurm_change *change, guint index)
{
    const char *target = change->targets->pdata[index];
    if (slurm_change_is_for_jobs(change)) {
        struct model_job *job = model_slurm_job(slurm, target);
        return job && model_job_change(slurm, job, change);
    }
    struct model_node *node = model_slurm_node(slurm, target);
    if (!node)
        return false;
    bool accepted = change_node(slurm, node, change, index);
    model_node_changed(slurm, node);
    return accepted;
}

void model_slurm_administer(struct model_slurm *slurm, struct model_node *node,
                            enum slurm_change_kind kind)
{
    const char *verb = kind == CHANGE_DRAIN ? "drains" : kind == CHANGE_DOWN ? "downs" : "resumes";
    timeline_note(slurm->timeline, "admin: %s %s", verb, node->name);
    change_state(slurm, node, kind, ADMIN_REASON);
    node->downed_by_admin = kind == CHANGE_DOWN ||
                            (kind == CHANGE_DRAIN && node->admin_since_ms && node->downed_by_admin);
    node->admin_since_ms = kind == CHANGE_RESUME ? 0 : slurm->timeline->now_ms;
}

void model_slurm_find_fault(struct model_slurm *slurm, struct model_node *node)
{
    if (!node->instance || !model_node_in_service(node) || node->reason)
        return;
    timeline_note(slurm->timeline, "slurm: the Prolog fails on %s", node->name);
    change_state(slurm, node, CHANGE_DRAIN, "Prolog error");
}

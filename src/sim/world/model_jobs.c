#include "sim/world/model_jobs.h"

#include "base/each.h"
#include "base/hostlist.h"

#define REQUEUE_DELAY_S 121
#define SAVE_MS (15 * SECOND_MS)
#define OLD_SLURM_COMPLETING_MS (11 * SECOND_MS)
/* A job that starts again sooner than this after a requeue may get a revoked credential. */
#define CREDENTIAL_MS (2 * SECOND_MS)

static const char *keep(struct model_slurm *slurm, const char *text)
{
    return g_string_chunk_insert_const(slurm->strings, text);
}

static void find_nodes(struct model_slurm *slurm, const char *hostlist, GPtrArray *nodes)
{
    g_ptr_array_set_size(nodes, 0);
    g_autoptr(GPtrArray) names = *hostlist ? hostlist_expand(hostlist, NULL) : g_ptr_array_new();
    g_assert(names);
    EACH (const char, name, names)
        if (model_slurm_node(slurm, name))
            g_ptr_array_add(nodes, model_slurm_node(slurm, name));
}

static const char *spell_features(struct model_slurm *slurm, const struct job_part *parts)
{
    if (parts[1].nodes == 0)
        return keep(slurm, parts[0].nodeset ? parts[0].nodeset : "");
    g_autofree char *text = g_strdup_printf("[%s*%d&%s*%d]", parts[0].nodeset, parts[0].nodes,
                                            parts[1].nodeset, parts[1].nodes);
    return keep(slurm, text);
}

struct model_job *model_jobs_submit(struct model_slurm *slurm, const struct job_spec *spec)
{
    struct model_job *job = g_new0(struct model_job, 1);
    g_ptr_array_add(slurm->jobs, job);
    job->id = slurm->jobs->len;
    char label[12];
    g_snprintf(label, sizeof label, "%u", job->id);
    job->label = g_string_chunk_insert(slurm->strings, label);
    job->spec = *spec;
    for (size_t i = 0; i < G_N_ELEMENTS(spec->parts); i++)
        if (spec->parts[i].nodeset)
            job->spec.parts[i].nodeset = keep(slurm, spec->parts[i].nodeset);
    job->spec.nodes = keep(slurm, spec->nodes ? spec->nodes : "");
    job->required = g_ptr_array_new();
    job->excluded = g_ptr_array_new();
    job->nodes = g_ptr_array_new();
    find_nodes(slurm, job->spec.nodes, job->required);
    int count = (int)job->required->len + spec->parts[0].nodes + spec->parts[1].nodes;
    job->request = (struct job_request){.partitions = MODEL_PARTITION,
                                        .features = spell_features(slurm, spec->parts),
                                        .gres_per_node = "",
                                        .gres_per_job = "",
                                        .required_nodes = job->spec.nodes,
                                        .excluded_nodes = "",
                                        .reservation = "",
                                        .nodes = count,
                                        .cpus = count * MAX(spec->cpus_per_node, 1),
                                        .cpus_per_node = MAX(spec->cpus_per_node, 1)};
    job->request = spec->request ? *spec->request : job->request;
    job->request.time_limit_ms = spec->time_limit_ms;
    job->node_list = job->admin_comment = "";
    job->eligible_s = timeline_wall_s(slurm->timeline);
    timeline_note(slurm->timeline, "user: job %u -N%d -C '%s' -w '%s'%s", job->id, count,
                  job->request.features, job->spec.nodes, spec->no_requeue ? " --no-requeue" : "");
    return job;
}

void model_job_free(struct model_job *job)
{
    if (!job)
        return;
    g_ptr_array_unref(job->required);
    g_ptr_array_unref(job->excluded);
    g_ptr_array_unref(job->nodes);
    g_free(job);
}

static bool is_allocated(const struct model_job *job)
{
    return job->state == JOB_CONFIGURING || job->state == JOB_RUNNING;
}

bool model_job_uses(const struct model_job *job, const struct model_node *node)
{
    return is_allocated(job) && g_ptr_array_find(job->nodes, node, NULL);
}

int model_job_cpus_on(const struct model_job *job, const struct model_node *node)
{
    int threads = node->shape.cpus_per_core;
    int cpus = job->spec.cpus_per_node ? job->spec.cpus_per_node : node->shape.cpus;
    return threads > 1 ? (cpus + threads - 1) / threads * threads : cpus;
}

static void count_use(const struct model_job *job, struct model_node *node, int sign)
{
    node->cpus_used += sign * model_job_cpus_on(job, node);
    node->gpus_used += sign * job->spec.gpus_per_node;
    node->memory_used_mib += sign * job->spec.memory_per_node_mib;
}

static void job_changed(struct model_slurm *slurm, struct model_job *job)
{
    if (slurm->pacer.owner)
        slurm->pacer.job_changed(slurm->pacer.owner, job);
}

static void enter(struct model_slurm *slurm, struct model_job *job, enum slurm_job_state state)
{
    static const char *const names[] = {"pending", "configuring", "running", "completing", "ended"};
    g_autoptr(GPtrArray) node_names = g_ptr_array_new();
    EACH (struct model_node, node, job->nodes)
        g_ptr_array_add(node_names, node->name);
    g_autofree char *list = hostlist_compress(node_names);
    job->node_list = keep(slurm, list);
    job->state = state;
    job->since_ms = slurm->timeline->now_ms;
    timeline_note(slurm->timeline, "slurm: job %u %s %s", job->id, names[state], list);
    EACH (struct model_node, node, job->nodes) {
        node->running_jobs += state == JOB_RUNNING;
        model_node_changed(slurm, node);
    }
    job_changed(slurm, job);
}

static void finish_completing(struct model_slurm *slurm, struct model_job *job)
{
    EACH (struct model_node, node, job->nodes) {
        node->completing_jobs--;
        g_ptr_array_remove(node->jobs, job);
        model_node_changed(slurm, node);
    }
    g_ptr_array_set_size(job->nodes, 0);
    /* This is what overwrites a StartTime that was set too soon. */
    job->eligible_s = timeline_wall_s(slurm->timeline) + REQUEUE_DELAY_S;
    enter(slurm, job, job->end ? JOB_ENDED : JOB_PENDING);
}

/* Ends the allocation, and the job too unless `end` is END_NONE. */
static void vacate(struct model_slurm *slurm, struct model_job *job, enum job_end end)
{
    int64_t now_ms = slurm->timeline->now_ms;
    guint allocated = job->nodes->len;
    job->end = end;
    job->stopped_ms = job->step_ends_ms = 0;
    job->restarts += end == END_NONE;
    job->was_running = job->state == JOB_RUNNING;
    for (guint i = allocated; i-- > 0;) {
        struct model_node *node = job->nodes->pdata[i];
        count_use(job, node, -1);
        node->running_jobs -= job->was_running;
        node->busy_ms = now_ms;
        /* Slurm makes no node available again that it takes for silent, or is to power down. */
        node->unschedulable |=
            (node->flags & NODE_POWERED_DOWN && node->flags & NODE_NOT_RESPONDING) ||
            (node->flags & NODE_POWER_DOWN && node->cpus_used == 0);
        if (node->down || (node->nodeset && !node->instance)) {
            g_ptr_array_remove_index(job->nodes, i);
            g_ptr_array_remove(node->jobs, job);
            model_node_changed(slurm, node);
        } else {
            node->completing_jobs++;
        }
    }
    bool slow = !slurm->modern && job->nodes->len < allocated;
    job->completes_ms = now_ms + (slow ? OLD_SLURM_COMPLETING_MS : 0);
    if (job->nodes->len)
        enter(slurm, job, JOB_COMPLETING);
    else
        finish_completing(slurm, job);
}

bool model_job_outlives(const struct model_slurm *slurm, const struct model_job *job,
                        const struct model_node *node)
{
    return !job->spec.no_requeue || job->requeue_lent ||
           (slurm->requeues_at_boot && !job->spec.interactive &&
            node->flags & (NODE_POWERED_DOWN | NODE_POWERING_UP));
}

void model_jobs_evict(struct model_slurm *slurm, struct model_node *node)
{
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    g_ptr_array_extend(jobs, node->jobs, NULL, NULL);
    EACH (struct model_job, job, jobs) {
        if (is_allocated(job)) {
            vacate(slurm, job, model_job_outlives(slurm, job, node) ? END_NONE : END_NODE_FAIL);
        } else if (node->down) {
            g_ptr_array_remove(job->nodes, node);
            g_ptr_array_remove(node->jobs, job);
            node->completing_jobs--;
        }
    }
}

void model_job_cancel(struct model_slurm *slurm, struct model_job *job)
{
    if (job->end)
        return;
    timeline_note(slurm->timeline, "user: cancels job %u", job->id);
    job->end = END_CANCELLED;
    if (is_allocated(job))
        vacate(slurm, job, END_CANCELLED);
    else if (job->state == JOB_PENDING)
        enter(slurm, job, JOB_ENDED);
}

void model_job_hold(struct model_slurm *slurm, struct model_job *job, bool held)
{
    if (held == (job->held_since_ms != 0))
        return;
    timeline_note(slurm->timeline, "user: %s job %u", held ? "holds" : "releases", job->id);
    job->held_since_ms = held ? slurm->timeline->now_ms : 0;
}

static bool set_start(struct model_slurm *slurm, struct model_job *job, int64_t start_s)
{
    struct timeline *timeline = slurm->timeline;
    if (is_allocated(job))
        return false;
    job->eligible_s = MAX(start_s, timeline_wall_s(timeline));
    int64_t start_ms = MAX(start_s * SECOND_MS - timeline->wall_offset_ms, timeline->now_ms);
    if (job->state == JOB_PENDING && job->was_running && start_ms - job->since_ms < CREDENTIAL_MS)
        timeline_violate(timeline, "job disturbed", "job %u may fail on a revoked credential",
                         job->id);
    return true;
}

/* A job takes a while to save after its TERM. On another signal it exits 0 as soon as it can. */
static bool evict(struct model_slurm *slurm, struct model_job *job, enum slurm_change_kind kind)
{
    int64_t now_ms = slurm->timeline->now_ms;
    if (!is_allocated(job))
        return true;
    if (kind == CHANGE_JOB_FREEZE) {
        job->stopped_ms = job->stopped_ms ? job->stopped_ms : now_ms;
    } else if (kind != CHANGE_JOB_EVICT && kind != CHANGE_JOB_CANCEL) {
        job->signals++;
        if (kind == CHANGE_JOB_SIGNAL_STEPS && !job->step_ends_ms)
            job->step_ends_ms = now_ms + job->spec.step_saves_ms;
        if (!job->stopped_ms && !job->spec.interactive)
            vacate(slurm, job, END_COMPLETED);
    } else if (kind == CHANGE_JOB_EVICT && job->spec.no_requeue) {
        return false;
    } else {
        vacate(slurm, job, kind == CHANGE_JOB_EVICT ? END_NONE : END_CANCELLED);
        job->saves_until_ms = job->was_running ? now_ms + SAVE_MS : 0;
        job->completes_ms = MAX(job->completes_ms, job->saves_until_ms);
    }
    return true;
}

static bool change_job(struct model_slurm *slurm, struct model_job *job,
                       const struct slurm_change *change)
{
    if (slurm_change_evicts(change))
        return evict(slurm, job, change->kind);
    if (job->state == JOB_ENDED)
        return false;
    switch (change->kind) {
    case CHANGE_JOB_REQUEUE:
        if (!is_allocated(job) || (job->spec.no_requeue && !job->requeue_lent))
            return false;
        vacate(slurm, job, END_NONE);
        return true;
    case CHANGE_JOB_MAY_REQUEUE:
        job->requeue_lent = g_str_equal(change->text, "1") && !job->spec.interactive;
        return true;
    case CHANGE_JOB_PRIORITY: /* A requeue costs a job no priority here. */
        return true;
    case CHANGE_JOB_START:
        return set_start(slurm, job, change->start_s);
    case CHANGE_JOB_EXCLUDE:
        if (job->state != JOB_PENDING)
            return false;
        job->request.excluded_nodes = keep(slurm, change->text);
        find_nodes(slurm, change->text, job->excluded);
        return true;
    case CHANGE_JOB_MESSAGE:
        job->messages++;
        job->last_message = keep(slurm, change->text);
        return job->state != JOB_ENDED;
    default:
        job->admin_comment = keep(slurm, change->text);
        return true;
    }
}

bool model_job_change(struct model_slurm *slurm, struct model_job *job,
                      const struct slurm_change *change)
{
    bool accepted = change_job(slurm, job, change);
    job_changed(slurm, job);
    return accepted;
}

int model_node_power_rank(const struct model_node *node)
{
    return node->flags & NODE_POWERED_DOWN ? 2 : node->flags & NODE_POWERING_UP ? 1 : 0;
}

bool model_node_is_open(const struct model_slurm *slurm, const struct model_node *node)
{
    bool silent = model_node_power_rank(node) == 0 && node->flags & NODE_NOT_RESPONDING;
    return node->cpus_used < node->shape.cpus && model_node_in_service(node) && !silent &&
           !node->unschedulable && !(node->reserved && slurm->reservation_begun) &&
           !(node->flags & NODE_POWERING_DOWN) && node->completing_jobs == 0;
}

static bool would_meet_fence(const struct model_slurm *slurm, const struct model_node *node,
                             const struct model_job *job)
{
    int64_t limit_s = job->spec.time_limit_ms / SECOND_MS;
    return node->fenced_s &&
           (!limit_s || timeline_wall_s(slurm->timeline) + limit_s > node->fenced_s);
}

bool model_node_can_take(const struct model_slurm *slurm, const struct model_node *node,
                         const struct model_job *job)
{
    return node->cpus_used + model_job_cpus_on(job, node) <= node->shape.cpus &&
           node->gpus_used + job->spec.gpus_per_node <= node->gpus &&
           node->memory_used_mib + job->spec.memory_per_node_mib <= node->shape.memory_mib &&
           model_node_is_open(slurm, node) && !would_meet_fence(slurm, node, job) &&
           (job->excluded->len == 0 || !g_ptr_array_find(job->excluded, node, NULL));
}

void model_job_allocate(struct model_slurm *slurm, struct model_job *job)
{
    EACH (struct model_node, node, job->nodes) {
        if (node->flags & NODE_POWERED_DOWN && node->cpus_used == 0)
            node->awake_since_ms = slurm->timeline->now_ms;
        count_use(job, node, 1);
        guint at = node->jobs->len;
        while (at > 0 && ((struct model_job *)node->jobs->pdata[at - 1])->id > job->id)
            at--;
        g_ptr_array_insert(node->jobs, (int)at, job);
        g_clear_pointer(&node->reason, g_free);
    }
    job->announced = false;
    job->allocated_ms = slurm->timeline->now_ms;
    enter(slurm, job, JOB_CONFIGURING);
}

static void choose_part(struct model_slurm *slurm, struct model_job *job, struct job_part part)
{
    for (int rank = 0; rank < MODEL_POWER_RANKS && part.nodes > 0; rank++)
        EACH (struct model_node, node, slurm->nodes)
            if (part.nodes > 0 && model_node_power_rank(node) == rank &&
                model_node_can_take(slurm, node, job) &&
                (!part.nodeset || g_strcmp0(part.nodeset, node->nodeset) == 0)) {
                g_ptr_array_add(job->nodes, node);
                part.nodes--;
            }
}

static bool allocate(struct model_slurm *slurm, struct model_job *job)
{
    EACH (struct model_node, node, job->required)
        if (model_node_can_take(slurm, node, job))
            g_ptr_array_add(job->nodes, node);
    choose_part(slurm, job, job->spec.parts[0]);
    choose_part(slurm, job, job->spec.parts[1]);
    if ((int)job->nodes->len < job->request.nodes) {
        g_ptr_array_set_size(job->nodes, 0);
        return false;
    }
    model_job_allocate(slurm, job);
    return true;
}

/* The first job that does not fit blocks the rest, until backfill runs. */
static void schedule(struct model_slurm *slurm)
{
    int64_t now_s = timeline_wall_s(slurm->timeline);
    bool backfill = slurm->timeline->now_ms - slurm->backfilled_ms >= MODEL_BACKFILL_MS;
    if (backfill)
        slurm->backfilled_ms = slurm->timeline->now_ms;
    EACH (struct model_job, job, slurm->jobs)
        if (job->state == JOB_PENDING && !job->held_since_ms && job->eligible_s <= now_s &&
            !allocate(slurm, job) && !backfill)
            return;
}

bool model_job_nodes_work(const struct model_job *job)
{
    EACH (const struct model_node, node, job->nodes)
        if (!model_node_works(node))
            return false;
    return true;
}

static bool all_nodes_registered(const struct model_job *job)
{
    EACH (const struct model_node, node, job->nodes)
        if (model_node_power_rank(node) != 0)
            return false;
    return true;
}

void model_job_advance(struct model_slurm *slurm, struct model_job *job)
{
    int64_t now_ms = slurm->timeline->now_ms;
    bool nodes_up = all_nodes_registered(job);
    bool in_prolog = slurm->prolog && slurm->prolog(slurm->hook_owner, job, nodes_up);
    if (job->state == JOB_CONFIGURING && nodes_up && !in_prolog) {
        job->first_start_ms = job->first_start_ms ? job->first_start_ms : now_ms;
        enter(slurm, job, JOB_RUNNING);
        job->start_s = timeline_wall_s(slurm->timeline);
    } else if (job->state == JOB_RUNNING) {
        if (job->spec.run_ms && !job->stopped_ms && now_ms - job->since_ms >= job->spec.run_ms &&
            model_job_nodes_work(job))
            vacate(slurm, job, END_COMPLETED);
    } else if (job->state == JOB_COMPLETING) {
        if (now_ms >= job->completes_ms && model_job_nodes_work(job))
            finish_completing(slurm, job);
    }
}

int64_t model_job_due_ms(const struct model_job *job)
{
    switch (job->state) {
    case JOB_CONFIGURING:
        return job->prolog.held || all_nodes_registered(job) ? 0 : NEVER_MS;
    case JOB_RUNNING:
        return job->spec.run_ms && !job->stopped_ms ? job->since_ms + job->spec.run_ms : NEVER_MS;
    case JOB_COMPLETING:
        return job->completes_ms;
    default:
        return NEVER_MS;
    }
}

void model_jobs_advance(struct model_slurm *slurm)
{
    EACH (struct model_job, job, slurm->jobs)
        model_job_advance(slurm, job);
    if (slurm->scheduling)
        schedule(slurm);
}

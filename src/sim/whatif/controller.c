#include "sim/whatif/controller.h"

#include "base/each.h"
#include "sim/whatif/backfill.h"
#include "sim/world/model_jobs.h"

/* Of each line. The engine looks no further than at the first few that it could let in. */
#define MAX_PENDING_SHOWN 100
/* How often Slurm looks for nodes that have been idle long enough, unless a node changes. */
#define POWER_SAVE_INTERVAL_MS (10 * SECOND_MS)

/* Timers cannot be cancelled, so only the one that is due at `due_ms` counts. */
struct node_entry {
    struct model_node *node;
    int64_t due_ms;
    bool idles;  /* and `due_ms` is for the end of its idle time */
    bool listed; /* in `due_nodes` */
    bool out_of_service;
};

struct job_entry {
    struct waiting_job waiting;
    guint number;
    int64_t due_ms;
    bool has_nodes; /* and so is in `allocated` */
    bool runs;
    bool awaits_rerun;
};

struct controller {
    struct model_slurm *slurm;
    struct controller_listener listener;
    struct backfill *backfill;
    struct node_entry *nodes;
    GPtrArray *jobs;      /* struct job_entry, by id; NULL once it has ended */
    GPtrArray *allocated; /* struct model_job that have nodes, by id */
    GPtrArray *shown;
    GPtrArray *due_nodes; /* struct model_node, for the next tick */
    GArray *due_jobs;     /* uint32_t ids, likewise */
    GPtrArray *new_jobs;  /* struct model_job that got nodes in the last tick */
    int64_t tick_ms;      /* of the last that has been arranged */
    int64_t pass_ms;      /* when the main scheduler is to run, or NEVER_MS */
    int64_t backfill_ms;  /* likewise */
    int nodes_out;
    int running;
    int awaiting_rerun;
    bool requeued_job_changed; /* since the last tick */
    int64_t last_run_ms;
};

static void on_tick(void *owner, void *unused);

static int64_t now_ms(const struct controller *controller)
{
    return controller->slurm->timeline->now_ms;
}

/* The first whole multiple of `step_ms` that is after now, and not before `time_ms`. */
static int64_t next_multiple(const struct controller *controller, int64_t time_ms, int64_t step_ms)
{
    return (MAX(time_ms, now_ms(controller) + 1) + step_ms - 1) / step_ms * step_ms;
}

/* It runs after every timer that is due now. */
static void tick_now(struct controller *controller)
{
    if (controller->tick_ms == now_ms(controller))
        return;
    controller->tick_ms = now_ms(controller);
    timeline_after(controller->slurm->timeline, 0, on_tick, controller, NULL);
}

/* Brings `*due_ms` forward to the tick for `wanted_ms`. */
static void arm(struct controller *controller, int64_t *due_ms, int64_t wanted_ms, timer_fn *run,
                void *subject)
{
    if (wanted_ms == NEVER_MS)
        return;
    wanted_ms = next_multiple(controller, wanted_ms, SECOND_MS);
    if (wanted_ms >= *due_ms)
        return;
    *due_ms = wanted_ms;
    timeline_after(controller->slurm->timeline, wanted_ms - now_ms(controller), run, controller,
                   subject);
}

static void on_pass_due(void *owner, void *unused G_GNUC_UNUSED)
{
    tick_now(owner);
}

static void ask_for_backfill(struct controller *controller)
{
    arm(controller, &controller->backfill_ms, next_multiple(controller, 0, MODEL_BACKFILL_MS),
        on_pass_due, NULL);
}

static void ask_for_pass(struct controller *controller)
{
    if (backfill_count(controller->backfill) > 0)
        arm(controller, &controller->pass_ms, 0, on_pass_due, NULL);
}

static void on_scan_due(void *owner, void *unused G_GNUC_UNUSED)
{
    struct controller *controller = owner;
    if (controller->due_nodes->len > 0)
        tick_now(controller);
}

static void on_node_due(void *owner, void *subject)
{
    struct controller *controller = owner;
    struct node_entry *entry = subject;
    if (entry->due_ms != now_ms(controller))
        return;
    entry->due_ms = NEVER_MS;
    if (!entry->listed)
        g_ptr_array_add(controller->due_nodes, entry->node);
    entry->listed = true;
    /* Slurm also looks a second after any change, which most ticks make. */
    int64_t since_ms = now_ms(controller) - controller->tick_ms - SECOND_MS;
    int64_t delay_ms =
        (POWER_SAVE_INTERVAL_MS - since_ms % POWER_SAVE_INTERVAL_MS) % POWER_SAVE_INTERVAL_MS;
    if (entry->idles && since_ms > 0 && delay_ms > 0)
        timeline_after(controller->slurm->timeline, delay_ms, on_scan_due, controller, NULL);
    else
        tick_now(controller);
}

static void on_node_changed(void *owner, struct model_node *node)
{
    struct controller *controller = owner;
    struct node_entry *entry = &controller->nodes[node->index];
    int64_t due_ms = model_node_due_ms(controller->slurm, node);
    entry->idles = node->instance && due_ms > now_ms(controller) && due_ms != NEVER_MS;
    arm(controller, &entry->due_ms, entry->idles ? due_ms + 1 : due_ms, on_node_due, entry);
    if (model_node_is_open(controller->slurm, node))
        ask_for_pass(controller);
    controller->listener.node_changed(controller->listener.owner, node);
    controller->nodes_out += !model_node_in_service(node) - entry->out_of_service;
    entry->out_of_service = !model_node_in_service(node);
}

static struct job_entry *entry_of(const struct controller *controller, uint32_t id)
{
    return controller->jobs->pdata[id - 1];
}

static void on_job_due(void *owner, void *subject)
{
    struct controller *controller = owner;
    uint32_t id = GPOINTER_TO_UINT(subject);
    struct job_entry *entry = entry_of(controller, id);
    if (!entry || entry->due_ms != now_ms(controller))
        return;
    entry->due_ms = NEVER_MS;
    g_array_append_val(controller->due_jobs, id);
    tick_now(controller);
}

static void arm_job(struct controller *controller, const struct model_job *job)
{
    const struct timeline *timeline = controller->slurm->timeline;
    int64_t due_ms = job->state == JOB_ENDED ? 0 : model_job_due_ms(job);
    if (job->state == JOB_PENDING && job->eligible_s > timeline_wall_s(timeline))
        due_ms = job->eligible_s * SECOND_MS - timeline->wall_offset_ms;
    arm(controller, &entry_of(controller, job->id)->due_ms, due_ms, on_job_due,
        GUINT_TO_POINTER(job->id));
}

/* A job that waits for its nodes to boot has nothing due until one of them changes. */
static void on_node_changed_for_jobs(void *owner, struct model_node *node)
{
    on_node_changed(owner, node);
    if (node->running_jobs + node->completing_jobs == (int)node->jobs->len || !node->instance)
        return;
    EACH (const struct model_job, job, node->jobs)
        if (job->state == JOB_CONFIGURING && job->allocated_ms != now_ms(owner))
            arm_job(owner, job);
}

static guint place_by_id(const GPtrArray *jobs, uint32_t id)
{
    guint low = 0;
    for (guint high = jobs->len; low < high;) {
        guint middle = (low + high) / 2;
        if (((const struct model_job *)jobs->pdata[middle])->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void on_job_changed(void *owner, struct model_job *job)
{
    struct controller *controller = owner;
    struct job_entry *entry = entry_of(controller, job->id);
    bool has_nodes = job->state != JOB_PENDING && job->state != JOB_ENDED;
    guint place = place_by_id(controller->allocated, job->id);
    if (has_nodes && !entry->has_nodes) {
        g_ptr_array_insert(controller->allocated, (int)place, job);
        g_ptr_array_add(controller->new_jobs, job);
    } else if (!has_nodes && entry->has_nodes) {
        g_ptr_array_remove_index(controller->allocated, place);
    }
    entry->has_nodes = has_nodes;
    if (entry->runs)
        controller->last_run_ms = now_ms(controller);
    controller->running += (job->state == JOB_RUNNING) - entry->runs;
    entry->runs = job->state == JOB_RUNNING;
    bool awaits_rerun = job->restarts > 0 && !entry->runs && job->end == END_NONE;
    controller->awaiting_rerun += awaits_rerun - entry->awaits_rerun;
    controller->requeued_job_changed |=
        (awaits_rerun || entry->awaits_rerun) && job->since_ms == now_ms(controller);
    entry->awaits_rerun = awaits_rerun;
    if (job->state == JOB_PENDING) {
        backfill_add(controller->backfill, &entry->waiting);
        ask_for_pass(controller);
    }
    /* One that has just got its nodes is advanced in the same tick. */
    if (job->state != JOB_CONFIGURING || job->allocated_ms != now_ms(controller))
        arm_job(controller, job);
}

static const GPtrArray *jobs_shown(void *owner)
{
    struct controller *controller = owner;
    if (backfill_count(controller->backfill) == 0)
        return controller->allocated;
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    backfill_list_first(controller->backfill, MAX_PENDING_SHOWN, pending);
    g_ptr_array_set_size(controller->shown, 0);
    guint next = 0;
    EACH (struct model_job, job, controller->allocated) {
        while (next < pending->len && ((struct model_job *)pending->pdata[next])->id < job->id)
            g_ptr_array_add(controller->shown, pending->pdata[next++]);
        g_ptr_array_add(controller->shown, job);
    }
    while (next < pending->len)
        g_ptr_array_add(controller->shown, pending->pdata[next++]);
    return controller->shown;
}

static void advance_job(struct controller *controller, uint32_t id)
{
    struct job_entry *entry = entry_of(controller, id);
    struct model_job *job = entry->waiting.job;
    model_job_advance(controller->slurm, job);
    if (job->state == JOB_PENDING)
        controller->pass_ms = now_ms(controller);
    if (job->state != JOB_ENDED) {
        arm_job(controller, job);
        return;
    }
    controller->listener.job_ended(controller->listener.owner, entry->number, job);
    g_clear_pointer(&controller->slurm->jobs->pdata[id - 1], model_job_free);
    g_clear_pointer(&controller->jobs->pdata[id - 1], g_free);
}

static void schedule(struct controller *controller)
{
    bool changed = controller->pass_ms <= now_ms(controller);
    if (changed) {
        controller->pass_ms = NEVER_MS;
        backfill_pass(controller->backfill, false);
    }
    if (controller->backfill_ms <= now_ms(controller)) {
        controller->backfill_ms = NEVER_MS;
        backfill_pass(controller->backfill, true);
        changed = controller->new_jobs->len > 0;
    }
    if (changed && backfill_count(controller->backfill) > 0)
        ask_for_backfill(controller);
    EACH (const struct model_job, job, controller->new_jobs)
        advance_job(controller, job->id);
}

static void on_tick(void *owner, void *unused G_GNUC_UNUSED)
{
    struct controller *controller = owner;
    model_slurm_tend(controller->slurm, controller->due_nodes, controller->new_jobs);
    g_ptr_array_set_size(controller->new_jobs, 0);
    EACH (struct model_node, node, controller->due_nodes) {
        controller->nodes[node->index].listed = false;
        on_node_changed(controller, node);
    }
    g_ptr_array_set_size(controller->due_nodes, 0);
    for (guint i = 0; i < controller->due_jobs->len; i++)
        advance_job(controller, g_array_index(controller->due_jobs, uint32_t, i));
    g_array_set_size(controller->due_jobs, 0);
    schedule(controller);
    bool kept_out = controller->awaiting_rerun > 0 ||
                    (controller->nodes_out > 0 && backfill_count(controller->backfill) > 0);
    controller->listener.ticked(controller->listener.owner,
                                (struct slurm_news){controller->requeued_job_changed, kept_out});
    controller->requeued_job_changed = false;
}

struct controller *controller_new(struct model_slurm *slurm, const struct config *config,
                                  struct controller_listener listener)
{
    struct controller *controller = g_new(struct controller, 1);
    *controller = (struct controller){
        .slurm = slurm,
        .listener = listener,
        .backfill = backfill_new(slurm, config),
        .nodes = g_new(struct node_entry, slurm->nodes->len),
        .jobs = g_ptr_array_new_with_free_func(g_free),
        .allocated = g_ptr_array_new(),
        .shown = g_ptr_array_new(),
        .due_nodes = g_ptr_array_new(),
        .due_jobs = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .new_jobs = g_ptr_array_new(),
        .pass_ms = NEVER_MS,
        .backfill_ms = NEVER_MS,
    };
    EACH (struct model_node, node, slurm->nodes)
        controller->nodes[node_at] = (struct node_entry){node, NEVER_MS};
    slurm->pacer =
        (struct model_pacer){on_node_changed_for_jobs, on_job_changed, jobs_shown, controller};
    return controller;
}

void controller_free(struct controller *controller)
{
    backfill_free(controller->backfill);
    g_ptr_array_unref(controller->jobs);
    g_ptr_array_unref(controller->allocated);
    g_ptr_array_unref(controller->shown);
    g_ptr_array_unref(controller->due_nodes);
    g_ptr_array_unref(controller->new_jobs);
    g_array_unref(controller->due_jobs);
    g_free(controller->nodes);
    g_free(controller);
}

void controller_submit(struct controller *controller, guint number, struct job_kind *kind,
                       const struct trace_job *job)
{
    struct job_spec spec = kind->spec;
    spec.run_ms = job->run_s * SECOND_MS;
    spec.time_limit_ms = job->limit_s * SECOND_MS;
    struct job_entry *entry = g_new(struct job_entry, 1);
    *entry =
        (struct job_entry){{model_jobs_submit(controller->slurm, &spec), kind}, number, NEVER_MS};
    g_ptr_array_add(controller->jobs, entry);
    backfill_add(controller->backfill, &entry->waiting);
    ask_for_pass(controller);
}

int64_t controller_requeues_of_those_left(const struct controller *controller)
{
    int64_t requeues = 0;
    EACH (const struct job_entry, entry, controller->jobs)
        requeues += entry ? entry->waiting.job->restarts : 0;
    return requeues;
}

int64_t controller_last_run_ms(const struct controller *controller)
{
    return controller->running > 0 ? now_ms(controller) : controller->last_run_ms;
}

/* Records which jobs ran on which instances, for `freshet cost` and `simulate --history`. No
 * decision depends on it, so it has a read of its own, which also shows the jobs that ended since
 * the last. */
#include "capacity/ledger.h"
#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

#define SETTING_USAGE_READ "usage_read_ms"
#define READ_EVERY_PASSES 4
/* Slurm forgets a job MinJobAge after its end, which is five minutes by default. */
#define LONGEST_READ_GAP_MS MINUTE_MS
#define SHORTEST_READ_GAP_MS 500
#define PATIENCE_MS (3 * SECOND_MS)
#define WHOLE_NODE 1000000

struct usage {
    GHashTable *runs;  /* job id -> its last run */
    GHashTable *waits; /* job id -> struct first_wait */
    bool reading;
    int64_t asked_ms; /* when someone last wanted it current */
    int64_t sent_ms;
    int64_t done_ms;
    int64_t read_ms; /* when the last good read began */
};

/* One job's run, for as long as Slurm lists it. */
struct run {
    GPtrArray *uses; /* struct row: those that have no end yet */
    int64_t start_s;
    bool ended;
    bool listed;
};

/* Of a job that was requeued, until it has ended. */
struct first_wait {
    int64_t since_ms;
    int reads_absent; /* of runs, in a row, at which the view lacked the job */
};

static void run_free(void *data)
{
    struct run *run = data;
    g_ptr_array_unref(run->uses);
    g_free(run);
}

static struct run *run_add(struct engine *engine, uint32_t job_id, int64_t start_s)
{
    struct run *run = g_new0(struct run, 1);
    run->uses = g_ptr_array_new_with_free_func((GDestroyNotify)row_free);
    run->start_s = start_s;
    g_hash_table_insert(engine->usage->runs, GUINT_TO_POINTER(job_id), run);
    return run;
}

static void run_save(void *id G_GNUC_UNUSED, void *run, void *engine)
{
    EACH (struct row, row, ((struct run *)run)->uses)
        outbox_save(engine, ROW_USE, &row->as.use);
}

static void save_read_time(struct engine *engine)
{
    if (engine->usage->read_ms)
        outbox_save(
            engine, ROW_SETTING,
            &(struct setting_row){SETTING_USAGE_READ, engine->usage->read_ms + engine->skew_ms});
}

void usage_save(struct engine *engine)
{
    g_hash_table_foreach(engine->usage->runs, run_save, engine);
    save_read_time(engine);
}

static void run_end(struct engine *engine, struct run *run, int64_t end_ms)
{
    EACH (struct row, row, run->uses) {
        row->as.use.end_ms = MAX(end_ms, row->as.use.start_ms);
        outbox_save(engine, ROW_USE, &row->as.use);
    }
    g_ptr_array_set_size(run->uses, 0);
    run->ended = true;
}

void usage_create(struct engine *engine)
{
    engine->usage = g_new0(struct usage, 1);
    engine->usage->runs = OWNING_TABLE(run_free);
    engine->usage->waits = OWNING_TABLE(g_free);
}

void usage_destroy(struct engine *engine)
{
    g_hash_table_unref(engine->usage->runs);
    g_hash_table_unref(engine->usage->waits);
    g_free(engine->usage);
}

void usage_restore(struct engine *engine, const struct row *row)
{
    if (row->kind == ROW_USE) {
        uint32_t id = (uint32_t)row->as.use.job_id;
        struct run *run = g_hash_table_lookup(engine->usage->runs, GUINT_TO_POINTER(id));
        run = run ? run : run_add(engine, id, row->as.use.slurm_start_s);
        g_ptr_array_add(run->uses, row_new(ROW_USE, &row->as.use));
    } else if (g_str_equal(row->as.setting.name, SETTING_USAGE_READ)) {
        engine->usage->read_ms = row->as.setting.value;
    }
}

void usage_note_wait(struct engine *engine, uint32_t job_id, int64_t since_ms)
{
    struct first_wait *wait = g_hash_table_lookup(engine->usage->waits, GUINT_TO_POINTER(job_id));
    if (!wait) {
        wait = g_memdup2(&(struct first_wait){since_ms}, sizeof *wait);
        g_hash_table_insert(engine->usage->waits, GUINT_TO_POINTER(job_id), wait);
    }
    wait->since_ms = MIN(wait->since_ms, since_ms);
}

static int64_t queued_ms_of(const struct engine *engine, const struct slurm_run *job)
{
    const struct first_wait *wait =
        g_hash_table_lookup(engine->usage->waits, GUINT_TO_POINTER(job->id));
    int64_t eligible_ms = job->eligible_s ? job->eligible_s * SECOND_MS - engine->skew_ms : 0;
    return wait && job->restarts > 0 ? MIN(wait->since_ms, eligible_ms) : eligible_ms;
}

/* A job may have run and ended since the runs were read, so it gets a second read. */
static gboolean is_long_absent(void *id G_GNUC_UNUSED, void *wait, void *arg G_GNUC_UNUSED)
{
    return ++((struct first_wait *)wait)->reads_absent > 2;
}

static void forget_waits_of_ended_jobs(struct engine *engine)
{
    const struct slurm_view *view = engine->slurm->view;
    if (g_hash_table_size(engine->usage->waits) == 0 || !view || view->job_error)
        return;
    EACH_JOB (job, view) {
        struct first_wait *wait =
            g_hash_table_lookup(engine->usage->waits, GUINT_TO_POINTER(job->id));
        if (wait)
            wait->reads_absent = 0;
    }
    g_hash_table_foreach_remove(engine->usage->waits, is_long_absent, NULL);
}

static bool may_have_run_jobs(const struct instance *instance)
{
    return instance->row.node && (instance->row.ready_ms || instance_live(instance));
}

/* The node's name -> its instances (GSList), the newest first. */
static GHashTable *instances_by_node(const struct engine *engine)
{
    GHashTable *by_node =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_slist_free);
    EACH (struct instance, instance, engine->instances) {
        void *older = NULL;
        if (!may_have_run_jobs(instance))
            continue;
        g_hash_table_steal_extended(by_node, instance->row.node, NULL, &older);
        g_hash_table_insert(by_node, instance->row.node, g_slist_prepend(older, instance));
    }
    return by_node;
}

static const struct instance *last_launched_before(const GSList *instances, int64_t time_ms)
{
    for (; instances; instances = instances->next) {
        const struct instance *instance = instances->data;
        if (instance->row.launched_ms < time_ms)
            return instance;
    }
    return NULL;
}

static int fraction(int64_t part, int64_t whole)
{
    return whole > 0 ? (int)(MIN(part, whole) * WHOLE_NODE / whole) : 0;
}

/* Its largest share of anything. Where memory is not scheduled, Slurm says that each job has all.
 */
static int share_of_node(const struct slurm_run *job, const struct nodeset_config *shape)
{
    int64_t nodes = MAX(job->node_count, 1);
    int cpus = fraction(job->cpus, nodes * shape->cpus);
    int gpus = fraction(job->gpus, nodes * shape->gpus);
    int memory = fraction(job->memory_mib, nodes * shape->memory_mib);
    return MAX(MAX(cpus, gpus), memory < WHOLE_NODE ? memory : 0);
}

static int64_t thousandths(int64_t part, int64_t whole)
{
    return MIN(part, INT32_MAX) * 1000 / MAX(whole, 1);
}

static void run_begin(struct engine *engine, struct run *run, const struct slurm_run *job,
                      struct period period, GHashTable *by_node)
{
    g_autoptr(GPtrArray) nodes = nodes_in(engine, job->nodes);
    g_autofree char *label = g_strdup_printf("%s %d", job->label, job->restarts);
    EACH (struct node, node, nodes) {
        const struct instance *found =
            last_launched_before(g_hash_table_lookup(by_node, node->name), period.end_ms);
        const struct instance_row *instance = found ? &found->row : NULL;
        if (!instance || (instance->ended_ms && instance->ended_ms <= period.start_ms))
            continue;
        /* Slurm dates a job from its allocation if it joined a booting node, or never began. */
        bool too_early =
            period.start_ms + SECOND_MS <= MAX(instance->launched_ms, found->seen_booting_ms);
        int64_t ready_ms = instance->ready_ms ? instance->ready_ms : engine->now_ms;
        struct use_row use = {
            .cloud = instance->cloud,
            .instance = instance->id,
            .job_id = job->id,
            .slurm_start_s = job->start_s,
            .label = label,
            .name = (char *)job->name,
            .user = (char *)job->user,
            .account = *job->account ? (char *)job->account : NULL,
            .uid = job->uid,
            .share = share_of_node(job, node->nodeset->config),
            .millicores =
                thousandths(job->cpus, (int64_t)job->node_count *
                                           MAX(node->nodeset->config->threads_per_core, 1)),
            .milligpus = thousandths(job->gpus, job->node_count),
            .start_ms = too_early ? ready_ms : period.start_ms,
            .idle_s = node_kept_up(node) ? 0 : nodeset_idle_ms(engine, node->nodeset) / SECOND_MS,
            .queued_ms = queued_ms_of(engine, job),
            .limit_s = job->time_limit_ms ? job->time_limit_ms / SECOND_MS : -1,
            .memory_mib = job->memory_mib / MAX(job->node_count, 1),
            .partition = (char *)job->partition,
            .features = (char *)job->features,
            .gpu_type = (char *)job->gpu_type,
        };
        if (use.start_ms <= period.end_ms)
            g_ptr_array_add(run->uses, row_new(ROW_USE, &use));
    }
    if (!job->end_s)
        run_save(NULL, run, engine);
}

static void take_in_run(struct engine *engine, const struct slurm_run *job, GHashTable *by_node)
{
    /* Slurm counts whole seconds, and a job of less than one must not be free. */
    struct period period = {job->start_s * SECOND_MS - engine->skew_ms, engine->now_ms};
    if (job->end_s)
        period.end_ms = MAX(job->end_s, job->start_s + 1) * SECOND_MS - engine->skew_ms;
    struct run *run = g_hash_table_lookup(engine->usage->runs, GUINT_TO_POINTER(job->id));
    if (!run || run->start_s != job->start_s || (run->ended && !job->end_s)) {
        if (run)
            run_end(engine, run, engine->usage->read_ms);
        run = run_add(engine, job->id, job->start_s);
        run_begin(engine, run, job, period, by_node);
    }
    run->listed = true;
    if (job->end_s)
        run_end(engine, run, period.end_ms);
}

/* Slurm keeps no end for a run that it requeued, so that ends when it was last seen. */
static gboolean end_if_unlisted(void *id G_GNUC_UNUSED, void *value, void *arg)
{
    struct engine *engine = arg;
    struct run *run = value;
    bool unlisted = !run->listed;
    if (unlisted)
        run_end(engine, run, engine->usage->read_ms);
    run->listed = false;
    return unlisted;
}

void engine_slurm_runs_done(struct engine *engine, struct slurm_runs *runs, struct moment now)
{
    struct usage *usage = engine->usage;
    engine_enter(engine, now);
    usage->reading = false;
    usage->done_ms = engine->now_ms;
    if (!runs)
        return;
    g_autoptr(GHashTable) by_node = instances_by_node(engine);
    for (guint i = 0; i < runs->runs->len; i++)
        take_in_run(engine, &g_array_index(runs->runs, struct slurm_run, i), by_node);
    g_hash_table_foreach_remove(usage->runs, end_if_unlisted, engine);
    forget_waits_of_ended_jobs(engine);
    usage->read_ms = usage->sent_ms;
    save_read_time(engine);
    slurm_runs_free(runs);
}

static gboolean is_open(void *id G_GNUC_UNUSED, void *run, void *arg G_GNUC_UNUSED)
{
    return !((struct run *)run)->ended;
}

static bool has_something_to_learn(const struct engine *engine)
{
    EACH (struct instance, instance, engine->instances) {
        if (may_have_run_jobs(instance) &&
            (!instance->row.ended_ms || instance->row.ended_ms >= engine->usage->read_ms))
            return !engine->observe;
    }
    return !engine->observe && g_hash_table_find(engine->usage->runs, is_open, NULL);
}

void usage_read_if_due(struct engine *engine)
{
    struct usage *usage = engine->usage;
    int64_t gap_ms =
        usage->asked_ms > usage->sent_ms
            ? SHORTEST_READ_GAP_MS
            : MIN(READ_EVERY_PASSES * engine->config->reconcile.interval_ms, LONGEST_READ_GAP_MS);
    due_or_wake_at(engine, usage->asked_ms + PATIENCE_MS);
    if (usage->reading || engine->quiet || !has_something_to_learn(engine) ||
        !due_or_wake_at(engine, usage->done_ms + gap_ms))
        return;
    usage->reading = true;
    usage->sent_ms = engine->now_ms;
    outbox_call(engine, CALL_SLURM_RUNS);
}

void engine_refresh_usage(struct engine *engine, struct moment now)
{
    engine_enter(engine, now);
    engine->usage->asked_ms = engine->now_ms;
}

enum usage_state engine_usage_state(const struct engine *engine, struct moment asked)
{
    int64_t asked_ms = engine->epoch_ms + asked.mono_ms;
    if (engine->usage->read_ms >= asked_ms || !has_something_to_learn(engine))
        return USAGE_CURRENT;
    return engine->now_ms < asked_ms + PATIENCE_MS ? USAGE_BEING_READ : USAGE_STALE;
}

#include "daemon/queue/queue_io.h"

#include <malloc.h>
#include <unistd.h>

#include "base/each.h"
#include "base/log.h"
#include "base/protocol.h"
#include "daemon/queue/gpu_watch.h"
#include "daemon/queue/local_jobs.h"
#include "daemon/queue/slurm_jobs.h"
#include "daemon/queue/stored_dependencies.h"
#include "queue/local/drain.h"
#include "queue/local/looks.h"
#include "store/journal.h"
#include "store/settings.h"
#include "store/shrink.h"

/* A scrub costs several syncs, so it waits for a lull. */
#define SCRUB_LULL_MS 250
#define SCRUB_LATEST_MS (10 * SECOND_MS)
#define PRUNE_EVERY_MS HOUR_MS
#define PRUNE_PAUSE_MS 5 /* between its parts */
#define MANY_JOBS 10000
#define GIVEN_BACK_AT_ONCE 25000 /* jobs */
#define DEPENDENTS_AT_ONCE 1024

static void set_timer(struct event *timer, int64_t delay_ms)
{
    struct timeval delay = clock_timeval(delay_ms);
    evtimer_add(timer, &delay);
}

void queue_io_scrub(struct queue_io *io)
{
    if (!io->unscrubbed_since_ms && !io->deletes_command)
        return;
    if (store_scrub(io->store, NULL) < 0)
        set_timer(io->scrub, SCRUB_LATEST_MS);
    else
        io->unscrubbed_since_ms = 0;
}

static void on_scrub(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    queue_io_scrub(arg);
}

static void plan_scrub(struct queue_io *io)
{
    int64_t now_ms = clock_now().mono_ms;
    if (!io->unscrubbed_since_ms)
        io->unscrubbed_since_ms = now_ms;
    if (now_ms - io->unscrubbed_since_ms < SCRUB_LATEST_MS)
        set_timer(io->scrub, SCRUB_LULL_MS);
}

static bool is_in_use(int64_t id, void *queue)
{
    return queue_has_submission(queue, id) || queue_is_restoring(queue, id, NULL);
}

/* Returns 1 if there is more to do. */
static int prune_part(struct queue_io *io, struct error *err)
{
    if (io->pruning == PRUNING_SHRINKS)
        return store_shrink(io->store, err);
    if (io->pruning == PRUNING_RESTS)
        io->forgetting =
            (struct forgetting){clock_now().wall_ms - JOB_MEMORY_MS, is_in_use, io->queue};
    int more = store_forget_jobs(io->store, &io->forgetting, err);
    io->pruning = more ? PRUNING_FORGETS : PRUNING_SHRINKS;
    return more < 0 ? -1 : 1;
}

static void on_prune(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct queue_io *io = arg;
    struct error err;
    int more = io->frozen ? 1 : prune_part(io, &err);
    set_timer(io->prune, more > 0 ? PRUNE_PAUSE_MS : PRUNE_EVERY_MS);
    if (more > 0)
        return;
    if (more < 0)
        log_warning("cannot forget old jobs: %s", err.text);
    io->pruning = PRUNING_RESTS;
    /* Those that did not complete had kept their environments. */
    plan_scrub(io);
}

/* By itself, malloc gives back only the top of its heap. Much at once would take a long turn. */
static void give_back_memory(struct queue_io *io)
{
    int jobs =
        queue_count(io->queue, JOB_STATE_PENDING) + queue_count(io->queue, JOB_STATE_RUNNING);
    io->most_jobs = MAX(io->most_jobs, jobs);
    bool has_emptied =
        io->most_jobs >= MANY_JOBS && jobs <= io->most_jobs / 2 && !queue_is_busy(io->queue);
    if (!has_emptied && io->most_jobs - jobs < GIVEN_BACK_AT_ONCE)
        return;
    malloc_trim(0);
    io->most_jobs = jobs;
}

struct queue_io *queue_io_create(struct event_base *events, const struct config *config,
                                 struct store *store, struct local_jobs *local_jobs,
                                 struct slurm_jobs *slurm_jobs, struct error *err)
{
    struct queue_io *io = g_new(struct queue_io, 1);
    *io = (struct queue_io){
        .config = config,
        .inventory = local_jobs ? inventory_load(config, err) : NULL,
        .store = store,
        .local_jobs = local_jobs,
        .slurm_jobs = slurm_jobs,
        .dependents = g_ptr_array_new_with_free_func((GDestroyNotify)row_free),
        .scrub = evtimer_new(events, on_scrub, io),
        .prune = evtimer_new(events, on_prune, io),
    };
    if (local_jobs && !io->inventory)
        g_clear_pointer(&io, queue_io_destroy);
    return io;
}

static void restore_row(const struct row *row, void *arg)
{
    struct queue_io *io = arg;
    local_jobs_note_row(io->local_jobs, row);
    queue_restore(io->queue, row);
    if (row->kind == ROW_SUBMISSION &&
        (row->as.submission.after || row->as.submission.after_not_ok))
        g_ptr_array_add(io->dependents, row_new(ROW_SUBMISSION, &row->as));
}

/* A need can have failed under a database that lacked these jobs, or just before a crash that left
 * some of them waiting. Returns whether any are left. */
static bool check_dependents(struct queue_io *io)
{
    for (int i = 0; i < DEPENDENTS_AT_ONCE && io->checked < io->dependents->len; i++) {
        g_autoptr(row_t) row = g_steal_pointer(&io->dependents->pdata[io->checked++]);
        g_autofree char *why = NULL;
        dependencies_find_impossible(io->store, io->queue, &row->as.submission, &why, NULL);
        if (why)
            queue_cancel_for_need(io->queue, row->as.submission.id, why, clock_now());
    }
    if (io->checked < io->dependents->len)
        return true;
    g_free(g_ptr_array_steal(io->dependents, NULL));
    return false;
}

static int restore_drains(const struct queue_io *io, struct error *err)
{
    g_autoptr(GPtrArray) settings = store_read_settings(io->store, DRAIN_SETTING, err);
    if (settings)
        drain_restore(io->queue, settings, clock_now());
    return settings ? 0 : -1;
}

static int create_queue(struct queue_io *io, struct error *err)
{
    struct queue_options options = {.config = &io->config->queue};
    if (io->slurm_jobs) {
        options.backend = &queue_backend_slurm;
        options.boot = slurm_jobs_boot(io->slurm_jobs);
        options.uid = geteuid();
        options.seed = (uint64_t)g_random_int() << 32 | g_random_int();
        if (store_time_of_event(io->store, HOLD_EVENT, &options.held_ms, err) < 0)
            return -1;
    } else {
        options.backend = &queue_backend_local;
        options.nodes = io->inventory->nodes;
        options.boot = local_jobs_boot(io->local_jobs);
        if (local_jobs_take_stock(io->local_jobs, err) < 0)
            return -1;
    }
    if (store_last_submission(io->store, &options.last_id, err) < 0)
        return -1;
    io->queue = queue_create(&options, clock_now());
    return store_open_journal(io->store, clock_now().wall_ms, err) ? 0 : -1;
}

int queue_io_restore(struct queue_io *io, struct error *err)
{
    if (!io->queue && create_queue(io, err) < 0)
        return -1;
    if (io->restoring == RESTORING_ROWS) {
        int more = store_load_queue(io->store, &io->restored, restore_row, io, err);
        if (more < 0 || queue_check_restored(io->queue, err) < 0)
            return -1;
        if (more)
            return 1;
        io->restoring = RESTORING_LINE;
    }
    if (io->restoring == RESTORING_LINE && queue_admit_restored(io->queue, clock_now()))
        return 1;
    io->restoring = RESTORING_DEPENDENTS;
    if (check_dependents(io))
        return 1;
    if (io->local_jobs && restore_drains(io, err) < 0)
        return -1;
    for (guint i = 0; io->inventory && i < io->inventory->warnings->len; i++)
        log_warning("queue: %s", (const char *)io->inventory->warnings->pdata[i]);
    on_prune(-1, 0, io);
    return 0;
}

void queue_io_begin(struct queue_io *io, struct engine *engine, void (*fed)(void *arg), void *arg)
{
    io->serving = true;
    if (io->local_jobs) {
        local_jobs_configure(io->local_jobs, &io->config->queue);
        local_jobs_serve(io->local_jobs, io->queue);
        io->gpu_watch = gpu_watch_create(event_get_base(io->scrub), io->queue, io->inventory->nodes,
                                         io->config->state_dir, fed, arg);
        return;
    }
    slurm_backend_use_engine(io->queue, engine);
    slurm_jobs_serve(io->slurm_jobs, io->queue, &io->config->slurm);
}

void queue_io_freeze(struct queue_io *io, bool frozen)
{
    if (!io)
        return;
    io->frozen = frozen;
    if (io->local_jobs)
        local_jobs_freeze(io->local_jobs, frozen);
}

void queue_io_end(struct queue_io *io)
{
    if (!io)
        return;
    if (io->serving && io->local_jobs)
        local_jobs_serve(io->local_jobs, NULL);
    else if (io->serving)
        slurm_jobs_serve(io->slurm_jobs, NULL, NULL);
    io->serving = false;
    g_clear_pointer(&io->gpu_watch, gpu_watch_destroy);
    event_del(io->scrub);
    event_del(io->prune);
}

void queue_io_destroy(struct queue_io *io)
{
    if (!io)
        return;
    queue_io_end(io);
    g_ptr_array_unref(io->dependents);
    queue_destroy(io->queue);
    g_clear_pointer(&io->inventory, inventory_free);
    g_clear_pointer(&io->calls, g_ptr_array_unref);
    event_free(io->scrub);
    event_free(io->prune);
    g_free(io);
}

void queue_io_step(struct queue_io *io, bool may_start, struct step *step)
{
    if (io->frozen)
        return;
    struct queue_step own = queue_step(io->queue, may_start, clock_now());
    EACH (const struct row, row, own.rows)
        io->deletes_command |= row->kind == ROW_COMMAND && row->deleted;
    EACH (const struct row, row, own.rows)
        local_jobs_note_row(io->local_jobs, row);
    g_ptr_array_extend_and_steal(step->rows, own.rows);
    step->wake_mono_ms = MIN(step->wake_mono_ms, own.wake_mono_ms);
    g_clear_pointer(&io->calls, g_ptr_array_unref);
    io->calls = own.calls;
    gpu_watch_plan(io->gpu_watch);
}

void queue_io_perform(struct queue_io *io)
{
    g_autoptr(GPtrArray) calls = g_steal_pointer(&io->calls);
    if (!calls)
        return;
    if (io->slurm_jobs)
        slurm_jobs_perform(io->slurm_jobs, calls);
    else
        local_jobs_perform(io->local_jobs, calls);
    if (io->deletes_command)
        plan_scrub(io);
    io->deletes_command = false;
    give_back_memory(io);
}

void queue_io_look(struct queue_io *io)
{
    if (io->gpu_watch)
        looks_request(io->queue, clock_now());
    gpu_watch_plan(io->gpu_watch);
}

bool queue_io_awaits_look(const struct queue_io *io)
{
    return io->gpu_watch && looks_are_awaited(io->queue, clock_now());
}

void queue_io_report(const struct queue_io *io, json_t *status)
{
    if (io->gpu_watch)
        looks_refresh(io->queue, clock_now());
    gpu_watch_plan(io->gpu_watch);
    json_object_set_new(status, "queue", queue_status(io->queue));
    json_t *warnings = json_object_get(status, "warnings");
    if (io->inventory) {
        EACH (const char, warning, io->inventory->warnings)
            json_array_append_new(warnings, protocol_text(warning));
    }
    queue_warn(io->queue, clock_now(), warnings);
    const char *trouble = store_journal_trouble(io->store);
    if (trouble) {
        g_autofree char *warning = g_strconcat("the queue's journal is not kept: ", trouble, NULL);
        json_array_append_new(warnings, protocol_text(warning));
    }
}

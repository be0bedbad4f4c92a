/* A job's FIFO has a reader from before its watcher is started until that has exited, so it tells
 * any daemon whether the job is watched, with no process id to go stale. While there is no reader,
 * the record does not change, and tells whether the job never began, ended, or lost its watcher. */
#include "machine/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/file.h"
#include "base/text.h"
#include "machine/run_files.h"
#include "machine/spawner.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define MAX_BOOT_ID_BYTES 128
#define RETRY_MS SECOND_MS /* as when descriptors or processes have run out */
#define MAX_SWEEPS 3

struct runner {
    struct event_base *events;
    struct spawner *spawner;
    struct watcher_program *program; /* without a spawner */
    char *path;
    int folder;
    struct spare_files spares;
    char *boot_id;
    GHashTable *runs; /* struct run by id, until it is forgotten */
    run_ended_fn ended;
    void *arg;
};

struct run {
    struct runner *runner;
    char *id;
    struct event *wake;
    int control;   /* -1 while no watcher is known */
    pid_t watcher; /* 0 unless it is a child of this process */
    int callbacks_owed;
    int sweeps;
    bool started; /* by this runner */
    bool rebooted;
    bool cancelled;
    char *failure; /* why no watcher was started */
};

static void run_disconnect(struct run *run)
{
    g_clear_pointer(&run->wake, event_free);
    if (run->control >= 0)
        close(run->control);
    run->control = -1;
}

static void run_free(void *data)
{
    struct run *run = data;
    run_disconnect(run);
    g_free(run->id);
    g_free(run->failure);
    g_free(run);
}

static void on_wake(evutil_socket_t file, short what, void *arg);

static void wake_after(struct run *run, int64_t delay_ms)
{
    struct timeval delay = clock_timeval(delay_ms);
    run_disconnect(run);
    run->wake = evtimer_new(run->runner->events, on_wake, run);
    evtimer_add(run->wake, &delay);
}

static void send_cancel(const struct run *run)
{
    /* With a reader of our own, a watcher that has just exited causes no SIGPIPE. */
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", run->control);
    int reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    TEMP_FAILURE_RETRY(write(run->control, "c", 1));
    if (reader >= 0)
        close(reader);
}

/* Returns false if the job certainly has no watcher. Otherwise the run will be woken. */
static bool follow_watcher(struct run *run)
{
    run->control = run_files_connect(run->runner->folder, run->id);
    if (run->control < 0 && (errno == ENXIO || errno == ENOENT))
        return false;
    if (run->control < 0) {
        wake_after(run, RETRY_MS);
        return true;
    }
    run->wake = event_new(run->runner->events, run->control, EV_READ, on_wake, run);
    event_add(run->wake, NULL);
    if (run->cancelled)
        send_cancel(run);
    return true;
}

static int fill_request(struct watcher_request *request, const struct run *run,
                        const struct run_spec *spec, struct error *err)
{
    *request = (struct watcher_request){.sweep = !spec};
    g_strlcpy(request->id, run->id, sizeof request->id);
    if (!spec || !run->runner->spawner)
        return 0;
    if (spec->group_count > MAX_JOB_GROUPS)
        return error_set(err, ERROR_INVALID, "its user is in over %d groups", MAX_JOB_GROUPS);
    request->uid = spec->uid;
    request->gid = spec->gid;
    for (; request->group_count < spec->group_count; request->group_count++)
        request->groups[request->group_count] = spec->groups[request->group_count];
    return 0;
}

static int hand_over(struct run *run, const struct run_spec *spec,
                     const struct watcher_files *files, struct error *err)
{
    struct watcher_request request;
    if (fill_request(&request, run, spec, err) < 0)
        return -1;
    if (run->runner->spawner)
        return spawner_send(run->runner->spawner, &request, files, err);
    pid_t pid = watcher_spawn(run->runner->program, &request, files, false, err);
    run->watcher = MAX(pid, 0);
    return pid < 0 ? -1 : 0;
}

/* `spec` is NULL for a sweep. */
static void start_watcher(struct run *run, const struct run_spec *spec)
{
    struct watcher_files files;
    struct error err;
    run_files_reuse(run->runner->folder, run->id, &run->runner->spares);
    if (run_files_open(run->runner->folder, run->id, spec, &files, &err) < 0 ||
        hand_over(run, spec, &files, &err) < 0) {
        text_replace(&run->failure, err.text);
        wake_after(run, spec ? 0 : RETRY_MS);
    } else if (!follow_watcher(run)) {
        wake_after(run, 0);
    }
    watcher_files_close(&files);
}

static struct run_end conclude(const struct run *run, const struct run_record *record)
{
    if (record->ended)
        return record->end;
    if (run->rebooted)
        return (struct run_end){RUN_LOST, 0, "the machine was restarted"};
    if (record->begun)
        return (struct run_end){RUN_LOST, 0, "its freshet-run was killed; processes may remain"};
    if (!run->started)
        return (struct run_end){RUN_NEVER_BEGUN};
    return (struct run_end){RUN_NOT_STARTED, STATUS_CANNOT_RUN,
                            run->failure ? run->failure : "freshet-run ended before it began"};
}

static void report(struct run *run, const struct run_record *record)
{
    /* The callback may forget the run, or start it afresh. */
    const struct runner *runner = run->runner;
    struct run_end end = conclude(run, record);
    g_autofree char *id = g_strdup(run->id);
    g_autofree char *detail = g_strdup(end.detail);
    end.detail = detail;
    int owed = run->callbacks_owed;
    run->callbacks_owed = 0;
    while (owed-- > 0)
        runner->ended(id, &end, runner->arg);
}

static void on_wake(evutil_socket_t file G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct run *run = arg;
    run_disconnect(run);
    if (follow_watcher(run))
        return;
    if (run->watcher)
        TEMP_FAILURE_RETRY(waitpid(run->watcher, NULL, 0)); /* it has closed its files to exit */
    run->watcher = 0;
    struct run_record record;
    if (run_files_read(run->runner->folder, run->id, &record) < 0)
        wake_after(run, RETRY_MS);
    else if (record.begun && !record.ended && !run->rebooted && run->sweeps++ < MAX_SWEEPS)
        start_watcher(run, NULL);
    else
        report(run, &record);
}

/* NULL if the job is being followed already. Either way its end is owed to one more caller. */
static struct run *enlist(struct runner *runner, const char *id)
{
    struct run *run = g_hash_table_lookup(runner->runs, id);
    if (!run) {
        run = g_new(struct run, 1);
        *run = (struct run){runner, g_strdup(id), .control = -1};
        g_hash_table_insert(runner->runs, run->id, run);
    }
    return run->callbacks_owed++ == 0 ? run : NULL;
}

void runner_start(struct runner *runner, const struct run_spec *spec)
{
    struct run *run = enlist(runner, spec->id);
    if (!run)
        return;
    run->started = true;
    /* freshet-run itself declines a job whose record is not empty. */
    if (!follow_watcher(run))
        start_watcher(run, spec);
}

void runner_adopt(struct runner *runner, const char *id, const char *boot_id)
{
    struct run *run = enlist(runner, id);
    if (!run)
        return;
    run->rebooted = g_strcmp0(boot_id, runner->boot_id) != 0;
    wake_after(run, 0);
}

void runner_catch_up(struct runner *runner)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter iter;
    struct run *run;
    g_hash_table_iter_init(&iter, runner->runs);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&run))
        g_ptr_array_add(ids, g_strdup(run->id));
    EACH (const char, id, ids) {
        run = g_hash_table_lookup(runner->runs, id);
        if (run && run->wake && run->control < 0)
            on_wake(-1, 0, run);
    }
}

void runner_cancel(struct runner *runner, const char *id)
{
    struct run *run = g_hash_table_lookup(runner->runs, id);
    if (!run || run->cancelled)
        return;
    run->cancelled = true;
    if (run->control >= 0)
        send_cancel(run);
}

void runner_forget(struct runner *runner, const char *id)
{
    run_files_retire(runner->folder, id, &runner->spares);
    g_hash_table_remove(runner->runs, id);
}

void runner_forget_others(struct runner *runner)
{
    g_autoptr(GPtrArray) ids = run_files_list(runner->path);
    EACH (const char, id, ids) {
        if (g_hash_table_contains(runner->runs, id))
            continue;
        int control = run_files_connect(runner->folder, id);
        if (control >= 0)
            close(control);
        else if (errno == ENXIO)
            run_files_remove(runner->folder, id);
    }
}

const char *runner_boot_id(const struct runner *runner)
{
    return runner->boot_id;
}

static int open_folder(const char *path)
{
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return -1;
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int prepare(struct runner *runner, struct error *err)
{
    GString *boot_id = file_read(BOOT_ID_PATH, MAX_BOOT_ID_BYTES, err);
    if (!boot_id)
        return error_wrap(err, BOOT_ID_PATH);
    runner->boot_id = g_strchomp(g_string_free(boot_id, FALSE));
    g_autofree char *spares = g_strconcat(runner->path, ".spare", NULL);
    runner->spares.folder = open_folder(spares);
    runner->folder = open_folder(runner->path);
    if (runner->folder < 0)
        return error_set(err, ERROR_STORAGE, "%s: %s", runner->path, g_strerror(errno));
    if (!runner->spawner)
        runner->program = watcher_program_open(err);
    return runner->spawner || runner->program ? 0 : -1;
}

struct runner *runner_create(struct event_base *events, const char *state_dir,
                             struct spawner *spawner, run_ended_fn ended, void *arg,
                             struct error *err)
{
    struct runner *runner = g_new(struct runner, 1);
    *runner = (struct runner){
        .events = events,
        .spawner = spawner,
        .path = g_build_filename(state_dir, "runs", NULL),
        .folder = -1,
        .spares = {.folder = -1},
        .runs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, run_free),
        .ended = ended,
        .arg = arg,
    };
    if (prepare(runner, err) < 0)
        g_clear_pointer(&runner, runner_destroy);
    return runner;
}

void runner_destroy(struct runner *runner)
{
    if (!runner)
        return;
    g_hash_table_unref(runner->runs);
    watcher_program_close(runner->program);
    if (runner->folder >= 0)
        close(runner->folder);
    if (runner->spares.folder >= 0)
        close(runner->spares.folder);
    g_free(runner->path);
    g_free(runner->boot_id);
    g_free(runner);
}

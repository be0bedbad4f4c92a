/* A job's FIFO has a reader from before its watcher is started until that is done with it, so it
 * tells any daemon whether the job is watched, with no process id to go stale. While there is no
 * reader, the record does not change, and tells whether the job never began, ended, or lost its
 * watcher.
 *
 * That holds only for the files that the watcher has open, and state_dir may be a copy. So a sweep
 * looks for the watcher among the processes before it ends anything. */
#include "machine/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/file.h"
#include "base/text.h"
#include "machine/reaper.h"
#include "machine/run_files.h"
#include "machine/spawner.h"
#include "run/control.h"
#include "run/tree.h"
#include "run/watchers.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define MAX_BOOT_ID_BYTES 128
#define RETRY_MS SECOND_MS /* as when descriptors or processes have run out */
#define RESEND_MS 50
#define USUAL_KILL_WAIT_MS (5 * SECOND_MS)
#define RUNS_FOLDER "runs"

struct runner {
    struct event_base *events;
    struct spawner *spawner;
    struct watcher_program *program; /* without a spawner */
    struct reaper *reaper;
    char *state_dir;
    int folder;
    int journals[2]; /* folders with second names for records, the present one first; or -1 */
    bool had_no_folder;
    bool incomplete; /* files of jobs that began before this runner may be missing */
    struct spare_files spares;
    char *boot_id;
    int64_t kill_wait_ms;
    GHashTable *runs; /* struct run by id, until it is forgotten */
    run_ended_fn ended;
    void *arg;
};

struct run {
    struct runner *runner;
    char *id;
    struct event *wake;
    int control; /* -1 while no watcher is known */
    int callbacks_owed;
    bool started; /* by this runner */
    bool watched; /* a watcher has been seen */
    bool just_swept;
    bool rebooted;
    bool cancelled;
    char *failure; /* why no watcher was started */
    enum run_fault fault;
    GArray *unsent; /* struct control_message; NULL before the first, as is the next */
    struct event *resend;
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
    g_clear_pointer(&run->unsent, g_array_unref);
    g_clear_pointer(&run->resend, event_free);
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

static void send_message(const struct run *run, struct control_message message)
{
    /* With a reader of our own, a watcher that has just exited causes no SIGPIPE. */
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", run->control);
    int reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    control_send(run->control, message);
    if (reader >= 0)
        close(reader);
}

static void send_cancel(const struct run *run)
{
    send_message(run, (struct control_message){CONTROL_CANCEL});
}

/* 0 until its watcher has written it. */
static uint64_t mark_of(const struct runner *runner, const char *id)
{
    struct run_record record;
    return run_files_read(runner->folder, id, &record) == 0 ? record.mark : 0;
}

/* The messages wait until there is a watcher, and its mark tells whether it would understand. */
static void send_unsent(evutil_socket_t file G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct run *run = arg;
    uint64_t mark = run->control >= 0 ? mark_of(run->runner, run->id) : 0;
    if (!mark) {
        struct timeval delay = clock_timeval(RESEND_MS);
        evtimer_add(run->resend, &delay);
        return;
    }
    for (guint i = 0; mark_takes_messages(mark) && i < run->unsent->len; i++)
        send_message(run, g_array_index(run->unsent, struct control_message, i));
    g_array_set_size(run->unsent, 0);
}

/* Returns false if the job certainly has no watcher. Otherwise the run will be woken. */
static bool follow_watcher(struct run *run)
{
    run_disconnect(run);
    run->control = run_files_connect(run->runner->folder, run->id);
    if (run->control < 0 && (errno == ENXIO || errno == ENOENT))
        return false;
    if (run->control < 0) {
        wake_after(run, RETRY_MS);
        return true;
    }
    run->watched = true;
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
    pid_t pid = watcher_assign(run->runner->program, &request, files, false, err);
    if (pid > 0)
        reaper_add(run->runner->reaper, pid);
    return pid < 0 ? -1 : 0;
}

static int open_folder(const char *parent, const char *name)
{
    g_autofree char *path = g_build_filename(parent, name, NULL);
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return -1;
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void replace_deleted_folder(struct runner *runner)
{
    struct stat status;
    bool deleted = fstat(runner->folder, &status) < 0 || status.st_nlink == 0;
    int folder = deleted ? open_folder(runner->state_dir, RUNS_FOLDER) : -1;
    if (folder < 0)
        return;
    close(runner->folder);
    runner->folder = folder;
}

/* It fails on another file system, and then only an end while no daemon runs can be missed. */
static void link_to_journal(const struct runner *runner, const char *id)
{
    G_GNUC_UNUSED int linked = linkat(runner->folder, id, runner->journals[0], id, 0);
}

/* `spec` is NULL for a sweep. */
static void start_watcher(struct run *run, const struct run_spec *spec)
{
    struct runner *runner = run->runner;
    struct watcher_files files;
    struct error err;
    run_files_reuse(runner->folder, run->id, &runner->spares);
    int result = run_files_open(runner->folder, run->id, spec, runner->kill_wait_ms, &files, &err);
    if (result == 0) {
        link_to_journal(runner, run->id);
        result = hand_over(run, spec, &files, &err);
    }
    if (result < 0 && spec) {
        text_replace(&run->failure, err.text);
        run->fault = err.kind == ERROR_INVALID ? RUN_FAULT_OF_JOB : RUN_FAULT_OF_MACHINE;
    }
    if (result < 0)
        replace_deleted_folder(runner);
    if (result < 0 || !follow_watcher(run))
        wake_after(run, 0);
    watcher_files_close(&files);
}

/* The watcher's own record is the journal's if state_dir has been replaced since it began. */
static int read_record(const struct run *run, struct run_record *record)
{
    struct runner *runner = run->runner;
    if (run_files_read(runner->folder, run->id, record) < 0)
        return -1;
    for (size_t i = 0; i < G_N_ELEMENTS(runner->journals); i++) {
        struct run_record other = {0};
        if (record->ended && record->end.kind != RUN_LOST)
            return 0;
        if (runner->journals[i] >= 0 && run_files_read(runner->journals[i], run->id, &other) < 0)
            return -1;
        bool is_same_run = !record->mark || record->mark == other.mark;
        if (other.ended && is_same_run && run_files_read(runner->journals[i], run->id, record) < 0)
            return -1;
        if (other.mark && !record->begun) {
            replace_deleted_folder(runner);
            if (run_files_mark_begun(runner->folder, run->id, other.mark) < 0 ||
                run_files_read(runner->folder, run->id, record) < 0)
                return -1;
        }
    }
    return 0;
}

static const char *why_not_begun(struct run *run)
{
    int cause = run_files_lack_of_room(run->runner->folder, run->id);
    if (!cause)
        return "freshet-run ended before it began";
    g_free(run->failure);
    run->failure = g_strconcat("cannot write its run files: ", g_strerror(cause), NULL);
    return run->failure;
}

static struct run_end conclude(struct run *run, const struct run_record *record)
{
    if (record->ended)
        return record->end;
    if (run->failure)
        return (struct run_end){RUN_NOT_STARTED, STATUS_CANNOT_RUN, run->failure,
                                .fault = run->fault};
    if (run->rebooted)
        return (struct run_end){RUN_LOST, 0, "the machine was restarted"};
    if (record->begun || (run->watched && !record->exists) ||
        (run->runner->incomplete && !run->started))
        return (struct run_end){RUN_LOST, 0, "its outcome is unknown, as its record is gone"};
    if (!run->started)
        return (struct run_end){RUN_NEVER_BEGUN};
    return (struct run_end){RUN_NOT_STARTED, STATUS_CANNOT_RUN, why_not_begun(run),
                            .fault = RUN_FAULT_OF_MACHINE};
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
    g_clear_pointer(&run->failure, g_free);
    while (owed-- > 0)
        runner->ended(id, &end, runner->arg);
}

static void on_wake(evutil_socket_t file G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct run *run = arg;
    run_disconnect(run);
    struct run_record record = {0};
    if (run->failure) {
        report(run, &record);
        return;
    }
    if (follow_watcher(run))
        return;
    reaper_note_end(run->runner->reaper);
    bool may_sweep = !run->just_swept;
    run->just_swept = false;
    bool readable = read_record(run, &record) == 0;
    if (readable && (record.ended || !record.mark || run->rebooted)) {
        report(run, &record);
    } else if (readable && may_sweep) {
        run->just_swept = true;
        start_watcher(run, NULL);
    } else {
        wake_after(run, RETRY_MS);
    }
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

void runner_set_kill_wait(struct runner *runner, int64_t kill_wait_ms)
{
    runner->kill_wait_ms = kill_wait_ms;
}

void runner_start(struct runner *runner, const struct run_spec *spec)
{
    struct run *run = enlist(runner, spec->id);
    if (!run)
        return;
    run->started = true;
    /* freshet-run itself declines a job whose record is not empty. */
    if (!follow_watcher(run) || run->control < 0)
        start_watcher(run, spec);
}

void runner_adopt(struct runner *runner, const char *id, const char *boot_id)
{
    struct run *run = enlist(runner, id);
    if (!run)
        return;
    run->rebooted = g_strcmp0(boot_id, runner->boot_id) != 0;
    link_to_journal(runner, id);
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

bool runner_can_steer(const struct runner *runner, const char *id)
{
    uint64_t mark = mark_of(runner, id);
    return !mark || mark_takes_messages(mark);
}

static void steer(struct runner *runner, const char *id, struct control_message message)
{
    struct run *run = g_hash_table_lookup(runner->runs, id);
    if (!run || run->callbacks_owed == 0)
        return;
    if (!run->unsent) {
        run->unsent = g_array_new(FALSE, FALSE, sizeof message);
        run->resend = evtimer_new(runner->events, send_unsent, run);
    }
    g_array_append_val(run->unsent, message);
    send_unsent(-1, 0, run);
}

void runner_retime(struct runner *runner, const char *id, int64_t time_ms)
{
    steer(runner, id, (struct control_message){CONTROL_LIMIT, time_ms});
}

void runner_signal(struct runner *runner, const char *id, int signal, bool leader_only)
{
    steer(runner, id,
          (struct control_message){leader_only ? CONTROL_SIGNAL_LEADER : CONTROL_SIGNAL, signal});
}

void runner_signal_steps(struct runner *runner, const char *id, int signal)
{
    steer(runner, id, (struct control_message){CONTROL_SIGNAL_STEPS, signal});
}

void runner_forget(struct runner *runner, const char *id)
{
    unlinkat(runner->journals[0], id, 0);
    run_files_retire(runner->folder, id, &runner->spares);
    g_hash_table_remove(runner->runs, id);
}

static GPtrArray *ids_with_files(const struct runner *runner)
{
    g_autoptr(GHashTable) set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    run_files_list(runner->folder, set);
    run_files_list(runner->journals[0], set);
    GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, set);
    for (void *id; g_hash_table_iter_next(&iter, &id, NULL);)
        g_ptr_array_add(ids, g_strdup(id));
    return ids;
}

static bool may_have_watcher(const struct runner *runner, const char *id)
{
    int control = run_files_connect(runner->folder, id);
    if (control >= 0)
        close(control);
    return control >= 0 || (errno != ENXIO && errno != ENOENT);
}

void runner_forget_others(struct runner *runner)
{
    g_autoptr(GPtrArray) ids = ids_with_files(runner);
    EACH (const char, id, ids) {
        if (g_hash_table_contains(runner->runs, id) || may_have_watcher(runner, id))
            continue;
        unlinkat(runner->journals[0], id, 0);
        run_files_remove(runner->folder, id);
    }
}

static bool has_begun_in(int folder, const char *id)
{
    struct run_record record;
    return folder >= 0 && (run_files_read(folder, id, &record) < 0 || record.begun);
}

GPtrArray *runner_list(const struct runner *runner)
{
    GPtrArray *ids = ids_with_files(runner);
    for (guint i = ids->len; i-- > 0;) {
        const char *id = ids->pdata[i];
        if (!has_begun_in(runner->folder, id) && !has_begun_in(runner->journals[0], id) &&
            !may_have_watcher(runner, id))
            g_ptr_array_remove_index_fast(ids, i);
    }
    return ids;
}

struct recovery {
    struct runner *runner;
    const char *real_state_dir; /* which is all that tells of a watcher of release 0.1.0 */
    int failure;                /* an errno */
};

static void recover_record(const struct live_watcher *watcher, void *arg)
{
    struct recovery *recovery = arg;
    const struct runner *runner = recovery->runner;
    bool is_ours = watcher->mark && !strchr(watcher->id, '/') &&
                   (g_str_equal(watcher->state_dir, runner->state_dir) ||
                    g_strcmp0(watcher->state_dir, recovery->real_state_dir) == 0);
    if (is_ours && !may_have_watcher(runner, watcher->id) &&
        run_files_mark_begun(runner->folder, watcher->id, watcher->mark) < 0)
        recovery->failure = errno;
}

int runner_recover(struct runner *runner, const char *journal, const char *former_journal,
                   bool restored, struct error *err)
{
    runner->journals[0] = journal ? open_folder(journal, RUNS_FOLDER) : -1;
    runner->journals[1] = former_journal ? open_folder(former_journal, RUNS_FOLDER) : -1;
    runner->incomplete = restored || runner->had_no_folder;
    g_autofree char *real_state_dir = realpath(runner->state_dir, NULL);
    struct recovery recovery = {runner, real_state_dir};
    if (watchers_visit(runner->spawner ? 0 : getuid(), recover_record, &recovery) < 0)
        return error_set(err, ERROR_SYSTEM, "cannot look for running jobs in /proc");
    if (recovery.failure)
        return error_set(err, ERROR_STORAGE, "cannot record a running job in %s: %s",
                         runner->state_dir, g_strerror(recovery.failure));
    return 0;
}

const char *runner_boot_id(const struct runner *runner)
{
    return runner->boot_id;
}

static int prepare(struct runner *runner, struct error *err)
{
    GString *boot_id = file_read(BOOT_ID_PATH, MAX_BOOT_ID_BYTES, err);
    if (!boot_id)
        return error_wrap(err, BOOT_ID_PATH);
    runner->boot_id = g_strchomp(g_string_free(boot_id, FALSE));
    g_autofree char *path = g_build_filename(runner->state_dir, RUNS_FOLDER, NULL);
    runner->had_no_folder = access(path, F_OK) < 0;
    runner->spares.folder = open_folder(runner->state_dir, RUNS_FOLDER ".spare");
    runner->folder = open_folder(runner->state_dir, RUNS_FOLDER);
    if (runner->folder < 0)
        return error_set(err, ERROR_STORAGE, "%s: %s", path, g_strerror(errno));
    if (!runner->spawner)
        runner->program = watcher_program_open(runner->state_dir);
    return 0;
}

struct runner *runner_create(struct event_base *events, const char *state_dir,
                             struct spawner *spawner, run_ended_fn ended, void *arg,
                             struct error *err)
{
    struct runner *runner = g_new(struct runner, 1);
    *runner = (struct runner){
        .events = events,
        .spawner = spawner,
        .reaper = reaper_create(events),
        .state_dir = g_strdup(state_dir),
        .folder = -1,
        .journals = {-1, -1},
        .spares = {.folder = -1},
        .runs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, run_free),
        .kill_wait_ms = USUAL_KILL_WAIT_MS,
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
    reaper_destroy(runner->reaper);
    const int folders[] = {runner->folder, runner->spares.folder, runner->journals[0],
                           runner->journals[1]};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        if (folders[i] >= 0)
            close(folders[i]);
    }
    g_free(runner->state_dir);
    g_free(runner->boot_id);
    g_free(runner);
}

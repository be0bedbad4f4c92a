/* freshet-run: watches one job at a time, outlives the daemon, and records how the job ended.
 * It is a subreaper, so the job's last process is gone exactly when it has no child left. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "run/attachment.h"
#include "run/become.h"
#include "run/control.h"
#include "run/next_job.h"
#include "run/record.h"
#include "run/relay.h"
#include "run/script_copy.h"
#include "run/tree.h"
#include "run/usage.h"

#define MAX_WARNING_DELAY_MS 30000
#define RECHECK_MS 100
#define NEVER_MS INT64_MAX

struct watch {
    const char *id;
    struct order order;
    struct memory_limit limit;
    struct script_copy script;
    int signals;
    int complaints; /* or -1 */
    int transcript; /* takes the output if no file does; else -1 */
    int lifeline;   /* to its `freshet run`; else -1 */
    pid_t child;    /* 0 once reaped */
    int64_t start_ms;
    int64_t limit_ms; /* from the start; 0 for none */
    bool warned;
    bool client_gone;
    bool told_to_stop;
    struct usage usage;
    int wait_status;
    const char *how; /* NULL unless the watcher ended the job */
    char detail[MAX_DETAIL_BYTES];
};

static int64_t now_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static int64_t earlier(int64_t a_ms, int64_t b_ms)
{
    return a_ms < b_ms ? a_ms : b_ms;
}

static int64_t later(int64_t moment_ms, int64_t by_ms)
{
    return by_ms < NEVER_MS - moment_ms ? moment_ms + by_ms : NEVER_MS;
}

static void record_end(const struct watch *watch, const char *how, int status, const char *detail)
{
    char lines[2 * MAX_DETAIL_BYTES];
    snprintf(lines, sizeof lines,
             RECORD_USED "%s %" PRId64 " %" PRId64 "\n" RECORD_ENDED "%s %s %d %" PRId64 " %s\n",
             watch->id, watch->usage.cpu_micros, watch->usage.max_rss_kib, watch->id, how, status,
             now_ms(CLOCK_REALTIME), detail);
    record_append(WATCHER_RECORD, lines);
    if (watch->lifeline < 0)
        return;
    snprintf(lines, sizeof lines, "%s %d %s", how, status, detail);
    /* To close it with a signal unread would reset it, and lose these words. */
    shutdown(watch->lifeline, SHUT_RD);
    for (char unread; recv(watch->lifeline, &unread, 1, 0) > 0;)
        continue;
    send(watch->lifeline, lines, strlen(lines), MSG_NOSIGNAL);
}

/* Returns whether any process of the job remains. */
static bool reap(struct watch *watch)
{
    for (;;) {
        int status;
        struct rusage used;
        pid_t pid = wait4(-1, &status, WNOHANG | __WALL, &used);
        if (pid <= 0)
            return pid == 0;
        usage_add(&watch->usage, &used);
        if (pid == watch->child) {
            watch->child = 0;
            watch->wait_status = status;
        }
    }
}

static int64_t deadline_ms(const struct watch *watch)
{
    return watch->limit_ms > 0 ? later(watch->start_ms, watch->limit_ms) : NEVER_MS;
}

/* If it would be due before the job has begun, the job first gets time to set up its handler. */
static int64_t warning_ms(const struct watch *watch)
{
    const struct order_header *header = &watch->order.header;
    if (!header->warning_signal || watch->limit_ms <= 0)
        return NEVER_MS;
    return later(watch->start_ms, header->warning_before_ms < watch->limit_ms
                                      ? watch->limit_ms - header->warning_before_ms
                                      : earlier(watch->limit_ms / 2, MAX_WARNING_DELAY_MS));
}

static void signal_job(const struct watch *watch, enum signal_target target, int signal)
{
    /* Queued, so that an srun can tell that its tasks did not get the signal too. */
    if (target == SIGNAL_LEADER)
        sigqueue(watch->child, signal, (union sigval){0});
    else if (target == SIGNAL_STEPS)
        tree_signal_steps(signal);
    else
        tree_signal(0, signal);
}

/* Returns whether it cancels the job. */
static bool obey_daemon(struct watch *watch)
{
    struct control_message message;
    if (!control_receive(WATCHER_CONTROL, &message))
        return false;
    if (message.verb == CONTROL_LIMIT) {
        watch->limit_ms = message.value;
        watch->warned &= warning_ms(watch) <= now_ms(CLOCK_MONOTONIC);
    } else if (message.verb == CONTROL_SIGNAL_STEPS) {
        signal_job(watch, SIGNAL_STEPS, (int)message.value);
    } else if (message.verb != CONTROL_CANCEL) {
        signal_job(watch, message.verb == CONTROL_SIGNAL ? SIGNAL_ALL : SIGNAL_LEADER,
                   (int)message.value);
    }
    return message.verb == CONTROL_CANCEL;
}

/* Returns whether it has gone. */
static bool obey_client(struct watch *watch)
{
    unsigned char signal;
    ssize_t size = recv(watch->lifeline, &signal, 1, 0);
    if (size > 0)
        signal_job(watch, SIGNAL_ALL, signal);
    watch->client_gone = size == 0 || (size < 0 && errno != EAGAIN);
    return watch->client_gone;
}

/* Waits for a signal, a time or, if it `obeys`, a message. Returns how the job is to be ended, or
 * NULL if nobody asks for that. */
static const char *await(struct watch *watch, int64_t until_ms, bool obeys)
{
    struct pollfd files[] = {
        {watch->signals, POLLIN}, {WATCHER_CONTROL, POLLIN}, {watch->lifeline, POLLIN}};
    int64_t left_ms = earlier(until_ms - now_ms(CLOCK_MONOTONIC), INT_MAX);
    poll(files, obeys ? 3 : 1, left_ms < 0 ? 0 : (int)left_ms);
    struct signalfd_siginfo signal;
    if (files[0].revents && read(watch->signals, &signal, sizeof signal) == sizeof signal &&
        (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT)) {
        watch->told_to_stop = true;
        return END_LOST;
    }
    if ((files[1].revents && obey_daemon(watch)) || (files[2].revents && obey_client(watch)))
        return END_CANCELLED;
    return NULL;
}

static void await_main_process(struct watch *watch)
{
    const struct order_header *header = &watch->order.header;
    int64_t sample_ms = watch->start_ms = now_ms(CLOCK_MONOTONIC);
    watch->limit_ms = header->time_ms;
    while (watch->child && !watch->how) {
        int64_t moment_ms = now_ms(CLOCK_MONOTONIC);
        if (moment_ms >= sample_ms)
            sample_ms = moment_ms + usage_sample(&watch->usage, moment_ms - watch->start_ms);
        if (!watch->warned && moment_ms >= warning_ms(watch)) {
            watch->warned = true;
            signal_job(watch, header->warning_target, header->warning_signal);
        }
        int64_t due_ms = earlier(deadline_ms(watch), watch->warned ? NEVER_MS : warning_ms(watch));
        const char *how = await(watch, earlier(due_ms, sample_ms), true);
        reap(watch);
        if (watch->child)
            watch->how = how || moment_ms < deadline_ms(watch) ? how : END_TIMED_OUT;
    }
    /* The loss of its terminal or its pipes can end the job before the lifeline is looked at. */
    if (!watch->how && watch->lifeline >= 0) {
        watch->client_gone =
            watch->wait_status != 0 && poll(&(struct pollfd){watch->lifeline, POLLRDHUP}, 1, 0) > 0;
        watch->how = watch->client_gone ? END_CANCELLED : NULL;
    }
}

/* With a mark, the processes are those of a watcher that died, and none is a child of this one. */
static bool tree_remains(struct watch *watch, uint64_t mark)
{
    return mark ? tree_signal(mark, 0) > 0 : reap(watch);
}

static void end_tree(struct watch *watch, uint64_t mark)
{
    if (!tree_remains(watch, mark))
        return;
    tree_signal(mark, SIGTERM);
    tree_signal(mark, SIGCONT);
    int64_t next_ms = later(now_ms(CLOCK_MONOTONIC), watch->order.header.kill_wait_ms);
    while (tree_remains(watch, mark)) {
        int64_t moment_ms = now_ms(CLOCK_MONOTONIC);
        if (moment_ms >= next_ms) {
            tree_signal(mark, SIGKILL);
            next_ms = moment_ms + RECHECK_MS;
        }
        await(watch, earlier(next_ms, moment_ms + RECHECK_MS), false);
    }
}

static int start(struct watch *watch, uint64_t mark)
{
    bool has_output = *watch->order.output;
    watch->transcript = has_output ? -1 : memfd_create("transcript", MFD_CLOEXEC);
    int complaints[2];
    if ((!has_output && watch->transcript < 0) || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        pipe2(complaints, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    watch->child = fork();
    if (watch->child == 0)
        become_job(&watch->order, watch->script.path, &watch->limit, mark, complaints[1],
                   watch->transcript);
    watch->complaints = complaints[0];
    close(complaints[1]);
    return watch->child < 0 ? -1 : 0;
}

static void read_transcript(struct watch *watch)
{
    off_t room = sizeof watch->detail - 1, size = lseek(watch->transcript, 0, SEEK_END);
    if (pread(watch->transcript, watch->detail, (size_t)room, size > room ? size - room : 0) < 0)
        *watch->detail = '\0';
}

static void record_outcome(struct watch *watch)
{
    int64_t memory_mib = watch->order.header.memory_mib;
    bool exited = WIFEXITED(watch->wait_status);
    int status = exited ? WEXITSTATUS(watch->wait_status) : WTERMSIG(watch->wait_status);
    const char *how = exited ? END_EXITED : END_SIGNALLED;
    if (watch->client_gone)
        snprintf(watch->detail, sizeof watch->detail, CLIENT_GONE);
    else if (read(watch->complaints, watch->detail, sizeof watch->detail - 1) > 0)
        how = status == STATUS_SETUP_FAULT ? END_SETUP_FAULT : END_NOT_STARTED;
    else if (watch->transcript >= 0)
        read_transcript(watch);
    else if (memory_limit_has_killed(&watch->limit))
        snprintf(watch->detail, sizeof watch->detail, "it ran out of its %" PRId64 "%c of memory",
                 memory_mib % 1024 ? memory_mib : memory_mib / 1024, memory_mib % 1024 ? 'M' : 'G');
    else if (watch->how && strcmp(watch->how, END_LOST) == 0)
        snprintf(watch->detail, sizeof watch->detail, "its freshet-run was told to stop");
    for (char *at = watch->detail; (at = strchr(at, '\n'));)
        *at = ' ';
    record_end(watch, watch->how ? watch->how : how, status, watch->detail);
}

/* On -1, the job's end is recorded. */
static int attach(struct watch *watch)
{
    const struct order *order = &watch->order;
    if (!*order->attachment)
        return 0;
    watch->lifeline =
        attachment_connect(order->attachment, order->as_other_user ? order->uid : geteuid());
    if (watch->lifeline >= 0)
        return 0;
    if (errno == ECONNREFUSED) {
        record_end(watch, END_CANCELLED, 0, CLIENT_GONE);
        return -1;
    }
    snprintf(watch->detail, sizeof watch->detail, "cannot reach its `freshet run`: %s",
             strerror(errno));
    record_end(watch, END_SETUP_FAULT, 0, watch->detail);
    return -1;
}

/* Closes `order`. */
static void run(struct watch *watch, int argc, char **argv, int order)
{
    uint64_t mark = strtoull(argv[ARG_MARK], NULL, 10);
    bool has_order =
        order_read(&watch->order, order, argv + ARG_IDENTITY, argc - ARG_IDENTITY) == 0;
    close(order);
    if (!mark_is_valid(mark) || lseek(WATCHER_RECORD, 0, SEEK_END) != 0)
        return;
    if (!has_order) {
        record_end(watch, END_SETUP_FAULT, 0, "freshet-run could not read its order");
        return;
    }
    if (record_begin(WATCHER_RECORD, mark) < 0 || attach(watch) < 0)
        return;
    if (watch->order.header.memory_mib > 0)
        memory_limit_locate(&watch->limit, argv[ARG_CGROUP], mark);
    if (script_copy_make(&watch->script, &watch->order, mark) < 0) {
        snprintf(watch->detail, sizeof watch->detail, "cannot put its script in /tmp: %s",
                 strerror(errno));
        record_end(watch, END_SETUP_FAULT, 0, watch->detail);
        return;
    }
    if (start(watch, mark) < 0) {
        snprintf(watch->detail, sizeof watch->detail, "cannot make a process: %s", strerror(errno));
        script_copy_remove(&watch->script);
        record_end(watch, END_MACHINE_FAULT, 0, watch->detail);
        return;
    }
    await_main_process(watch);
    end_tree(watch, 0);
    script_copy_remove(&watch->script);
    record_outcome(watch);
}

static void sweep(struct watch *watch, const char *cgroup)
{
    uint64_t mark = record_mark(WATCHER_RECORD);
    if (!mark || !relay_finds_job_abandoned(watch->id, mark))
        return;
    memory_limit_locate(&watch->limit, cgroup, mark);
    if (pread(WATCHER_ORDER, &watch->order.header, sizeof watch->order.header, 0) < 0)
        watch->order.header.kill_wait_ms = 0;
    end_tree(watch, mark);
    script_copy_sweep(mark);
    record_end(watch, END_LOST, 0, "its freshet-run was killed");
}

static void watch_clear(struct watch *watch)
{
    const int files[] = {watch->complaints, watch->transcript, watch->lifeline};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        if (files[i] >= 0)
            close(files[i]);
    }
    memory_limit_remove(&watch->limit);
    order_clear(&watch->order);
}

/* Runs or sweeps, as the words say. Returns whether this watcher may take another job. */
static bool attend(int argc, char **argv, int order, int signals, pid_t parent)
{
    struct watch watch = {argv[ARG_ID], .signals = signals, .complaints = -1, .transcript = -1,
                          .lifeline = -1};
    if (fcntl(WATCHER_CONTROL, F_SETFL, O_NONBLOCK) < 0)
        _exit(EXIT_FAILURE);
    if (argc == ARG_MARK)
        sweep(&watch, argv[ARG_CGROUP]);
    else
        run(&watch, argc, argv, order);
    watch_clear(&watch);
    /* The daemon commits the end at once. Without one, the record may have to outlast a reboot. */
    if (getppid() != parent)
        fsync(WATCHER_RECORD);
    return argc != ARG_MARK && !watch.told_to_stop;
}

static void close_inherited(void)
{
    if (syscall(SYS_close_range, WATCHER_OFFERS + 1, ~0U, 0) == 0)
        return;
    for (long file = sysconf(_SC_OPEN_MAX) - 1; file > WATCHER_OFFERS; file--)
        close((int)file);
}

static int take_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    return signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
}

int main(int argc, char **argv)
{
    bool sweeping = argc == ARG_MARK && strcmp(argv[ARG_VERB], VERB_SWEEP) == 0;
    /* Without ROOM, as from a daemon of another release, a group would be taken for the user. */
    bool running =
        argc >= ARG_IDENTITY && strcmp(argv[ARG_VERB], VERB_RUN) == 0 && *argv[ARG_ROOM] == ' ';
    if (!sweeping && !running) {
        fputs("freshet-run watches one job for freshetd. To run a job, use 'freshet submit'.\n",
              stderr);
        return 2;
    }
    pid_t parent = getppid();
    prctl(PR_SET_NAME, WATCHER_NAME); /* it was started through a descriptor */
    close_inherited();
    int signals = take_signals();
    if (signals < 0 || chdir("/") < 0)
        return EXIT_FAILURE;
    struct title title = title_of(argc, argv);
    int64_t last_ms = now_ms(CLOCK_MONOTONIC) + WATCHER_REUSE_MS;
    bool goes_on = attend(argc, argv, WATCHER_ORDER, signals, parent);
    for (struct next_job job;
         goes_on && next_job_await(&job, title, signals, last_ms - now_ms(CLOCK_MONOTONIC));)
        goes_on = attend(job.argc, job.argv, job.order, signals, parent);
    _exit(EXIT_SUCCESS);
}

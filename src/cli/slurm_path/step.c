#include "cli/slurm_path/step.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "run/tree.h"

#define KILL_WAIT_MS (5 * SECOND_MS)
#define BUFFER_BYTES 65536
#define EXIT_SIGNALLED 128

/* One stream of one task, on its way to get labels. */
struct labelled {
    int from, to, task;
    GString *unfinished;
};

struct watch {
    struct tool_call *call;
    const struct step *step;
    pid_t *pids; /* 0 once it has ended */
    int running;
    int worst;
    GArray *streams; /* struct labelled */
    int *inputs;     /* the writing ends, with `copies_input` */
    int64_t term_at_ms, kill_at_ms;
    const char *term_cause;
};

static bool write_all(int file, const char *text, size_t length)
{
    for (ssize_t done; length > 0; text += done, length -= (size_t)done) {
        if ((done = TEMP_FAILURE_RETRY(write(file, text, length))) < 0)
            return false;
    }
    return true;
}

static _Noreturn void become_task(const struct step *step, const struct step_task *task,
                                  const int *streams, const sigset_t *mask)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int i = 0; i < 3; i++)
        dup2(streams[i], i);
    sigprocmask(SIG_SETMASK, mask, NULL);
    g_autofree char *pid = g_strdup_printf("%d", getpid());
    /* As in Slurm, the program is looked for on srun's PATH, and then in the folder. */
    g_autofree char *found = g_find_program_in_path(*step->command);
    execve(found ? found : *step->command, step->command,
           g_environ_setenv(task->environment, "SLURM_TASK_PID", pid, TRUE));
    int cause = errno;
    dprintf(STDERR_FILENO, "srun: error: execve(): %s: %s\n", *step->command, strerror(cause));
    _exit(cause);
}

static int start_task(struct watch *watch, int number, const sigset_t *mask)
{
    const struct step *step = watch->step;
    const struct step_task *task = &step->tasks[number];
    int streams[3] = {task->streams[0], task->streams[1], task->streams[2]};
    for (int i = 0, ends[2]; i < 3; i++) {
        if (i == STDIN_FILENO ? !step->copies_input : !step->labels)
            continue;
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        streams[i] = ends[i != STDIN_FILENO];
        if (i == STDIN_FILENO)
            watch->inputs[number] = ends[1];
        else
            g_array_append_vals(
                watch->streams,
                &(struct labelled){ends[0], task->streams[i], number, g_string_new(NULL)}, 1);
    }
    pid_t pid = fork();
    if (pid == 0)
        become_task(step, task, streams, mask);
    for (int i = 0; i < 3; i++) {
        if (streams[i] != task->streams[i])
            close(streams[i]);
    }
    watch->pids[number] = MAX(pid, 0);
    watch->running += pid > 0;
    return pid < 0 ? -1 : 0;
}

/* A process of its own, as it blocks on the slowest reader. It ends with the step's others. */
static int start_copier(struct watch *watch)
{
    int count = watch->step->count;
    pid_t pid = fork();
    if (pid != 0) {
        for (int i = 0; i < count; i++)
            close(watch->inputs[i]);
        return pid < 0 ? -1 : 0;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (guint i = 0; i < watch->streams->len; i++)
        close(g_array_index(watch->streams, struct labelled, i).from);
    char buffer[BUFFER_BYTES];
    for (ssize_t length, readers = 1; readers && (length = read(0, buffer, sizeof buffer)) > 0;) {
        readers = 0;
        for (int i = 0; i < count; i++)
            readers += write_all(watch->inputs[i], buffer, (size_t)length);
    }
    _exit(0);
}

/* False at the stream's end. */
static bool pass_on(const struct watch *watch, struct labelled *stream)
{
    char buffer[BUFFER_BYTES];
    ssize_t length = read(stream->from, buffer, sizeof buffer);
    GString *text = g_string_append_len(stream->unfinished, buffer, MAX(length, 0));
    bool is_cut = length <= 0 || (text->len >= BUFFER_BYTES && !memchr(text->str, '\n', text->len));
    if (is_cut && text->len > 0)
        g_string_append_c(text, '\n');
    int width = snprintf(NULL, 0, "%d", watch->step->count - 1);
    g_autoptr(GString) lines = g_string_new(NULL);
    const char *at = text->str;
    for (const char *end; (end = memchr(at, '\n', text->str + text->len - at)); at = end + 1) {
        g_string_append_printf(lines, "%*d: ", width, stream->task);
        g_string_append_len(lines, at, end + 1 - at);
    }
    g_string_erase(text, 0, at - text->str);
    /* Where nobody reads any more, the task is to learn that too. */
    if (write_all(stream->to, lines->str, lines->len) && length > 0)
        return true;
    close(stream->from);
    stream->from = -1;
    return false;
}

static void terminate(struct watch *watch)
{
    if (watch->kill_at_ms != NEVER_MS)
        return;
    tree_signal(0, SIGTERM);
    watch->term_at_ms = NEVER_MS;
    watch->kill_at_ms = clock_now().mono_ms + KILL_WAIT_MS;
}

static void note_end(struct watch *watch, int task, int status)
{
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
    watch->pids[task] = 0;
    watch->running--;
    watch->worst = MAX(watch->worst, code);
    int64_t given_up_ms = clock_now().mono_ms + watch->step->wait_ms;
    if (watch->step->wait_ms && watch->kill_at_ms == NEVER_MS && given_up_ms < watch->term_at_ms) {
        watch->term_at_ms = given_up_ms;
        watch->term_cause = "--wait, as its first task has ended";
    }
    if (!code)
        return;
    g_autofree char *how = WIFEXITED(status) ? g_strdup_printf("Exited with exit code %d", code)
                                             : g_strdup(strsignal(WTERMSIG(status)));
    tool_say(watch->call, "error: %s: task %d: %s", watch->step->node, task, how);
    if (watch->step->ends_on_failure)
        terminate(watch);
}

static void reap(struct watch *watch)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (int task = 0; task < watch->step->count; task++) {
            if (watch->pids[task] == pid)
                note_end(watch, task, status);
        }
    }
}

/* The terminal and the job's watcher signal the tasks themselves, and these must not get a signal
 * twice. The watcher queues one that is for the batch script alone, which may have become srun. */
static bool has_reached_tasks(const struct signalfd_siginfo *signal)
{
    if (signal->ssi_code != SI_USER)
        return signal->ssi_code == SI_KERNEL;
    g_autofree char *path = g_strdup_printf("/proc/%u/comm", signal->ssi_pid);
    g_autoptr(GString) sender = file_read(path, BUFFER_BYTES, NULL);
    return sender && g_str_equal(sender->str, "freshet-run\n");
}

static void take_signal(struct watch *watch, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGPIPE)
        return;
    if (signal.ssi_signo == SIGCHLD)
        reap(watch);
    else if (!has_reached_tasks(&signal))
        tree_signal(0, (int)signal.ssi_signo);
}

static void keep_time(struct watch *watch)
{
    int64_t now_ms = clock_now().mono_ms;
    if (now_ms >= watch->term_at_ms) {
        tool_say(watch->call, "error: the step is cancelled due to %s", watch->term_cause);
        terminate(watch);
    }
    if (now_ms >= watch->kill_at_ms) {
        tree_signal(0, SIGKILL);
        watch->kill_at_ms = now_ms + KILL_WAIT_MS;
    }
}

static void follow(struct watch *watch, int signals)
{
    guint count = watch->streams->len;
    struct labelled *streams = (struct labelled *)(void *)watch->streams->data;
    struct pollfd *files = g_new(struct pollfd, count + 1);
    while (watch->running > 0) {
        for (guint i = 0; i <= count; i++)
            files[i] = (struct pollfd){i < count ? streams[i].from : signals, POLLIN};
        int64_t left_ms = MIN(watch->term_at_ms, watch->kill_at_ms) - clock_now().mono_ms;
        poll(files, count + 1, (int)CLAMP(left_ms, 0, HOUR_MS));
        for (guint i = 0; i < count; i++) {
            if (files[i].revents)
                pass_on(watch, &streams[i]);
        }
        if (files[count].revents)
            take_signal(watch, signals);
        keep_time(watch);
    }
    g_free(files);
}

/* What the tasks left behind ends with them, as in Slurm. */
static void finish(struct watch *watch)
{
    int64_t until_ms = clock_now().mono_ms + KILL_WAIT_MS;
    while (waitpid(-1, NULL, WNOHANG) >= 0 && tree_signal(0, SIGKILL) > 0 &&
           clock_now().mono_ms < until_ms)
        g_usleep(1000);
    for (guint i = 0; i < watch->streams->len; i++) {
        struct labelled *stream = &g_array_index(watch->streams, struct labelled, i);
        if (stream->from >= 0 && fcntl(stream->from, F_SETFL, O_NONBLOCK) == 0) {
            while (pass_on(watch, stream))
                continue;
        }
        g_string_free(stream->unfinished, TRUE);
    }
}

int step_run(struct tool_call *call, const struct step *step)
{
    static const int handled[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                  SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE};
    sigset_t blocked, before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < G_N_ELEMENTS(handled); i++)
        sigaddset(&blocked, handled[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    g_autofree pid_t *pids = g_new0(pid_t, step->count);
    g_autofree int *inputs = g_new0(int, step->count);
    g_autoptr(GArray) streams = g_array_new(FALSE, FALSE, sizeof(struct labelled));
    struct watch watch = {call,
                          step,
                          pids,
                          .streams = streams,
                          .inputs = inputs,
                          .term_at_ms =
                              step->time_ms ? clock_now().mono_ms + step->time_ms : NEVER_MS,
                          .kill_at_ms = NEVER_MS,
                          .term_cause = "its time limit"};
    int signals = signalfd(-1, &blocked, SFD_CLOEXEC), result = MIN(signals, 0);
    for (int i = 0; result == 0 && i < step->count; i++)
        result = start_task(&watch, i, &before);
    if (result == 0 && step->copies_input)
        result = start_copier(&watch);
    if (result < 0)
        error_set(call->err, ERROR_SYSTEM, "cannot start the tasks: %s", g_strerror(errno));
    else
        follow(&watch, signals);
    finish(&watch);
    close(signals);
    return result < 0 ? -1 : watch.worst;
}

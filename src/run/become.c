/* No path from the order is touched until the process is the job's user. */
#include "run/become.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/attachment.h"
#include "run/log_file.h"
#include "run/program.h"
#include "run/tree.h"

#define MAX_HARDWARE_THREADS 8192 /* the most that Linux can be built for */

static _Noreturn void give_up_for(int complaints, int status, const char *action,
                                  const char *object, const char *cause)
{
    char text[MAX_DETAIL_BYTES];
    snprintf(text, sizeof text, "cannot %s %.250s: %.200s", action, object, cause);
    dprintf(complaints, "%s", text);
    dprintf(STDERR_FILENO, "freshet: %s\n", text);
    _exit(status);
}

static _Noreturn void give_up(int complaints, int status, const char *action, const char *object)
{
    give_up_for(complaints, status, action, object, strerror(errno));
}

/* For a failure in what the job's owner chose, which may be the machine's all the same. */
static int status_from_errno(const struct memory_limit *limit)
{
    static const int faults[] = {EAGAIN, EMFILE, ENFILE,  ENOSPC,   EDQUOT,
                                 EIO,    ESTALE, ENOBUFS, ENOTCONN, ETIMEDOUT};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        if (errno == faults[i])
            return STATUS_SETUP_FAULT;
    }
    /* Under a limit, it may have asked for too little. */
    return errno == ENOMEM && !limit->folder[0] ? STATUS_SETUP_FAULT : STATUS_CANNOT_RUN;
}

static int bind_to(const char *cpus)
{
    cpu_set_t set[MAX_HARDWARE_THREADS / CPU_SETSIZE] = {0};
    if (!*cpus)
        return 0;
    for (char *end;; cpus = end + 1) {
        unsigned long thread = strtoul(cpus, &end, 10);
        if (end != cpus)
            CPU_SET_S(thread, sizeof set, set);
        if (*end != ',')
            return sched_setaffinity(0, sizeof set, set);
    }
}

static int become_user(const struct order *order)
{
    if (!order->as_other_user)
        return 0;
    if (setgroups(order->group_count, order->groups) < 0 ||
        setresgid(order->gid, order->gid, order->gid) < 0)
        return -1;
    return setresuid(order->uid, order->uid, order->uid);
}

/* Puts `file`, which may be -1, in place of the standard descriptors from `first` to `last`. */
static int redirect(int file, int first, int last)
{
    for (int target = first; file >= 0 && target <= last; target++)
        if (dup2(file, target) < 0)
            return -1;
    return file < 0 ? -1 : 0;
}

static int feed(const char *input)
{
    if (!*input)
        return 0;
    int file = memfd_create("input", MFD_CLOEXEC);
    ssize_t size = (ssize_t)strlen(input);
    return file < 0 || pwrite(file, input, (size_t)size, 0) != size ? -1 : dup2(file, STDIN_FILENO);
}

static int open_log(const struct order *order, const char *path, int64_t kept_since_ms)
{
    /* A job's own folder is not made anew: the job would run in an empty one. */
    return log_file_open(path, kept_since_ms, order->as_other_user ? 0600 : 0666,
                         access(order->directory, F_OK) == 0);
}

static int open_output(const struct order *order, int transcript)
{
    if (*order->attachment && strcmp(order->output, NO_OUTPUT_FILE) == 0)
        return 0;
    int file = *order->output ? open_log(order, order->output, order->header.output_kept_since_ms)
                              : transcript;
    return redirect(file, STDOUT_FILENO, STDERR_FILENO);
}

static void open_streams(const struct order *order, const struct memory_limit *limit,
                         int complaints, int transcript)
{
    if (feed(order->input) < 0)
        give_up(complaints, STATUS_SETUP_FAULT, "prepare", "its input");
    if (*order->attachment && attachment_take_streams(order->attachment) < 0)
        give_up(complaints, status_from_errno(limit), "attach to", "its `freshet run`");
    if (open_output(order, transcript) < 0)
        give_up(complaints, status_from_errno(limit), "write to", order->output);
    if (*order->error && redirect(open_log(order, order->error, order->header.error_kept_since_ms),
                                  STDERR_FILENO, STDERR_FILENO) < 0)
        give_up(complaints, status_from_errno(limit), "write to", order->error);
    if (*order->input_path && redirect(open(order->input_path, O_RDONLY | O_NOCTTY | O_CLOEXEC),
                                       STDIN_FILENO, STDIN_FILENO) < 0)
        give_up(complaints, status_from_errno(limit), "read", order->input_path);
}

void become_job(const struct order *order, char *script, const struct memory_limit *limit,
                uint64_t mark, int complaints, int transcript)
{
    mark_apply(mark);
    setsid();
    /* These close the watcher's files, which the job's user must never hold. */
    close(WATCHER_OFFERS);
    if (redirect(open("/dev/null", O_RDWR | O_CLOEXEC), STDIN_FILENO, STDERR_FILENO) < 0)
        give_up(complaints, STATUS_SETUP_FAULT, "open", "/dev/null");
    if (memory_limit_enter(limit, order->header.memory_mib) < 0)
        give_up(complaints, STATUS_SETUP_FAULT, "limit its memory in", limit->folder);
    if (become_user(order) < 0)
        give_up(complaints, status_from_errno(limit), "become", "its user");
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    umask((mode_t)order->header.umask);
    open_streams(order, limit, complaints, transcript);
    if (bind_to(order->cpus) < 0)
        give_up(complaints, STATUS_SETUP_FAULT, "bind to CPUs", order->cpus);
    if (chdir(order->directory) < 0)
        give_up(complaints, status_from_errno(limit), "enter", order->directory);
    environ = order->environment;
    char cause[MAX_DETAIL_BYTES];
    errno = program_run(order->argv, script, cause);
    give_up_for(complaints, errno == ENOENT ? STATUS_NO_PROGRAM : status_from_errno(limit), "run",
                order->argv[0], cause);
}

/* A process is examined and signalled through one descriptor of its folder in /proc, which goes on
 * meaning that process even if its id is given to another.
 *
 * The mark is the soft RLIMIT_LOCKS. Linux has ignored that limit since 2.4, and unlike a session
 * or a variable it survives setsid() and `env -i`. */
#include "run/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "run/family.h"

#define LOWEST_MARK (UINT64_C(1) << 61)
#define LOWEST_MARK_WITH_MESSAGES (2 * LOWEST_MARK)
#define SRUN_NAME "(srun)"
#define MARK_LABEL "Max file locks"
#define MAX_ANCESTORS 4096 /* deeper ones come within reach as their ancestors die */
#define FIELDS_FROM_PARENT_TO_THREADS 16

uint64_t mark_new(void)
{
    uint64_t random;
    if (getentropy(&random, sizeof random) < 0)
        abort();
    return LOWEST_MARK_WITH_MESSAGES + random % LOWEST_MARK;
}

bool mark_is_valid(uint64_t mark)
{
    return mark >= LOWEST_MARK && mark < LOWEST_MARK_WITH_MESSAGES + LOWEST_MARK;
}

bool mark_takes_messages(uint64_t mark)
{
    return mark >= LOWEST_MARK_WITH_MESSAGES;
}

void mark_apply(uint64_t mark)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_LOCKS, &limit) == 0)
        setrlimit(RLIMIT_LOCKS, &(struct rlimit){mark, limit.rlim_max});
}

bool process_read(int folder, const char *name, char *text, size_t room)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = read(file, text, room - 1);
    close(file);
    text[size > 0 ? size : 0] = '\0';
    return size > 0;
}

struct process_status {
    pid_t parent;
    bool alive;
    bool is_srun;
};

static struct process_status read_status(int folder, const char *name)
{
    char text[1024];
    const char *name_end =
        process_read(folder, name, text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!name_end || strlen(name_end) < sizeof ") S 1")
        return (struct process_status){0};
    char *at;
    long parent = strtol(name_end + strlen(") S"), &at, 10), threads = 0;
    for (int i = 0; i < FIELDS_FROM_PARENT_TO_THREADS; i++)
        threads = strtol(at, &at, 10);
    /* A process whose first thread has ended shows as a zombie while the others run. */
    return (struct process_status){(pid_t)parent, name_end[2] != 'Z' || threads > 1,
                                   strstr(text, SRUN_NAME) != NULL};
}

/* A step is known by the srun above it, a subreaper. Its variables would not do: a program can drop
 * them, or write its title over them. */
static bool leads_here(pid_t ancestor, bool through_srun)
{
    pid_t self = getpid();
    bool met_srun = false;
    for (int i = 0; i < MAX_ANCESTORS && ancestor > 1 && ancestor != self; i++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/stat", ancestor);
        struct process_status status = read_status(AT_FDCWD, path);
        ancestor = status.parent;
        met_srun |= status.is_srun;
    }
    return ancestor == self && (met_srun || !through_srun);
}

static bool bears_mark(int process, uint64_t mark)
{
    char text[4096];
    const char *line =
        process_read(process, "limits", text, sizeof text) ? strstr(text, MARK_LABEL) : NULL;
    return line && strtoull(line + strlen(MARK_LABEL), NULL, 10) == mark;
}

static void send_signal(int process, pid_t pid, int signal)
{
    /* Before Linux 5.1, and under some containers' filters, there is only the id. */
    if (syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) < 0 && errno != ESRCH)
        kill(pid, signal);
}

/* One system call rules out most processes, where /proc takes eight. */
static bool may_bear_mark(pid_t pid, uint64_t mark)
{
    struct rlimit limit;
    return prlimit(pid, RLIMIT_LOCKS, NULL, &limit) < 0 || limit.rlim_cur == mark;
}

/* Returns whether the process is one of those meant. */
static bool signal_if_meant(pid_t pid, uint64_t mark, bool only_steps, int signal)
{
    if (pid <= 1 || (mark && !may_bear_mark(pid, mark)))
        return false;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    int process = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return false;
    struct process_status status = read_status(process, "stat");
    bool meant = status.alive && !(only_steps && status.is_srun) &&
                 (mark ? bears_mark(process, mark) : leads_here(status.parent, only_steps));
    if (meant)
        send_signal(process, pid, signal);
    close(process);
    return meant;
}

static int signal_each(uint64_t mark, bool only_steps, int signal)
{
    int count = 0;
    struct family family;
    if (!mark && family_gather(&family)) {
        for (int i = 0; i < family.count; i++)
            count += signal_if_meant(family.members[i], 0, only_steps, signal);
        return count;
    }
    DIR *all = opendir("/proc");
    if (!all)
        return 0;
    for (const struct dirent *entry; (entry = readdir(all));)
        count += signal_if_meant((pid_t)strtol(entry->d_name, NULL, 10), mark, only_steps, signal);
    closedir(all);
    return count;
}

int tree_signal(uint64_t mark, int signal)
{
    return signal_each(mark, false, signal);
}

void tree_signal_steps(int signal)
{
    signal_each(0, true, signal);
}

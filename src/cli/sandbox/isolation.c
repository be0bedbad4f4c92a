#include "cli/sandbox/isolation.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/sandbox/paths.h"

#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS)

static int failure(struct error *err, const char *doing)
{
    return error_set(err, ERROR_SYSTEM, "%s: %s", doing, g_strerror(errno));
}

sigset_t isolation_signals(void)
{
    const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&signals, numbers[i]);
    return signals;
}

void isolation_forward(const siginfo_t *signal, pid_t child)
{
    bool typed = signal->si_code == SI_KERNEL && signal->si_signo != SIGHUP;
    if (signal->si_signo != SIGCHLD && !typed)
        kill(child, signal->si_signo);
}

int isolation_exit_status(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

static bool write_setting(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool written = write(fd, text, strlen(text)) >= 0;
    close(fd);
    return written;
}

/* The caller keeps its own ids: as a namespace's root, slurmctld would die in setgroups(). */
static bool enter_user_namespace(void)
{
    g_autofree char *users = g_strdup_printf("%u %u 1", geteuid(), geteuid());
    g_autofree char *groups = g_strdup_printf("%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
           write_setting("/proc/self/uid_map", users) &&
           write_setting("/proc/self/gid_map", groups);
}

static int make_namespaces(struct error *err)
{
    bool is_root = geteuid() == 0;
    if ((is_root || enter_user_namespace()) && unshare(NAMESPACES) == 0)
        return 0;
    return error_set(err, ERROR_DENIED, "the sandbox cannot make its namespaces (%s): %s",
                     g_strerror(errno),
                     is_root ? "as root it needs CAP_SYS_ADMIN, which a container may lack"
                             : "without root it needs user namespaces; see the sysctls "
                               "user.max_user_namespaces, kernel.unprivileged_userns_clone and "
                               "kernel.apparmor_restrict_unprivileged_userns");
}

/* A shell inside takes the terminal, and cannot name our process group to give it back. */
static void reclaim_terminal(void)
{
    (void)signal(SIGTTOU, SIG_IGN);
    pid_t holder = tcgetpgrp(STDIN_FILENO);
    if (holder > 0 && kill(-holder, 0) < 0 && errno == ESRCH)
        tcsetpgrp(STDIN_FILENO, getpgrp());
}

G_GNUC_NORETURN static void stay_outside(pid_t first)
{
    sigset_t signals = isolation_signals();
    int status = 0;
    while (waitpid(first, &status, WNOHANG) == 0) {
        siginfo_t signal;
        if (sigwaitinfo(&signals, &signal) > 0)
            isolation_forward(&signal, first);
    }
    reclaim_terminal();
    /* No exit handlers: with its PID namespace gone, this process cannot start another. */
    _exit(isolation_exit_status(status));
}

static int become_first_process(struct error *err)
{
    sigset_t signals = isolation_signals();
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int lifeline[2];
    pid_t first = pipe2(lifeline, O_CLOEXEC) == 0 ? fork() : -1;
    if (first < 0)
        return failure(err, "starting the sandbox");
    if (first > 0)
        stay_outside(first);
    close(lifeline[1]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* The parent may have died before that took effect. */
    if (poll(&(struct pollfd){.fd = lifeline[0]}, 1, 0) > 0)
        _exit(1);
    close(lifeline[0]);
    return 0;
}

static int set_up_mounts(struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return failure(err, "making the sandbox's mounts private");
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return failure(err, "mounting the sandbox's /proc");
    if (mount("tmpfs", SANDBOX_MOUNT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
        return failure(err, "mounting the sandbox's " SANDBOX_MOUNT);
    return 0;
}

/* Slurm cannot open its ports while 127.0.0.1 is the only address. */
static int set_up_network(struct error *err)
{
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq second = {.ifr_name = "lo:1"};
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1)};
    memcpy(&second.ifr_addr, &address, sizeof address);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int result = 0;
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &up) < 0 || ioctl(fd, SIOCSIFADDR, &second) < 0 ||
        sethostname(SANDBOX_HOST, strlen(SANDBOX_HOST)) < 0)
        result = failure(err, "setting up the sandbox's network");
    if (fd >= 0)
        close(fd);
    return result;
}

int isolation_enter(struct error *err)
{
    if (make_namespaces(err) < 0 || become_first_process(err) < 0 || set_up_mounts(err) < 0)
        return -1;
    return set_up_network(err);
}

int isolation_replace_file(const char *target, const char *source, struct error *err)
{
    return mount(source, target, NULL, MS_BIND, NULL) < 0 ? failure(err, target) : 0;
}

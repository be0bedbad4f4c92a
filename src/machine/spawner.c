/* What stays root under `multi_user`. It believes nothing that the daemon sends,
 * since the daemon's user can write the database and the run files: it takes descriptors and never
 * paths, and gives a job neither root nor a system group that its user is not in.
 *
 * The daemon is no longer root, and could not replace it. So two processes serve the one socket,
 * and each replaces the other if that dies. */
#include "machine/spawner.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/protocol.h"
#include "run/contract.h"
#include "run/parcel.h"

#define FIRST_ORDINARY_GROUP 1000 /* below it are root, disk, shadow, docker and their like */
#define FORK_RETRY_MS 1000

struct spawner {
    int socket;
    pid_t pid;
};

int spawner_send(struct spawner *spawner, const struct watcher_request *request,
                 const struct watcher_files *files, struct error *err)
{
    size_t size = offsetof(struct watcher_request, groups) + request->group_count * sizeof(gid_t);
    if (parcel_send(spawner->socket, request, size, files->all, G_N_ELEMENTS(files->all)) == 0)
        return 0;
    if (errno == EPIPE || errno == ECONNRESET)
        return error_set(err, ERROR_SYSTEM,
                         "freshet-spawner and its spare were both killed; restart freshetd");
    return error_set(err, ERROR_SYSTEM, "freshet-spawner takes no request: %s", g_strerror(errno));
}

static int check_group(uid_t uid, gid_t gid, struct error *err)
{
    if (gid >= FIRST_ORDINARY_GROUP)
        return 0;
    errno = 0;
    const struct passwd *account = getpwuid(uid);
    if (!account && errno != 0 && errno != ENOENT && errno != ESRCH)
        return error_set(err, ERROR_SYSTEM, "cannot look up user %u: %s", uid, g_strerror(errno));
    gid_t groups[MAX_JOB_GROUPS];
    int count = G_N_ELEMENTS(groups);
    if (!account || getgrouplist(account->pw_name, account->pw_gid, groups, &count) < 0)
        count = 0;
    for (int i = 0; i < count; i++)
        if (groups[i] == gid)
            return 0;
    return error_set(err, ERROR_DENIED, "user %u is not a member of the system group %u", uid, gid);
}

static int check_identity(const struct watcher_request *request, struct error *err)
{
    if (request->uid == 0)
        return error_set(err, ERROR_DENIED, "a shared queue runs no job as root");
    for (size_t i = 0; i < request->group_count; i++) {
        if (check_group(request->uid, request->groups[i], err) < 0)
            return -1;
    }
    return check_group(request->uid, request->gid, err);
}

static bool is_own_file(int file, mode_t type, uid_t owner)
{
    struct stat status;
    return fstat(file, &status) == 0 && (status.st_mode & S_IFMT) == type && status.st_uid == owner;
}

static void serve_request(struct watcher_program *program, uid_t daemon_user,
                          const struct watcher_request *request, const struct watcher_files *files)
{
    if (request->group_count > MAX_JOB_GROUPS ||
        !is_own_file(files->control, S_IFIFO, daemon_user) ||
        !is_own_file(files->record, S_IFREG, daemon_user) ||
        !is_own_file(files->order, S_IFREG, daemon_user))
        return;
    struct error err;
    const char *how = NULL;
    if (!request->sweep && check_identity(request, &err) < 0)
        how = err.kind == ERROR_DENIED ? END_NOT_STARTED : END_SETUP_FAULT;
    else if (watcher_assign(program, request, files, true, &err) < 0 && !request->sweep)
        how = END_MACHINE_FAULT;
    if (how)
        dprintf(files->record, RECORD_ENDED "%.*s %s %d 0 %s\n", (int)sizeof request->id,
                request->id, how, STATUS_CANNOT_RUN, err.text);
}

static void take_request(int socket, struct watcher_program *program, uid_t daemon_user)
{
    struct watcher_request request = {0};
    struct watcher_files files;
    ssize_t size =
        parcel_receive(socket, &request, sizeof request, files.all, G_N_ELEMENTS(files.all));
    if (size == 0)
        _exit(EXIT_SUCCESS);
    if (size < 0)
        return;
    serve_request(program, daemon_user, &request, &files);
    watcher_files_close(&files);
}

/* Returns in both processes, with a descriptor that hangs up when the other dies; or -1. The names
 * differ, so that one command does not kill both. */
static int fork_spare(void)
{
    int pair[2];
    prctl(PR_SET_NAME, "freshet-spawner");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0)
        prctl(PR_SET_NAME, "freshet-spare");
    close(pair[pid == 0]);
    if (pid >= 0)
        return pair[pid != 0];
    close(pair[1]);
    return -1;
}

/* It ends when the daemon does, and no sooner. */
static _Noreturn void serve(int socket, struct watcher_program *program, uid_t daemon_user)
{
    const int ignored[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        signal(ignored[i], SIG_IGN);
    for (int other = -1;;) {
        if (other < 0)
            other = fork_spare();
        struct pollfd files[] = {{socket, POLLIN}, {other, POLLIN}};
        poll(files, G_N_ELEMENTS(files), other < 0 ? FORK_RETRY_MS : -1);
        if (files[0].revents)
            take_request(socket, program, daemon_user);
        if (files[1].revents) {
            close(other);
            other = -1;
        }
    }
}

static bool can_change(const struct stat *status, const struct passwd *user)
{
    bool writable = (status->st_mode & S_IWOTH) ||
                    ((status->st_mode & S_IWGRP) && status->st_gid == user->pw_gid);
    bool guarded = S_ISLNK(status->st_mode) || (status->st_mode & S_ISVTX);
    return status->st_uid == user->pw_uid || (writable && !guarded);
}

/* Whether `user` can change the file, or what its path leads to. */
static bool is_in_hands_of(const char *path, const struct passwd *user)
{
    struct stat status;
    if (lstat(path, &status) == 0 && can_change(&status, user))
        return true;
    if (stat(path, &status) == 0 && can_change(&status, user))
        return true;
    g_autofree char *parent = g_path_get_dirname(path);
    return !g_str_equal(parent, path) && is_in_hands_of(parent, user);
}

static int check_trusted(const char *path, const struct passwd *user, struct error *err)
{
    if (path && is_in_hands_of(path, user))
        return error_set(err, ERROR_DENIED,
                         "root relies on %s, but %s can change it or a folder above it; give them "
                         "to root",
                         path, user->pw_name);
    return 0;
}

static int make_state_folder(const char *path, const struct passwd *user, struct error *err)
{
    g_autofree char *parent = g_path_get_dirname(path);
    struct stat status;
    /* Where the user could redirect root, the user can also make the folder. */
    if (is_in_hands_of(parent, user) || (stat(path, &status) == 0 && status.st_uid == user->pw_uid))
        return 0;
    rmdir(path); /* an empty one may be taken over */
    if (g_mkdir_with_parents(parent, 0755) < 0 || mkdir(path, 0700) < 0 || chmod(path, 0711) < 0 ||
        lchown(path, user->pw_uid, user->pw_gid) < 0)
        return error_set(err, ERROR_STORAGE, "cannot make %s for the user %s: %s", path,
                         user->pw_name, g_strerror(errno));
    return 0;
}

static int drop_to(const struct passwd *user, struct error *err)
{
    if (initgroups(user->pw_name, user->pw_gid) < 0 ||
        setresgid(user->pw_gid, user->pw_gid, user->pw_gid) < 0 ||
        setresuid(user->pw_uid, user->pw_uid, user->pw_uid) < 0)
        return error_set(err, ERROR_SYSTEM, "cannot become %s: %s", user->pw_name,
                         g_strerror(errno));
    return 0;
}

static struct spawner *fork_spawner(struct watcher_program *program, uid_t daemon_user,
                                    struct error *err)
{
    int pair[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ? -1 : fork();
    if (pid == 0) {
        close(pair[0]);
        serve(pair[1], program, daemon_user);
    }
    if (pid < 0)
        error_set(err, ERROR_SYSTEM, "cannot start the spawner: %s", g_strerror(errno));
    if (pair[1] >= 0)
        close(pair[1]);
    struct spawner *spawner = g_new(struct spawner, 1);
    *spawner = (struct spawner){pair[0], pid};
    if (pid < 0)
        g_clear_pointer(&spawner, spawner_stop);
    return spawner;
}

static const struct passwd *find_user(const char *name, struct error *err)
{
    const struct passwd *user = name ? getpwnam(name) : NULL;
    if (geteuid() != 0)
        error_set(err, ERROR_DENIED, "with multi_user, freshetd must be started as root");
    else if (!user || user->pw_uid == 0)
        error_set(err, ERROR_INVALID, "multi_user needs `user` to name an account other than root");
    else
        return user;
    return NULL;
}

struct spawner *spawner_start(const struct config *config, struct error *err)
{
    const struct passwd *user = find_user(config->user, err);
    struct watcher_program *program = user ? watcher_program_open(config->state_dir) : NULL;
    struct spawner *spawner = NULL;
    if (program && check_trusted(program->path, user, err) == 0 &&
        check_trusted(config->path, user, err) == 0 &&
        make_state_folder(config->state_dir, user, err) == 0)
        spawner = fork_spawner(program, user->pw_uid, err);
    watcher_program_close(program);
    /* The daemon can do without this one. */
    g_autofree char *journal = protocol_journal_folder(config->state_dir);
    if (spawner)
        make_state_folder(journal, user, NULL);
    if (spawner && drop_to(user, err) < 0)
        g_clear_pointer(&spawner, spawner_stop);
    return spawner;
}

void spawner_stop(struct spawner *spawner)
{
    if (!spawner)
        return;
    if (spawner->socket >= 0)
        close(spawner->socket);
    if (spawner->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(spawner->pid, NULL, WUNTRACED));
    g_free(spawner);
}

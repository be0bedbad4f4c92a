#include "cloud/local/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/local_switch.h"

char *local_process_log(const char *folder, const char *id)
{
    return g_strdup_printf("%s/%s.log", folder, id);
}

static int path_error(struct error *err, const char *path)
{
    return error_set(err, ERROR_SYSTEM, "%s: %s", path, g_strerror(errno));
}

/* The one beside this program, so that the two are of the same version. */
static char *freshet_program(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ? self : "/");
    g_autofree char *sibling = g_build_filename(folder, "freshet", NULL);
    return access(sibling, X_OK) == 0 ? g_steal_pointer(&sibling) : g_strdup("freshet");
}

static void leave_session(G_GNUC_UNUSED void *unused)
{
    setsid();
}

static int spawn(const struct config *config, const char *folder, const char *id, int switch_fd,
                 int log_fd, struct error *err)
{
    g_autofree char *program = freshet_program();
    char *argv[] = {program,      "local-instance",    (char *)id, config->slurm.conf,
                    config->path, config->boot.listen, NULL};
    g_autoptr(GError) failure = NULL;
    if (g_spawn_async_with_fds(folder, argv, NULL, G_SPAWN_SEARCH_PATH, leave_session, NULL, NULL,
                               switch_fd, log_fd, log_fd, &failure))
        return 0;
    return error_set(err, ERROR_SYSTEM, "%s", failure->message);
}

int local_process_start(const struct config *config, const char *folder, const char *id,
                        struct error *err)
{
    g_autofree char *fifo = local_switch_path(folder, id);
    g_autofree char *log = local_process_log(folder, id);
    /* Opened for writing too, so that the instance never reads an end of file. */
    int switch_fd = mkfifo(fifo, 0600) == 0 ? open(fifo, O_RDWR | O_CLOEXEC) : -1;
    if (switch_fd < 0)
        return path_error(err, fifo);
    int log_fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int result =
        log_fd < 0 ? path_error(err, log) : spawn(config, folder, id, switch_fd, log_fd, err);
    if (log_fd >= 0)
        close(log_fd);
    close(switch_fd);
    return result;
}

int local_process_runs(const char *folder, const char *id, struct error *err)
{
    g_autofree char *fifo = local_switch_path(folder, id);
    int fd = open(fifo, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENXIO || errno == ENOENT ? 0 : path_error(err, fifo);
    close(fd);
    return 1;
}

void local_process_forget(const char *folder, const char *id)
{
    g_autofree char *fifo = local_switch_path(folder, id);
    g_autofree char *log = local_process_log(folder, id);
    g_autofree char *reclaim = local_reclaim_path(folder, id);
    unlink(reclaim);
    unlink(fifo);
    unlink(log);
}

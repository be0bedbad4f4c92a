#include "base/local_switch.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

char *local_folder(const char *state_dir)
{
    return g_build_filename(state_dir, "local", NULL);
}

char *local_switch_path(const char *folder, const char *id)
{
    return g_strdup_printf("%s/%s.switch", folder, id);
}

char *local_reclaim_path(const char *folder, const char *id)
{
    return g_strdup_printf("%s/%s.reclaim", folder, id);
}

int local_switch_send(const char *folder, const char *id, char byte, struct error *err)
{
    g_autofree char *fifo = local_switch_path(folder, id);
    /* Being a reader ourselves rules out SIGPIPE. */
    int fd = open(fifo, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    int result = 0;
    if (fd < 0 ? errno != ENOENT : write(fd, &byte, 1) < 0 && errno != EAGAIN)
        result = error_set(err, ERROR_SYSTEM, "%s: %s", fifo, g_strerror(errno));
    if (fd >= 0)
        close(fd);
    return result;
}

int local_switch_reclaim(const char *folder, const char *id, int64_t end_ms, struct error *err)
{
    if (local_reclaim_ms(folder, id))
        return error_set(err, ERROR_INVALID, "%s has had its notice already", id);
    g_autofree char *path = local_reclaim_path(folder, id);
    g_autofree char *text = g_strdup_printf("%" G_GINT64_FORMAT "\n", end_ms);
    g_autoptr(GError) failure = NULL;
    if (!g_file_set_contents(path, text, -1, &failure))
        return error_set(err, ERROR_STORAGE, "%s", failure->message);
    return local_switch_send(folder, id, SWITCH_NOTICE, err);
}

int64_t local_reclaim_ms(const char *folder, const char *id)
{
    g_autofree char *path = local_reclaim_path(folder, id);
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? g_ascii_strtoll(text, NULL, 10) : 0;
}

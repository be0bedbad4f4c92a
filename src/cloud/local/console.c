#include "cloud/local/console.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cloud/console_text.h"
#include "cloud/local/process.h"

void local_console_read(const char *folder, const char *id, struct cloud_reply *reply)
{
    g_autofree char *path = local_process_log(folder, id);
    size_t room = (size_t)MAX_CONSOLE_BYTES;
    char *bytes = g_malloc(room);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    ssize_t length = size < 0 ? -1 : pread(fd, bytes, room, MAX(0, size - (off_t)room));
    if (length < 0) {
        g_autofree char *message = g_strdup_printf("%s: %s", path, g_strerror(errno));
        cloud_reply_fail(reply, CAUSE_CLOUD_ERROR, "LocalFailure", message);
    } else {
        console_text_set(reply, bytes, (size_t)length);
    }
    if (fd >= 0)
        close(fd);
    g_free(bytes);
}

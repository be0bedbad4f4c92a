/* No part of the path comes from the order. The folder is the watcher's, so as root it meets no
 * link of the user's there. It is read-only, as Slurm's is, so that a script that enters it fails
 * to write its results where they would be lost. */
#include "run/script_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_START "/tmp/freshet-script-%" PRIx64 "-"
#define FILE_NAME "slurm_script"

static int write_script(const char *path, const struct order *order)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0500);
    if (file < 0)
        return -1;
    const char *rest = order->script;
    for (ssize_t done; *rest && (done = write(file, rest, strlen(rest))) > 0;)
        rest += done;
    bool failed = *rest || (order->as_other_user && fchown(file, order->uid, order->gid) < 0);
    return close(file) < 0 || failed ? -1 : 0;
}

static void remove_if_own(const char *path)
{
    struct stat status;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    if (fstat(folder, &status) == 0 && status.st_uid == geteuid() && fchmod(folder, 0700) == 0) {
        unlinkat(folder, FILE_NAME, 0);
        rmdir(path);
    }
    close(folder);
}

int script_copy_make(struct script_copy *copy, const struct order *order, uint64_t mark)
{
    if (!*order->script)
        return 0;
    snprintf(copy->folder, sizeof copy->folder, FOLDER_START "XXXXXX", mark);
    if (!mkdtemp(copy->folder))
        return -1;
    snprintf(copy->path, sizeof copy->path, "%s/" FILE_NAME, copy->folder);
    if (write_script(copy->path, order) == 0 && chmod(copy->folder, 0555) == 0)
        return 0;
    int cause = errno;
    script_copy_remove(copy);
    errno = cause;
    return -1;
}

void script_copy_remove(const struct script_copy *copy)
{
    if (*copy->folder)
        remove_if_own(copy->folder);
}

void script_copy_sweep(uint64_t mark)
{
    char pattern[64];
    glob_t found;
    snprintf(pattern, sizeof pattern, FOLDER_START "??????", mark);
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        remove_if_own(found.gl_pathv[i]);
    globfree(&found);
}

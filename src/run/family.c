/* It reads only files that do not wait for a process that hangs. */
#include "run/family.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_GLANCES 8

static bool has_gone(void)
{
    return errno == ENOENT || errno == ESRCH;
}

/* The file has a blank after each number. */
static bool add_listed(struct family *family, int file)
{
    char text[4096];
    pid_t child = 0;
    ssize_t size;
    while ((size = read(file, text, sizeof text)) > 0) {
        for (const char *at = text; at < text + size; at++) {
            if (isdigit(*at)) {
                child = 10 * child + (*at - '0');
                continue;
            }
            if (family->count == MAX_FAMILY)
                return false;
            family->members[family->count++] = child;
            child = 0;
        }
    }
    return size == 0 || has_gone();
}

static bool add_children_of_thread(struct family *family, int threads, const char *thread)
{
    char path[NAME_MAX + sizeof "/children"];
    snprintf(path, sizeof path, "%s/children", thread);
    int file = openat(threads, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    errno = 0;
    bool whole = add_listed(family, file);
    close(file);
    return whole;
}

static bool add_children(struct family *family, pid_t parent)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    DIR *threads = opendir(path);
    if (!threads)
        return has_gone();
    bool whole = true;
    for (const struct dirent *thread; whole && (thread = readdir(threads));) {
        whole = *thread->d_name == '.' ||
                add_children_of_thread(family, dirfd(threads), thread->d_name) || has_gone();
    }
    closedir(threads);
    return whole;
}

bool family_glance(struct family *family)
{
    family->count = 0;
    bool whole = add_children_of_thread(family, AT_FDCWD, "/proc/thread-self");
    for (int i = 0; whole && i < family->count; i++)
        whole = add_children(family, family->members[i]);
    return whole;
}

bool family_gather(struct family *family)
{
    struct family before = {.count = -1};
    for (int i = 0; i < MAX_GLANCES && family_glance(family); i++) {
        if (family->count == before.count &&
            memcmp(family->members, before.members, (size_t)family->count * sizeof(pid_t)) == 0)
            return true;
        before = *family;
    }
    return false;
}

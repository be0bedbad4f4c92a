/* Jobs that share a file start in any order, so the file itself tells whether it has been emptied
 * for them: it has then changed since they were submitted. In doubt, nothing is emptied. */
#include "run/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "run/contract.h"

#define MAX_LOCK_WAIT_MS 2000
#define MAX_TICK_MS 20
#define COARSEST_FILE_TIME_MS 2000

static int64_t ms_of(struct timespec time)
{
    return time.tv_sec * INT64_C(1000) + time.tv_nsec / 1000000;
}

/* The clock by which this kernel dates files. It lags by up to a tick. */
static int64_t file_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return ms_of(now);
}

/* Where the file system has no locks, it goes without. */
static bool lock(int file)
{
    for (int i = 0; i < MAX_LOCK_WAIT_MS; i++, usleep(1000)) {
        if (flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return true;
    }
    return false;
}

/* Touching the file shows how far its server's clock is behind ours. */
static bool is_older_than(int file, int64_t since_ms)
{
    struct stat before, touched;
    int64_t now_ms = file_clock_ms();
    if (fstat(file, &before) < 0 || futimens(file, NULL) < 0 || fstat(file, &touched) < 0)
        return false;
    int64_t lag_ms = now_ms - ms_of(touched.st_mtim);
    if (lag_ms > 0 || touched.st_mtim.tv_nsec == 0)
        since_ms -= (lag_ms > 0 ? lag_ms : 0) + COARSEST_FILE_TIME_MS;
    return since_ms > KEEP_ALL && ms_of(before.st_mtim) < since_ms;
}

static int empty_if_older(int file, int64_t since_ms)
{
    for (int i = 0; i < MAX_TICK_MS && file_clock_ms() < since_ms; i++)
        usleep(1000);
    struct stat status;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0 || !lock(file))
        return 0;
    int result = is_older_than(file, since_ms) ? ftruncate(file, 0) : 0;
    flock(file, LOCK_UN);
    return result;
}

static int make_folders(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(folder, F_OK) < 0 && mkdir(folder, 0777) < 0 && errno != EEXIST)
            return -1;
    }
    return 0;
}

int log_file_open(const char *path, int64_t kept_since_ms, mode_t mode, bool makes_folders)
{
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC;
    flags |= kept_since_ms == KEEP_NOTHING ? O_TRUNC : 0;
    int file = open(path, flags, mode);
    if (file < 0 && errno == ENOENT && makes_folders && make_folders(path) == 0)
        file = open(path, flags, mode);
    if (file < 0 || kept_since_ms == KEEP_NOTHING || empty_if_older(file, kept_since_ms) == 0)
        return file;
    close(file);
    return -1;
}

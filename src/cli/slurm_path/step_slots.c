/* A core or a GPU is a lock on one byte of a file that all of a user's jobs share. Locks may lie
 * past a file's end, so each job has a range of its own, and leaves nothing to clean up. */
#include "cli/slurm_path/step_slots.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/protocol.h"

#define COUNTERS 65536 /* jobs that share one begin to count their steps anew */
#define RANGE_BITS 22
#define RETRY_US 50000

enum { TURN_BYTE, FIRST_CPU_BYTE, FIRST_GPU_BYTE = 1 << (RANGE_BITS - 1) };

struct counter {
    uint64_t key;
    uint64_t steps;
};

static int open_own(const char *path)
{
    struct stat status;
    int file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0 || (fstat(file, &status) == 0 && status.st_uid == geteuid()))
        return file;
    close(file);
    errno = EACCES;
    return -1;
}

int step_slots_open(struct step_slots *slots, const char *run, struct error *err)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, run, -1);
    hash[2 * sizeof slots->key] = '\0';
    slots->key = g_ascii_strtoull(hash, NULL, 16);
    /* Not $TMPDIR, which a script may change between two steps. */
    const char *queue = environment_get(QUEUE_VARIABLE);
    bool is_own = queue && access(queue, W_OK) == 0;
    g_autofree char *path = is_own ? g_build_filename(queue, "steps.lock", NULL)
                                   : g_strdup_printf("/tmp/freshet-steps-%u", geteuid());
    slots->file = open_own(path);
    return slots->file < 0 ? error_set(err, ERROR_STORAGE, "%s: %s", path, g_strerror(errno)) : 0;
}

static int lock(const struct step_slots *slots, int command, int type, int byte, int count)
{
    /* Past the counters, and below the largest offset. */
    off_t range = (off_t)((slots->key >> (RANGE_BITS + 2)) + 1) << RANGE_BITS;
    struct flock part = {.l_type = (short)type, .l_start = range + byte, .l_len = count};
    return (int)TEMP_FAILURE_RETRY(fcntl(slots->file, command, &part));
}

static int fail(struct error *err)
{
    return error_set(err, ERROR_STORAGE, "cannot keep track of steps: %s", g_strerror(errno));
}

int step_slots_number(const struct step_slots *slots, struct error *err)
{
    struct counter counter = {0};
    off_t place = (off_t)(slots->key % COUNTERS * sizeof counter);
    struct flock part = {.l_type = F_WRLCK, .l_start = place, .l_len = sizeof counter};
    if (TEMP_FAILURE_RETRY(fcntl(slots->file, F_SETLKW, &part)) < 0 ||
        pread(slots->file, &counter, sizeof counter, place) < 0)
        return fail(err);
    uint64_t number = counter.key == slots->key ? counter.steps : 0;
    counter = (struct counter){slots->key, number + 1};
    part.l_type = F_UNLCK;
    if (pwrite(slots->file, &counter, sizeof counter, place) < 0 ||
        fcntl(slots->file, F_SETLK, &part) < 0)
        return fail(err);
    return (int)(number % INT_MAX);
}

/* `taken` may be NULL. */
static bool take_some(const struct step_slots *slots, int first_byte, int total, int count,
                      int *taken)
{
    int have = 0;
    for (int i = 0; i < total && have < count; i++) {
        if (lock(slots, F_SETLK, F_WRLCK, first_byte + i, 1) < 0)
            continue;
        if (taken)
            taken[have] = i;
        have++;
    }
    return have == count;
}

static bool try_all(const struct step_slots *slots, struct slot_wish wish, int *gpus)
{
    if (take_some(slots, FIRST_CPU_BYTE, wish.job_cpus, wish.cpus, NULL) &&
        take_some(slots, FIRST_GPU_BYTE, wish.job_gpus, wish.gpus, gpus))
        return true;
    lock(slots, F_SETLK, F_UNLCK, FIRST_CPU_BYTE, (1 << RANGE_BITS) - FIRST_CPU_BYTE);
    return false;
}

int step_slots_take(const struct step_slots *slots, struct slot_wish wish, bool wait, int *gpus,
                    struct error *err)
{
    for (;; g_usleep(RETRY_US)) {
        /* Two that took at once could each get half, and both give up. */
        if (lock(slots, F_SETLKW, F_WRLCK, TURN_BYTE, 1) < 0)
            return fail(err);
        bool taken = try_all(slots, wish, gpus);
        lock(slots, F_SETLK, F_UNLCK, TURN_BYTE, 1);
        if (taken || !wait)
            return taken;
    }
}

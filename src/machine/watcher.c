#include "machine/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "machine/cgroup.h"
#include "run/contract.h"
#include "run/parcel.h"
#include "run/tree.h"

/* Takes `opened`, which may be -1. The result is out of the way of a watcher's descriptors. */
static int move_up(int opened)
{
    if (opened < 0)
        return -1;
    int file = fcntl(opened, F_DUPFD_CLOEXEC, WATCHER_OFFERS + 1);
    close(opened);
    return file;
}

static void close_if_open(int file)
{
    if (file >= 0)
        close(file);
}

/* Opens what is not open yet. */
static int prepare(struct watcher_program *program, struct error *err)
{
    if (program->file < 0)
        program->file = move_up(open(program->path, O_PATH | O_CLOEXEC));
    int pair[2];
    if (program->file >= 0 && program->their_offers < 0 &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0) {
        close_if_open(program->offers);
        program->offers = pair[0];
        program->their_offers = move_up(pair[1]);
    }
    if (program->file < 0 || program->their_offers < 0)
        return error_set(err, ERROR_SYSTEM, "cannot open %s, which runs the jobs: %s",
                         program->path, g_strerror(errno));
    return 0;
}

struct watcher_program *watcher_program_open(const char *state_dir)
{
    struct watcher_program *program = g_new(struct watcher_program, 1);
    *program = (struct watcher_program){
        file_beside_program(WATCHER_NAME), -1, cgroup_claim(), g_strdup(state_dir), -1, -1};
    /* If an upgrade has taken it away for a moment, jobs wait for it. */
    prepare(program, NULL);
    return program;
}

void watcher_program_close(struct watcher_program *program)
{
    if (!program)
        return;
    close_if_open(program->file);
    close_if_open(program->offers);
    close_if_open(program->their_offers);
    g_free(program->path);
    g_free(program->cgroup);
    g_free(program->state_dir);
    g_free(program);
}

static GPtrArray *arguments(const struct watcher_program *program,
                            const struct watcher_request *request, bool as_other_user)
{
    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(words, g_strdup(program->path));
    g_ptr_array_add(words, g_strdup(request->sweep ? VERB_SWEEP : VERB_RUN));
    g_ptr_array_add(words, g_strndup(request->id, sizeof request->id));
    g_ptr_array_add(words, g_strdup(program->cgroup ? program->cgroup : ""));
    if (!request->sweep) {
        g_ptr_array_add(words, g_strdup_printf("%" PRIu64, mark_new()));
        g_ptr_array_add(words, g_strdup(program->state_dir));
        g_ptr_array_add(words, g_strnfill(sizeof request->id, ' '));
    }
    if (as_other_user && !request->sweep) {
        g_ptr_array_add(words, g_strdup_printf("%u", request->uid));
        g_ptr_array_add(words, g_strdup_printf("%u", request->gid));
        for (size_t i = 0; i < request->group_count; i++)
            g_ptr_array_add(words, g_strdup_printf("%u", request->groups[i]));
    }
    g_ptr_array_add(words, NULL);
    return words;
}

/* An offer is stale if its watcher has stopped waiting, and sending then fails. */
static bool hand_to_idle(const struct watcher_program *program, char *const *words,
                         const struct watcher_files *files)
{
    g_autoptr(GString) packed = g_string_new(NULL);
    for (; *words; words++)
        g_string_append_len(packed, *words, (gssize)strlen(*words) + 1);
    bool taken = false;
    for (int idle; !taken && packed->len <= MAX_HANDED_BYTES &&
                   parcel_receive(program->offers, &(char){0}, 1, &idle, 1) > 0;) {
        taken =
            parcel_send(idle, packed->str, packed->len, files->all, G_N_ELEMENTS(files->all)) == 0;
        close_if_open(idle);
    }
    return taken;
}

static pid_t spawn(struct watcher_program *program, char *const *words,
                   const struct watcher_files *files, struct error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, files->control, WATCHER_CONTROL);
    posix_spawn_file_actions_adddup2(&actions, files->record, WATCHER_RECORD);
    posix_spawn_file_actions_adddup2(&actions, files->order, WATCHER_ORDER);
    posix_spawn_file_actions_adddup2(&actions, program->their_offers, WATCHER_OFFERS);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    /* sigfillset() leaves out the two signals of glibc's own, which would then be left ignored. */
    sigset_t all;
    memset(&all, 0xff, sizeof all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", program->file);
    pid_t pid;
    int failure = posix_spawn(&pid, path, &actions, &attributes, words, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    /* This file is of no use any more, and another may take its place. */
    if (failure == EACCES || failure == ENOEXEC || failure == ESTALE) {
        close(program->file);
        program->file = -1;
    }
    if (failure)
        return error_set(err, ERROR_SYSTEM, "cannot start %s: %s", program->path,
                         g_strerror(failure));
    return pid;
}

pid_t watcher_assign(struct watcher_program *program, const struct watcher_request *request,
                     const struct watcher_files *files, bool as_other_user, struct error *err)
{
    if (prepare(program, err) < 0)
        return -1;
    g_autoptr(GPtrArray) list = arguments(program, request, as_other_user);
    char *const *words = (char *const *)list->pdata;
    if (!request->sweep && hand_to_idle(program, words, files))
        return 0;
    return spawn(program, words, files, err);
}

void watcher_files_close(const struct watcher_files *files)
{
    for (size_t i = 0; i < G_N_ELEMENTS(files->all); i++)
        close_if_open(files->all[i]);
}

/* Gives a job to a freshet-run, for the daemon or for the spawner. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define MAX_JOB_GROUPS 4096
#define MAX_RUN_ID_BYTES 64

struct watcher_program {
    char *path;
    int file;     /* kept open, so that an upgrade cannot pair us with another release; or -1 */
    char *cgroup; /* NULL where memory is not enforced */
    char *state_dir;
    int offers;       /* where idle watchers offer to take a job; or -1, as is the next */
    int their_offers; /* the end that watchers get */
};

struct watcher_files {
    union {
        struct {
            int control;
            int record;
            int order;
        };
        int all[3];
    };
};

/* It holds no pointer, so that it can be sent to the spawner. */
struct watcher_request {
    char id[MAX_RUN_ID_BYTES];
    uint32_t sweep; /* if not 0, nothing is run and the rest is unused */
    uid_t uid;
    gid_t gid;
    uint32_t group_count;
    gid_t groups[MAX_JOB_GROUPS];
};

/* Finds the freshet-run beside this program. */
struct watcher_program *watcher_program_open(const char *state_dir);
/* Accepts NULL. */
void watcher_program_close(struct watcher_program *program);

/* Returns the id of the process that it started, 0 if an idle watcher took the job, or -1 with
 * `err` set. Without `as_other_user` the job is this user's. */
pid_t watcher_assign(struct watcher_program *program, const struct watcher_request *request,
                     const struct watcher_files *files, bool as_other_user, struct error *err);
/* Closes those that are open. */
void watcher_files_close(const struct watcher_files *files);

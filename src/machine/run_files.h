/* The files through which the daemon and a job's watcher meet: see run/contract.h.
 * `folder` is a descriptor of the folder that holds them. */
#pragma once

#include "machine/runner.h"
#include "machine/watcher.h"
#include "run/contract.h"

struct run_record {
    bool exists;
    bool begun;
    uint64_t mark; /* 0 if it has none */
    bool ended;
    struct run_end end; /* if it ended; its detail points into the text below */
    char text[MAX_RECORD_BYTES];
};

/* Opens what a watcher needs, making what is missing. `spec` is NULL for a sweep. The caller closes
 * them, even after a failure. */
int run_files_open(int folder, const char *id, const struct run_spec *spec, int64_t kill_wait_ms,
                   struct watcher_files *files, struct error *err);
/* The writing end of the job's FIFO, which shows an error to poll() once the watcher is gone.
 * On -1, errno is ENXIO or ENOENT if there is no watcher. */
int run_files_connect(int folder, const char *id);
/* -1 if there is a record that cannot be read now. */
int run_files_read(int folder, const char *id, struct run_record *record);
/* Makes the record of a job that has begun say so, unless it does. */
int run_files_mark_begun(int folder, const char *id, uint64_t mark);
/* An errno if the disk has no room for the record, else 0. */
int run_files_lack_of_room(int folder, const char *id);
void run_files_remove(int folder, const char *id);

/* Emptied files, kept for later jobs: on some file systems, making and deleting two for each job is
 * a third of what a short one costs. */
struct spare_files {
    int folder; /* -1 to keep none */
    int count;
};

/* As run_files_remove(), but they may become spares. */
void run_files_retire(int folder, const char *id, struct spare_files *spares);
/* Before run_files_open(): gives spares to a job that has no files, if it can. */
void run_files_reuse(int folder, const char *id, struct spare_files *spares);
/* Adds the ids that have files to a set that owns its keys. */
void run_files_list(int folder, GHashTable *ids);

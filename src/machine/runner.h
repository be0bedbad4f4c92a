/* Runs jobs on this machine. Jobs outlive the runner, and a later one adopts them.
 *
 * Every runner_start() and runner_adopt() leads to exactly one call of the callback, from the event
 * loop or runner_catch_up(), once the job's whole process tree is gone. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "config/config.h"
#include "run/contract.h"

/* Nothing here has to outlive runner_start(). Texts are bytes, and need not be UTF-8. */
struct run_spec {
    const char
        *id;   /* such as "f7" or "f7_3": fit for a file name, and never used for another job */
    uid_t uid; /* these four count only with a spawner */
    gid_t gid;
    const gid_t *groups;
    size_t group_count;
    const char *directory;
    mode_t umask;
    const char *const *argv;        /* argv[0] is looked up in the PATH of `environment` */
    const char *const *environment; /* all of it, as NAME=value */
    /* Absolute; takes stdout and stderr. It is opened as the user, who also makes its folders, and
     * since jobs may share one, written in append mode. With a spawner, a new file has mode 0600.
     * With "", the end of what it prints becomes the `detail` of its end. */
    const char *output;
    const char *cpus;   /* hardware threads to bind to, as "0,32,1,33"; NULL for no binding */
    int64_t memory_mib; /* 0 for no limit, as is the next */
    int64_t time_ms;
    const char *input; /* the text of its stdin; NULL for none, as are the next four */
    const char *input_path;
    const char *error;      /* like `output`, for stderr alone */
    const char *script;     /* the text to run in place of argv[0] */
    const char *attachment; /* see run/attachment.h */
    /* KEEP_NOTHING, KEEP_ALL, or a time: the file is emptied unless it has changed since. */
    int64_t output_kept_since_ms;
    int64_t error_kept_since_ms;
    int warning_signal; /* sent so long before the time limit; 0 for none */
    int64_t warning_before_ms;
    enum signal_target warning_target;
};

enum run_end_kind {
    RUN_EXITED,    /* `status` is its exit code */
    RUN_SIGNALLED, /* `status` is the signal */
    RUN_TIMED_OUT,
    RUN_CANCELLED,
    RUN_NOT_STARTED, /* `status` is 127 if there is no such program, else 126; `detail` says why */
    RUN_LOST,        /* in a reboot, or with its watcher or its record; `detail` says which */
    RUN_NEVER_BEGUN, /* only after runner_adopt(): it is safe to start it */
};

/* Why a job was not started. */
enum run_fault {
    RUN_FAULT_OF_JOB,
    RUN_FAULT_IN_SETUP,   /* the machine's, in something that other jobs may not need */
    RUN_FAULT_OF_MACHINE, /* no job would have started */
};

struct run_end {
    enum run_end_kind kind;
    int status;
    const char *detail;   /* or NULL; with any kind, such as that it ran out of memory */
    int64_t ended_ms;     /* wall clock; 0 if not known */
    enum run_fault fault; /* after the machine's, forget the job and start it again */
    int64_t cpu_micros;   /* of all its processes; 0 if not known, as is the next */
    int64_t max_rss_kib;
};

/* `id` and `end` last for the call, which may call into the runner but not destroy it. */
typedef void (*run_ended_fn)(const char *id, const struct run_end *end, void *arg);

struct spawner;
struct runner;

/* For `multi_user`; call it as root, before any file or listener is opened. It makes the state
 * folder for `user`, forks the processes that start jobs as their submitters, and drops this
 * process to `user` for good. NULL with `err` set on failure. */
struct spawner *spawner_start(const struct config *config, struct error *err);
/* Accepts NULL. */
void spawner_stop(struct spawner *spawner);

/* Keeps its run files under `state_dir`. `spawner` outlives it; with NULL, jobs run as this user.
 */
struct runner *runner_create(struct event_base *events, const char *state_dir,
                             struct spawner *spawner, run_ended_fn ended, void *arg,
                             struct error *err);
/* Leaves the jobs running, and calls back no more. Accepts NULL. */
void runner_destroy(struct runner *runner);

/* Call it once, before any job. It finds the watchers whose files are gone from `state_dir`.
 *
 * From now on each record has a second name in the folder `journal`, where it outlasts a copy put
 * in its place. `former_journal` is only read. Either may be NULL. With `restored`, the caller may
 * know of jobs that are newer than the run files, so a job without any is lost rather than never
 * begun. */
int runner_recover(struct runner *runner, const char *journal, const char *former_journal,
                   bool restored, struct error *err);
/* The ids (char *) of the jobs that have begun or have a watcher, and are not yet forgotten. The
 * caller unrefs the array. */
GPtrArray *runner_list(const struct runner *runner);

/* Names this boot of the machine. The caller stores it with its intent to start a job, so that no
 * run file needs to be synced. It lasts as long as the runner. */
const char *runner_boot_id(const struct runner *runner);

/* The time between TERM and KILL, for the jobs that it starts from now on. */
void runner_set_kill_wait(struct runner *runner, int64_t kill_wait_ms);

/* Starting an id twice, even from two daemons in turn, runs it once. */
void runner_start(struct runner *runner, const struct run_spec *spec);
/* Watches a job that an earlier daemon meant to start during the boot `boot_id`. */
void runner_adopt(struct runner *runner, const char *id, const char *boot_id);
/* Reports now the adopted jobs that have ended already, so that none is taken for running. */
void runner_catch_up(struct runner *runner);
/* TERM and then KILL to the whole tree of a started or adopted job. Safe to repeat, and after the
 * job's end. */
void runner_cancel(struct runner *runner, const char *id);
/* False if the job's watcher is of release 0.1.0, for which the next two do nothing. */
bool runner_can_steer(const struct runner *runner, const char *id);
/* Gives a job another limit, counted from its start; 0 for none. Safe to repeat. */
void runner_retime(struct runner *runner, const char *id, int64_t time_ms);
void runner_signal(struct runner *runner, const char *id, int signal, bool leader_only);
void runner_signal_steps(struct runner *runner, const char *id, int signal);
/* Removes the job's run files, once its end is committed. */
void runner_forget(struct runner *runner, const char *id);
/* Removes the run files of every ended job that was neither started nor adopted by this runner:
 * what a crash between a commit and runner_forget() left. Call it after the adoptions. */
void runner_forget_others(struct runner *runner);

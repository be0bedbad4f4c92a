/* What freshetd and freshet-run agree on.
 *
 *     freshet-run run ID CGROUP MARK STATE_DIR ROOM [UID GID [GROUP...]]
 *     freshet-run sweep ID CGROUP
 *
 * The first runs a job. The second follows a watcher that has other files now, or else ends what a
 * killed one left behind. CGROUP is the folder for jobs' control groups, or empty. STATE_DIR is
 * only there for a later daemon to read. freshet-run is handed its files already open, so as root
 * it never follows a path that another user chose.
 *
 * Starting a watcher costs more than a short job does. So one that is younger than WATCHER_REUSE_MS
 * at its job's end sends a socket over WATCHER_OFFERS, and may get another job on that: the same
 * words, each with a zero byte after it, and the first three descriptors. It then shows the new
 * words as its command line, for which ROOM, a word of blanks, keeps enough bytes. */
#pragma once

#include <stdint.h>

#define WATCHER_NAME "freshet-run"
#define VERB_RUN "run"
#define VERB_SWEEP "sweep"
#define WATCHER_REUSE_MS 1000
#define MAX_HANDED_BYTES 2048 /* a job with longer words gets a new watcher */

enum watcher_argument {
    ARG_VERB = 1,
    ARG_ID,
    ARG_CGROUP,
    ARG_MARK,
    ARG_STATE_DIR,
    ARG_ROOM,
    ARG_IDENTITY
};

enum watcher_descriptor {
    /* A FIFO, of which the watcher is the only reader until the job's end: see control.h. */
    WATCHER_CONTROL,
    WATCHER_RECORD, /* in append mode */
    WATCHER_ORDER = 3,
    WATCHER_OFFERS,
};

enum signal_target {
    SIGNAL_ALL,
    SIGNAL_LEADER,
    SIGNAL_STEPS, /* what srun has started, as with Slurm */
};

/* What an output file holds is kept if it has changed since a time, or one of these. */
enum { KEEP_NOTHING, KEEP_ALL };

/* Followed by texts that each end with a zero byte: the directory, the output, the hardware
 * threads, the input, the files of its errors and its input, the script, the token of its `freshet
 * run`, the arguments and the environment. Those before the arguments are empty if there is none.
 * With an empty output, the end of what the job prints becomes the record's detail. A sweep gets
 * the header alone. */
struct order_header {
    int64_t memory_mib;
    int64_t time_ms;
    int64_t umask;
    int64_t kill_wait_ms;
    int64_t output_kept_since_ms;
    int64_t error_kept_since_ms;
    int64_t warning_before_ms;
    int32_t warning_signal; /* 0 for none */
    int32_t warning_target;
    uint32_t argument_count;
    uint32_t variable_count;
};

/* The record outlasts an upgrade. Its first line is written before the job can do anything, and the
 * others once its last process is gone. The second may be missing.
 *
 *     begun MARK
 *     used ID CPU_MICROS MAX_RSS_KIB
 *     ended ID HOW STATUS WALL_MS [DETAIL] */
#define RECORD_BEGUN "begun "
#define RECORD_USED "used "
#define RECORD_ENDED "ended "
#define MAX_DETAIL_BYTES 512
#define MAX_RECORD_BYTES 8192

#define END_EXITED "exited"
#define END_SIGNALLED "signalled"
#define END_TIMED_OUT "timed-out"
#define END_CANCELLED "cancelled"
#define END_NOT_STARTED "not-started"
#define END_LOST "lost"
/* Not started, through a fault of the machine: in what this job needs, or in what any job does. */
#define END_SETUP_FAULT "setup-fault"
#define END_MACHINE_FAULT "machine-fault"

enum { STATUS_CANNOT_RUN = 126, STATUS_NO_PROGRAM = 127 };

/* What the engine hears from Slurm, and the changes that it asks for. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/clock.h"
#include "capacity/request.h"

/* From slurm.conf. */
struct slurm_settings {
    char owner[17]; /* the freshet-owner tag: a hash of ClusterName and the first SlurmctldHost */
    int64_t resume_timeout_ms;   /* the global one, or the longest of any partition */
    char controller[320];        /* the first SlurmctldHost: NAME or NAME(ADDRESS) */
    bool redefines_sockets;      /* slurmd takes caches or NUMA nodes for them */
    int64_t shortest_suspend_ms; /* of any SuspendTime; 0 if there is none */
    int64_t kill_wait_ms;        /* between a job's TERM and its KILL */
};

/* As numbers that can be compared: 23.11 is 2311. */
#define RELEASE_DESCRIBING_INSTANCES 2311
#define RELEASE_REQUEUEING_AT_BOOT 2505
#define REQUEUE_PARAMETER "requeue_on_resume_failure" /* among SchedulerParameters, from then */

/* A node's SuspendTime, which Slurm shows from 26.05. */
enum node_suspension { SUSPENSION_NOT_SHOWN, SUSPENSION_NEVER, SUSPENSION_TIMED };

enum slurm_node_base { NODE_BASE_OTHER, NODE_BASE_IDLE, NODE_BASE_BUSY, NODE_BASE_DOWN };

enum slurm_node_flag {
    NODE_CLOUD = 1 << 0,
    NODE_DRAIN = 1 << 1, /* DRAIN or FAIL */
    NODE_COMPLETING = 1 << 2,
    NODE_NOT_RESPONDING = 1 << 3,
    NODE_POWER_UP = 1 << 4, /* asked for and not begun */
    NODE_POWERING_UP = 1 << 5,
    NODE_POWER_DOWN = 1 << 6, /* asked for and not begun */
    NODE_POWERING_DOWN = 1 << 7,
    NODE_POWERED_DOWN = 1 << 8,
    NODE_INVALID_REG = 1 << 9,
    NODE_REBOOT = 1 << 10,      /* requested or issued */
    NODE_RESERVED = 1 << 11,    /* RESERVED or MAINTENANCE */
    NODE_NEXT_RESUME = 1 << 12, /* its NextState, after the reboot */
    NODE_NEXT_DOWN = 1 << 13,
    NODE_UNKNOWN_WORD = 1 << 14, /* in its State */
    NODE_REBOOT_ISSUED = 1 << 15,
};

enum notice_kind { NOTICE_NONE, NOTICE_SPOT, NOTICE_MAINTENANCE };

/* What a watcher has put in its node's Comment. It may be an earlier instance's. */
struct node_notice {
    enum notice_kind kind;
    bool is_whole_comment;
    int64_t end_s; /* Unix time */
    const char *instance;
};

struct slurm_node {
    const char *name;
    const char *address;       /* NodeAddr; the node's name where none is set */
    const char *reason;        /* without Slurm's [user@time]; "" if none */
    enum slurm_node_base base; /* busy is ALLOCATED or MIXED */
    unsigned flags;
    const struct node_shape *shape; /* nodes that are alike share one */
    int weight;
    int cpus_in_use;
    int64_t memory_in_use_mib;
    const char *gres_in_use; /* "" unless scontrol was asked for details */
    const char *state;       /* as Slurm spells it */
    int64_t reason_s;        /* when the Reason was set; 0 if not known */
    int64_t boot_s;          /* when the machine that last registered booted; 0 if not known */
    int64_t busy_s;          /* LastBusyTime, from which SuspendTime runs; 0 if not known */
    int sockets;             /* as in slurm.conf, like the next two; 0 if not known */
    int cores;               /* of a socket */
    int threads;             /* of a core */
    enum node_suspension suspension;
    const char *instance_id; /* NULL if it has none */
    struct node_notice notice;
};

/* What Slurm gives a job that names no memory; 0 where it is not set. */
struct memory_default {
    int64_t per_cpu_mib;
    int64_t per_node_mib;
};

struct partition {
    const char *name;
    bool is_default;
    bool up;
    bool whole_nodes;
    struct memory_default memory;
    int64_t max_time_ms; /* 0 for no limit, as are the next two */
    int min_nodes;
    int max_nodes;
};

bool partition_allows(const struct partition *partition, int nodes, int64_t time_ms);

/* One that has begun, or is to come. */
struct reservation {
    const char *name;
    const char *nodes; /* a hostlist */
};

enum slurm_job_state { JOB_PENDING, JOB_CONFIGURING, JOB_RUNNING, JOB_COMPLETING, JOB_ENDED };

/* No text is NULL. */
struct slurm_job {
    uint32_t id;       /* the plain number, as in the resume file */
    const char *label; /* what names this job alone to scontrol: 812, 812_7 or 812+1; the array's
                        * number for the tasks of an array that have not been split off yet */
    const char *name;
    const char *user;
    enum slurm_job_state state; /* a suspended job is running */
    const char *reason;         /* such as BeginTime */
    const char *nodes;          /* a hostlist */
    bool requeueable;           /* a batch job that may be requeued */
    bool held;
    int restarts;
    uint32_t priority;
    uint32_t uid;
    int64_t eligible_s; /* Unix time from which it may start; 0 if none */
    const char *admin_comment;
    struct job_request request;
    bool suspended;
    bool stopped;   /* by SIGSTOP; it is running too */
    bool has_steps; /* that srun started; known only of a job that is stopped */
    bool is_batch;
    bool requeued_at_boot_only; /* `requeueable` holds only if a node of its fails while it boots */
    int more_tasks;             /* of its array, which have not been split off either */
};

static inline int slurm_job_tasks(const struct slurm_job *job)
{
    return 1 + job->more_tasks;
}

/* Whether requeue_on_resume_failure would make a difference to it. */
bool slurm_job_needs_requeue_at_boot(const struct slurm_job *job);

/* All nodes, and the jobs that have not ended. The jobs are read first, then the nodes. */
struct slurm_view {
    GArray *nodes;         /* struct slurm_node; whole */
    GArray *jobs;          /* struct slurm_job */
    GArray *partitions;    /* struct partition */
    GArray *reservations;  /* struct reservation */
    char *job_error;       /* set, with no jobs, if only the nodes could be read */
    int release;           /* of Slurm's commands, which no controller is older than; or 0 */
    GPtrArray *shapes;     /* owns the nodes' shapes */
    GStringChunk *strings; /* owns all text */
};

struct slurm_view *slurm_view_new(void);
void slurm_view_free(struct slurm_view *view);
/* For a controller that has requeue_on_resume_failure. */
void slurm_view_requeue_at_boot(struct slurm_view *view);
/* NULL if there is none. NULL or "" finds the default one. */
const struct partition *slurm_view_partition(const struct slurm_view *view, const char *name);

/* A job that runs, or has ended and is not forgotten yet. No text is NULL. */
struct slurm_run {
    uint32_t id;
    uint32_t uid;
    const char *label;
    const char *name;
    const char *user;
    const char *account;
    const char *nodes; /* a hostlist */
    int64_t start_s;
    int64_t end_s; /* 0 while it runs */
    int node_count;
    int cpus; /* on all its nodes together, like the next two */
    int gpus;
    int64_t memory_mib;
    int restarts;
    int64_t eligible_s;    /* since its last requeue; 0 if not known */
    int64_t time_limit_ms; /* 0 for none */
    const char *partition; /* only these three may be NULL */
    const char *features;
    const char *gpu_type; /* that it asked for */
};

struct slurm_runs {
    GArray *runs;          /* struct slurm_run */
    GStringChunk *strings; /* owns all text */
};

struct slurm_runs *slurm_runs_new(void);
void slurm_runs_free(struct slurm_runs *runs);

/* The nodes that the running controller does not power down, however long they are idle. */
struct slurm_exemptions {
    GHashTable *nodes;      /* names, from SuspendExcNodes */
    GHashTable *partitions; /* names, from SuspendExcParts */
    GHashTable *untimed;    /* the partitions that never suspend */
    GHashTable *timed;      /* the partitions that have a SuspendTime of their own */
    bool by_default;        /* there is no global SuspendTime */
};

struct slurm_exemptions *slurm_exemptions_new(void);
void slurm_exemptions_free(struct slurm_exemptions *exemptions);
bool slurm_exemptions_cover(const struct slurm_exemptions *exemptions,
                            const struct slurm_node *node);

/* What ResumeProgram was told. */
struct resume_job {
    uint32_t id;
    const char *nodes; /* a hostlist: the whole allocation where the file gives it */
};

struct resume_notice {
    const char *nodes;             /* a hostlist */
    const struct resume_job *jobs; /* in Slurm's order */
    size_t job_count;
};

#define FENCE_PREFIX "freshet-until-"
#define FENCE_LASTS_MS (2 * HOUR_MS)

enum slurm_change_kind {
    /* `targets` are node names */
    CHANGE_ADDRESS, /* NodeAddr, paired with `addresses` */
    CHANGE_DRAIN,   /* `text` is the Reason, here and in the next three */
    CHANGE_DOWN,
    CHANGE_POWER_DOWN,
    CHANGE_POWER_DOWN_FORCE,
    CHANGE_UNDRAIN,
    CHANGE_RESUME,
    CHANGE_POWER_UP,
    CHANGE_IDLE, /* ends a drain or a down, and unlike UNDRAIN and RESUME leaves no NOT_RESPONDING
                  */
    CHANGE_KEEP_WARM, /* restarts the SuspendTime of an idle node, and fails for a busy one */
    CHANGE_INSTANCE,  /* InstanceId, paired with `instance_ids`; `text` is the InstanceType, or NULL
                       */
    CHANGE_CLEAR_COMMENT,
    /* A reservation for maintenance, named `text`, of the `targets` from `start_s` on */
    CHANGE_FENCE_CREATE,
    CHANGE_FENCE_UPDATE,
    CHANGE_FENCE_DELETE,
    /* `targets` are job labels */
    CHANGE_JOB_REQUEUE,     /* `text` says why, or is NULL; Slurm is not told */
    CHANGE_JOB_START,       /* StartTime: `start_s`, or now if that is 0 */
    CHANGE_JOB_EXCLUDE,     /* ExcNodeList: `text`, which may be "" */
    CHANGE_JOB_MESSAGE,     /* `text`, to the terminal of an srun or salloc */
    CHANGE_JOB_COMMENT,     /* AdminComment: `text`, which may be "" */
    CHANGE_JOB_MAY_REQUEUE, /* Requeue: `text`, which is "0" or "1" */
    CHANGE_JOB_PRIORITY,    /* Priority: `text`, a number */
    /* These pass over a job that no longer runs. `text` is a signal's name. */
    CHANGE_JOB_FREEZE,       /* stops its batch shell alone */
    CHANGE_JOB_SIGNAL,       /* its batch shell and that one's children */
    CHANGE_JOB_SIGNAL_STEPS, /* only what srun started */
    CHANGE_JOB_SIGNAL_SHELL, /* its batch shell alone */
    CHANGE_JOB_EVICT,        /* a requeue */
    CHANGE_JOB_CANCEL,
};

/* One scontrol update, or scancel. It is not atomic: after a failure, any part may have been
 * applied. */
struct slurm_change {
    enum slurm_change_kind kind;
    GPtrArray *targets;   /* char *; never empty */
    GPtrArray *addresses; /* char *, or NULL */
    char *text;
    int64_t start_s;
    GPtrArray *instance_ids; /* char *, or NULL */
};

void slurm_change_clear(struct slurm_change *change);
static inline bool slurm_change_is_for_fence(const struct slurm_change *change)
{
    return change->kind >= CHANGE_FENCE_CREATE && change->kind <= CHANGE_FENCE_DELETE;
}
static inline bool slurm_change_is_for_jobs(const struct slurm_change *change)
{
    return change->kind >= CHANGE_JOB_REQUEUE;
}
static inline bool slurm_change_evicts(const struct slurm_change *change)
{
    return change->kind >= CHANGE_JOB_FREEZE;
}

/* A slurmctld with power saving, as 22.05 and 24.11 were measured to behave. Unless its nodes
 * are given other shapes, it has one partition, and each node has one feature: its nodeset's name.
 */
#pragma once

#include "contract/slurm_io.h"
#include "sim/world/model_cloud.h"

#define MODEL_PARTITION "main"
#define MODEL_KILL_WAIT_MS (30 * SECOND_MS)
#define ADMIN_REASON "admin: bad disk"

enum reboot_stage { REBOOT_NONE, REBOOT_REQUESTED, REBOOT_ISSUED };

struct model_reboot {
    enum reboot_stage stage;
    bool asap;
    int64_t takes_ms; /* NEVER_MS if slurmd does not come back */
    int64_t issued_ms;
};

struct model_node {
    char *name;
    char *nodeset;       /* NULL for a machine on the premises, which is always up */
    const char *address; /* kept for good, for views to borrow */
    char *reason;
    char *failure; /* the Reason with which an update last cut its boot short */
    struct node_shape shape;
    int gpus; /* among its gres */
    unsigned flags;
    bool down;
    bool downed_by_admin;
    bool removed;
    bool is_static;
    bool unschedulable; /* whatever its flags say */
    bool shown_off;     /* asked to power down again, it keeps POWERED_DOWN on 24.11 */
    bool reserved;
    int64_t fenced_s; /* when a reservation for maintenance begins on it; or 0 */
    struct model_reboot reboot;
    struct node_notice notice; /* in its Comment */
    int64_t reason_s;          /* when an update last set it */
    int64_t boot_s;
    guint index; /* among all nodes */
    int cpus_used;
    int gpus_used;
    int64_t memory_used_mib;
    int running_jobs;
    int completing_jobs;
    GPtrArray *jobs;                 /* struct model_job * that have it among their nodes, by id */
    int64_t suspend_time_ms;         /* its own, or 0 */
    struct model_instance *instance; /* whose slurmd registered */
    bool was_served;                 /* an instance was meant for it since it began to power up */
    int64_t admin_since_ms;          /* 0 unless an administrator keeps it out of service */
    int64_t awake_since_ms;
    int64_t asleep_since_ms;
    int64_t power_since_ms; /* of POWERING_UP or POWERING_DOWN */
    int64_t registered_ms;
    int64_t busy_ms;
    int64_t heard_ms;
};

struct job_part {
    const char *nodeset; /* NULL for any */
    int nodes;
};

struct job_spec {
    struct job_part parts[2];
    const char *nodes;     /* a hostlist, in place of parts */
    int cpus_per_node;     /* 0 for whole nodes */
    int64_t run_ms;        /* 0 for ever */
    int64_t step_saves_ms; /* it has a step, which ends so long after a signal; or 0 */
    bool no_requeue;
    bool interactive;      /* and so no batch job; it has `no_requeue` too */
    int64_t time_limit_ms; /* 0 for none */
    int gpus_per_node;
    int64_t memory_per_node_mib;
    const struct job_request *request; /* borrowed: what squeue shows, if not what the above says */
};

enum job_end { END_NONE, END_COMPLETED, END_CANCELLED, END_NODE_FAIL };

/* PrologSlurmctld, for a job's last allocation. */
struct model_prolog {
    int64_t allocated_ms;
    bool runs;
    bool held;           /* for the job to be moved */
    bool unheard;        /* it has ended without the daemon's word */
    int64_t answered_ms; /* when the daemon last had it wait; or 0 */
};

struct model_job {
    uint32_t id;
    const char *label;
    struct job_spec spec;
    struct job_request request;
    GPtrArray *required; /* struct model_node * */
    GPtrArray *excluded;
    GPtrArray *nodes; /* allocated, or still completing */
    const char *node_list;
    const char *admin_comment;
    const char *last_message; /* by `scontrol notify` */
    int messages;
    enum slurm_job_state state;
    enum job_end end;
    bool announced; /* in a resume file, or past its chance */
    bool was_running;
    int restarts;
    int64_t eligible_s;
    int64_t start_s;       /* of its last run */
    int64_t held_since_ms; /* 0 if not held */
    int64_t since_ms;      /* in this state */
    int64_t allocated_ms;
    int64_t completes_ms;
    int64_t stopped_ms;     /* since when its batch shell is; or 0 */
    int64_t step_ends_ms;   /* once that has had its signal; or 0 */
    int64_t saves_until_ms; /* after an eviction */
    int signals;            /* other than STOP, in all its runs */
    int64_t first_start_ms; /* 0 if it never ran */
    struct model_prolog prolog;
    bool requeue_lent; /* Requeue=1 has been set on a job with `no_requeue` */
};

/* Both are borrowed; `notice` is NULL for SuspendProgram and ResumeFailProgram. */
typedef void hook_fn(void *owner, const struct resume_notice *notice);

/* By itself the model looks at every node and job once a second. A month of a large cluster has no
 * time for that, so a pacer may take over: it hears of each change, has what is due tended and
 * advanced, and allocates nodes to jobs. */
struct model_pacer {
    void (*node_changed)(void *owner, struct model_node *node);
    void (*job_changed)(void *owner, struct model_job *job);
    /* Those that a read is to show, as struct model_job *. */
    const GPtrArray *(*jobs_shown)(void *owner);
    void *owner;
};

struct model_slurm {
    struct timeline *timeline;
    bool modern;           /* 24.11, which takes addresses from registrations, rather than 22.05 */
    bool requeues_at_boot; /* a yet newer one, with requeue_on_resume_failure */
    bool idle_on_node_suspend;
    bool scheduling;
    bool reservation_begun;   /* and keeps jobs off its nodes */
    const char *conf_address; /* the NodeAddr of every node line, or NULL */
    int64_t resume_timeout_ms;
    int64_t suspend_time_ms;
    int64_t suspend_timeout_ms;
    int64_t backfilled_ms;
    GPtrArray *nodes; /* struct model_node *, in the order that Slurm prefers them */
    GPtrArray *jobs;  /* struct model_job *, by priority; a pacer may free one, and leave NULL */
    struct model_pacer pacer; /* all NULL for none */
    GHashTable *by_name;
    GStringChunk *strings;
    hook_fn *hook;
    void *hook_owner;
    /* Called for each job each second; returns whether its prolog runs. NULL for no prolog. */
    bool (*prolog)(void *hook_owner, struct model_job *job, bool nodes_up);
};

struct model_slurm *model_slurm_new(struct timeline *timeline, hook_fn *hook, void *hook_owner);
void model_slurm_free(struct model_slurm *slurm);
/* Adds and removes nodes to match the nodesets. */
void model_slurm_configure(struct model_slurm *slurm, const struct config *config);
struct model_node *model_slurm_add_node(struct model_slurm *slurm, const char *name,
                                        const char *nodeset, int cpus);
/* NULL if there is none. */
struct model_node *model_slurm_node(const struct model_slurm *slurm, const char *name);
struct model_job *model_slurm_job(const struct model_slurm *slurm, const char *label);

/* One second's power saving for these nodes. `jobs` has at least those that have just got any. */
void model_slurm_tend(struct model_slurm *slurm, const GPtrArray *nodes, const GPtrArray *jobs);
/* When that next has something to do for the node, unless the node changes; or NEVER_MS. */
int64_t model_node_due_ms(const struct model_slurm *slurm, const struct model_node *node);
void model_node_changed(struct model_slurm *slurm, struct model_node *node);

/* What a read gives, in its two parts. */
void model_slurm_read_jobs(const struct model_slurm *slurm, struct slurm_view *view);
void model_slurm_read_nodes(const struct model_slurm *slurm, struct slurm_view *view);
/* The running jobs: this Slurm forgets a job as soon as it ends. */
struct slurm_runs *model_slurm_read_runs(const struct model_slurm *slurm);
struct slurm_exemptions *model_slurm_read_exemptions(const struct model_slurm *slurm);
/* Applies a change to its target number `index`; false if Slurm refuses that one. */
bool model_slurm_change(struct model_slurm *slurm, const struct slurm_change *change, guint index);
/* An administrator's CHANGE_DRAIN, CHANGE_DOWN or CHANGE_RESUME. */
void model_slurm_administer(struct model_slurm *slurm, struct model_node *node,
                            enum slurm_change_kind kind);
/* As for a failed Prolog: drains a live node that is in service. */
void model_slurm_find_fault(struct model_slurm *slurm, struct model_node *node);
/* `scontrol reconfigure`, or a restart of the controller. */
void model_slurm_reconfigure(struct model_slurm *slurm);
void model_slurm_register(struct model_slurm *slurm, struct model_node *node,
                          struct model_instance *instance);

/* Whether its slurmd has registered and would answer at its NodeAddr. Its id and its name are host
 * names too. */
bool model_node_works(const struct model_node *node);
bool model_node_in_service(const struct model_node *node);

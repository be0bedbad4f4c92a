/* What the queue asks of its driver, and hears back. The calls are those of the last queue_step(),
 * and follow its commit. */
#pragma once

#include "contract/job_name.h"
#include "contract/slurm_io.h"

/* A local queue */

enum job_call_kind {
    JOB_CALL_START,
    JOB_CALL_ADOPT, /* for each running job that was restored */
    JOB_CALL_CANCEL,
    JOB_CALL_RETIME,
    JOB_CALL_SIGNAL,
    JOB_CALL_SIGNAL_STEPS,
    JOB_CALL_FORGET, /* its end, or its return to the line, is committed */
};

struct job_call {
    enum job_call_kind kind;
    struct job_name name;
    int64_t submitted_ms; /* tells it from another database's job of that name */
    char *boot;           /* adopt: when it was started */
    char **variables;     /* start: NAME=value to set, or NAME to unset */
    char *cpus;           /* start: hardware threads to bind to, or NULL */
    int attempt;          /* the row's `attempts` during that run, which tells it from its others */
    int64_t time_ms;      /* start, adopt, retime: its limit from its start, or 0 for none */
    int signal;           /* signal, as is the next */
    bool leader_only;
};

void job_call_free(struct job_call *call);

struct job_end {
    enum job_state state; /* pending if it never began, and is to be placed again */
    int exit_code;        /* or NO_EXIT_CODE */
    int signal;
    const char *detail; /* if it is pending, the fault of the machine that is to blame, or NULL */
    int64_t ended_ms;   /* 0 for now */
    bool affects_all;   /* that fault would have met any job */
    int64_t cpu_micros; /* 0 if it is not known, as are the next two */
    int64_t max_rss_kib;
    int64_t max_gpu_memory_mib;
};

/* A queue on Slurm. Each call but a FORGET has exactly one outcome. */

struct slurm_rules {
    bool counts_memory;
    bool whole_nodes;
    struct memory_default memory;
    int64_t remembers_ms; /* an ended job, at the least */
    bool has_slurmdbd;
    bool measures_jobs; /* their CPU time and memory */
    int64_t started_s;  /* when the controller did; 0 if that is not known */
};

enum sighting_state {
    SEEN_PENDING,
    SEEN_CONFIGURING,
    SEEN_RUNNING,
    SEEN_COMPLETING,
    SEEN_COMPLETED, /* from here on it has ended */
    SEEN_FAILED,
    SEEN_TIMED_OUT,
    SEEN_CANCELLED,
    SEEN_OUT_OF_MEMORY,
    SEEN_EVICTED, /* by a node's failure or another job, and not requeued */
};

/* A job as Slurm or its accounting shows it. No text is NULL. */
struct sighting {
    uint32_t id;
    uint32_t uid;
    enum sighting_state state;
    const char *name;
    const char *comment;
    const char *nodes; /* a hostlist */
    const char *reason;
    int restarts;
    bool held;
    int exit_code;
    int signal;
    int64_t start_s;
    int64_t end_s;
    bool has_canceller; /* accounting names who cancelled it */
};

/* What accounting has of the steps of a job that has ended. */
struct job_usage {
    uint32_t id;
    int64_t end_s;
    int64_t cpu_micros;
    int64_t max_rss_kib;
};

/* A job's output file, where it could be looked for. */
struct output_sighting {
    struct job_name name;
    int64_t changed_s; /* 0 if there is none */
    bool shared;       /* other jobs may write to it */
};

/* One look at Slurm: the jobs first, ended ones included, and then the nodes. */
struct survey {
    struct slurm_view *view; /* has the nodes and partitions, and owns all text */
    struct slurm_rules rules;
    GArray *sightings; /* struct sighting */
    GArray *outputs;   /* struct output_sighting; only from a recall */
};

struct survey *survey_new(void);
void survey_free(struct survey *survey);

enum queue_call_kind {
    QUEUE_CALL_SURVEY,
    QUEUE_CALL_SUBMIT,
    QUEUE_CALL_ADOPT,    /* learn how the sbatch of an earlier queue ended */
    QUEUE_CALL_FORGET,   /* what was kept of that sbatch */
    QUEUE_CALL_WITHDRAW, /* cancel those of the jobs that are still pending, and no others */
    QUEUE_CALL_CANCEL,
    QUEUE_CALL_SIGNAL,
    QUEUE_CALL_USAGE,   /* ask accounting what jobs have used */
    QUEUE_CALL_RECALL,  /* find out what became of jobs that Slurm has forgotten */
    QUEUE_CALL_DEVICES, /* ask which GPUs one job has */
};

struct queue_call {
    enum queue_call_kind kind;
    bool with_jobs; /* survey */
    GArray *ids;    /* uint32_t; from withdraw on */
    GArray *names;  /* struct job_name: the same jobs */
    char *mark;     /* submit, adopt, forget: names one attempt, and is fit for a file name */
    char *boot;     /* adopt */
    int signal;     /* signal, as is the next */
    bool leader_only;

    struct job_name name; /* submit, as are the rest */
    char *nodes;
    char *partition;
    int cpus;                   /* on each node, as Slurm counts them */
    int64_t memory_per_cpu_mib; /* 0 to say nothing */
    int64_t time_ms;            /* 0 for no limit */
    int attempt;                /* from 1: which of the job's runs this is to be */
    bool array_has_begun;       /* its first task is known to have started */
};

void queue_call_free(struct queue_call *call);

enum receipt_kind {
    RECEIPT_ACCEPTED,
    RECEIPT_REFUSED,  /* for good */
    RECEIPT_UNFIT,    /* perhaps only on these nodes */
    RECEIPT_DEFERRED, /* Slurm does not have the job, and may take it later */
    RECEIPT_FAULT,    /* the same, as something on the way there is broken */
    RECEIPT_UNKNOWN,
    RECEIPT_BUSY, /* unknown too, but nothing is broken */
};

/* How an sbatch ended. */
struct receipt {
    enum receipt_kind kind;
    uint32_t id;
    const char *text; /* why not; never NULL */
};

/* What a Slurm job asks for, and what a node offers. Text is Slurm's own, and "" where unset. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct node_shape {
    const char *partitions; /* comma-separated */
    const char *features;   /* comma-separated */
    const char *gres;       /* such as gpu:a10:4(S:0-1),scratch:1 */
    int cpus;               /* that jobs may have, as is the next */
    int64_t memory_mib;
    int64_t scratch_mib;
    int cpus_per_core; /* 0 counts as 1 */
};

struct job_request {
    const char *partitions; /* comma-separated */
    const char *features;   /* the --constraint expression */
    const char *gres_per_node;
    const char *gres_per_job;
    const char *required_nodes; /* a hostlist */
    const char *excluded_nodes; /* a hostlist */
    const char *reservation;
    int nodes; /* the least that it takes */
    int cpus;  /* in all */
    int cpus_per_node;
    int64_t memory_mib; /* as squeue shows it: for each node, or for each CPU */
    int64_t scratch_mib;
    bool memory_per_cpu;
    int cores_per_node;    /* only the queue's jobs ask for cores */
    int64_t time_limit_ms; /* 0 for none */
    bool nodes_in_doubt;   /* `nodes` is what it had before a requeue, and fewer may do */
    int nodes_asked;       /* its -N, or 1; it may need more for its tasks. 0 if not known */
};

bool job_request_equal(const struct job_request *one, const struct job_request *other);
/* A copy whose texts are in `strings`. */
struct job_request job_request_keep(const struct job_request *request, GStringChunk *strings);

/* INT64_MAX for none. */
static inline int64_t job_request_time_ms(const struct job_request *request)
{
    return request->time_limit_ms ? request->time_limit_ms : INT64_MAX;
}

/* What the job needs for certain. */
static inline struct job_request job_request_least(const struct job_request *request)
{
    struct job_request least = *request;
    least.nodes = request->nodes_in_doubt ? 1 : request->nodes;
    return least;
}

/* Which nodes could run a pending Slurm job, if they were all free. squeue does not tell a job's
 * most nodes from its least, so a job is taken to spread over as many as it needs. */
#pragma once

#include <stddef.h>

#include "capacity/request.h"

struct fit_group {
    const struct node_shape *shape;
    int count; /* nodes that may be counted */
};

enum fit { FIT_NO, FIT_YES, FIT_UNKNOWN };

/* Whether a node of this shape could be one of the job's nodes (partition, features, GRES, CPUs,
 * memory, scratch; node lists are the caller's). UNKNOWN for syntax or requests that we cannot
 * judge, such as a reservation. */
enum fit fit_shape(const struct job_request *request, const struct node_shape *shape);
/* How many nodes of this shape the job would take if it took as many of them as it may (honours
 * counted features such as [a*3&b*1], total CPUs and total GPUs); 0 if fit_shape is NO. */
int fit_nodes_needed(const struct job_request *request, const struct node_shape *shape);
/* Whether these groups together could hold the whole job (within one of its partitions). */
enum fit fit_job(const struct job_request *request, const struct fit_group *groups,
                 size_t group_count);

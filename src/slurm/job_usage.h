/* What Slurm's accounting has of the CPU time and memory of jobs. */
#pragma once

#include "base/span.h"
#include "contract/queue_calls.h"

/* `ids` holds uint32_t. */
GPtrArray *slurm_job_usage_words(const GArray *ids);
/* A struct job_usage for each job that has ended there, with all its steps. */
GArray *slurm_job_usage_parse(struct span output);

/* What each run of a job held, and for how long. `freshet cost` adds these rows up. */
#pragma once

#include "queue/queue.h"

struct queued_job;

/* The job's run is over, whatever becomes of the job. It counts as recent use too.
 * Does nothing unless the job is running. */
void runs_record(struct queue *queue, const struct queued_job *job, int64_t ended_ms);
/* A ROW_RUN for each job that runs, as if it ended then. The caller unrefs the array. */
GPtrArray *runs_under_way(const struct queue *queue, int64_t now_ms);

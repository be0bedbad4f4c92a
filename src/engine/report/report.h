/* Answers to people's questions. Nothing here owns any state; most of it is in engine.h. */
#pragma once

#include "engine/provision/provision.h"

/* why_job.c */
/* Returns whether the cause is one that Slurm could not tell. */
bool why_job(struct engine *engine, const struct slurm_job *job, struct explanation *out);

/* comments.c */
void comment_changes_decide(struct engine *engine, struct batch *batch);

/* why_barred.c */
/* Returns false, and says nothing, unless a quota or a fence keeps the job out for good. */
bool why_barred(struct engine *engine, const struct slurm_job *job, struct explanation *out);
/* For a job that outlasts a reservation, the trouble of a pool that would last; else no cause. */
struct blame why_no_lasting_pool(struct engine *engine, const struct slurm_job *job);

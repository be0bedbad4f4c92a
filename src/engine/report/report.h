/* Answers to people's questions. Nothing here owns any state; most of it is in engine.h. */
#pragma once

#include "engine/core.h"

/* why_job.c */
/* Returns whether the cause is one that Slurm could not tell. */
bool why_job(struct engine *engine, const struct slurm_job *job, struct explanation *out);

/* comments.c */
void comment_changes_decide(struct engine *engine, struct batch *batch);

/* why_barred.c */
/* Returns false, and says nothing, unless a quota or a fence keeps the job out for good. */
bool why_barred(struct engine *engine, const struct slurm_job *job, struct explanation *out);
/* For a job that fences keep out, a pool that would serve it if it were well; or NULL. */
struct pool *lasting_pool_in_trouble(struct engine *engine, const struct slurm_job *job);

/* Answers to people's questions. Only messages.c owns any state. Most of it is in engine.h
 * and overview.h. */
#pragma once

#include "engine/provision/provision.h"

/* why_job.c */
/* Returns whether the cause is one that Slurm could not tell. */
bool why_job(struct engine *engine, const struct slurm_job *job, struct explanation *out);

/* why_moved.c */
/* Returns false, and says nothing, unless `single_pool` or `spot_for` is what the job waits for. */
bool why_moved(struct engine *engine, const struct slurm_job *job, struct explanation *out);

/* why_taken_back.c */
/* Adds a sentence if the job has lately lost a run to its cloud. */
void why_add_taken_back(const struct engine *engine, const struct slurm_job *job,
                        struct explanation *out);

/* status.c: whether there has been a good read, and none is overdue */
bool slurm_has_answered(const struct engine *engine);
bool cloud_has_answered(const struct engine *engine, const struct cloud *cloud);

/* attention.c */
/* Their names; the caller frees the array. What differs becomes keys of `keys`, unless that is
 * NULL.
 */
GPtrArray *outdated_nodes(const struct engine *engine, const struct nodeset *nodeset, json_t *keys);

/* comments.c */
void comment_changes_decide(struct engine *engine, struct batch *batch);

/* messages.c */
void messages_create(struct engine *engine);
void messages_destroy(struct engine *engine);
void message_changes_decide(struct engine *engine, struct batch *batch);
void message_change_begins(struct engine *engine, const struct slurm_change *change);

/* why_barred.c */
/* Returns false, and says nothing, unless a quota or a fence keeps the job out for good. */
bool why_barred(struct engine *engine, const struct slurm_job *job, struct explanation *out);
/* For a job that outlasts a reservation, the trouble of a pool that would last; else no cause. */
struct blame why_no_lasting_pool(struct engine *engine, const struct slurm_job *job);

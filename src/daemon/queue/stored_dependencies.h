/* Dependencies on jobs that the queue no longer holds, judged by the stored rows. */
#pragma once

#include "queue/dependency.h"
#include "store/store.h"

/* Whether the stored rows are needed, so that they must be up to date. */
bool dependencies_need_store(const struct queue *queue, const struct submission_row *submission);
/* Sets `*why` to why one of the submission's dependencies is impossible, for the caller to free, or
 * to NULL. A job that does not exist is an error for a new submission, which has no number yet;
 * for any other it has been forgotten, and is no obstacle. */
int dependencies_find_impossible(struct store *store, const struct queue *queue,
                                 const struct submission_row *submission, char **why,
                                 struct error *err);

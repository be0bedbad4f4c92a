/* Where each waiting job stands and why, for a list of many: the line is walked only once. */
#pragma once

#include "queue/queue.h"

/* The line as it was at one time. It may outlive its queue. */
struct places;

struct places *places_take(struct queue *queue);
void places_free(struct places *places);
/* From 1; 0 if the job was not in line. */
int places_find(const struct places *places, const struct queue *queue, struct job_name name);
/* The `cause` and a short `text` of why the job waits; NULL if it is not pending. */
json_t *places_reason(const struct places *places, struct queue *queue, struct job_name name,
                      struct moment now);

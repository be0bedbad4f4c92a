/* The command of one job. The lines of --each-line are read once for all of an array's tasks. */
#pragma once

#include "queue/queue.h"
#include "store/store.h"

struct task_commands;

/* `store` outlives it. */
struct task_commands *task_commands_new(struct store *store);
/* Accepts NULL. */
void task_commands_free(struct task_commands *commands);

/* A ROW_COMMAND with no `lines`, and with the task's own line in place; or NULL. */
struct row *task_commands_read(struct task_commands *commands, struct job_name name,
                               struct error *err);
/* Lets go of the arrays that have ended. */
void task_commands_tidy(struct task_commands *commands, const struct queue *queue);

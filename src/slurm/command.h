/* How any Slurm command is run: where it is, its environment and its deadline. */
#pragma once

#include "base/process.h"
#include "config/config.h"

/* Random letters that Slurm is asked to print, and that no text inside Slurm can know. */
struct slurm_mark {
    char text[12];
};

struct slurm_mark slurm_mark_new(void);

/* `words` (char *) starts with the command's bare name. `input` may be NULL. */
struct process *slurm_command_start(struct event_base *events, const struct slurm_config *config,
                                    const GPtrArray *words, const char *input, process_done_fn done,
                                    void *arg);
/* The same, blocking. The caller clears `result`. */
void slurm_command_run(const struct slurm_config *config, const GPtrArray *words, const char *input,
                       struct process_result *result);
/* A list that owns copies of the words, up to a NULL. */
GPtrArray *slurm_command_words(const char *name, ...) G_GNUC_NULL_TERMINATED;

/* For a command that someone else starts. The caller frees the path. */
char *slurm_command_path(const struct slurm_config *config, const char *name);
/* Makes an environment lead to our Slurm and no other, in the manner of g_environ_setenv(). */
char **slurm_command_aim(const struct slurm_config *config, char **variables);
int64_t slurm_command_timeout_ms(void);

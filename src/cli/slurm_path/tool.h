/* What sbatch and its kin share: their options, the way to the queue, and their manner of speech.
 */
#pragma once

#include "cli/queue/queue_client.h"
#include "cli/slurm_path/options.h"
#include "cli/slurm_path/slurm_path.h"

/* The release whose behaviour is followed. Tools choose their options by it. */
#define SLURM_RELEASE "22.05.8"
/* In a folder of slurm-path: a link to the file that --config named. */
#define CONFIG_LINK "freshet.yaml"

struct tool_call {
    const struct slurm_tool *tool;
    const struct tool_option *tables[4];
    char **words;      /* as they were typed */
    GHashTable *given; /* the options among them */
    char **operands;
    GPtrArray *notes;
    struct invocation invocation; /* for its configuration, and its error */
    struct error *err;
};

struct slurm_tool {
    const char *name;
    const char *operands; /* for --help; NULL if it takes none */
    const struct tool_option *options;
    const struct tool_option *job_options; /* only if it takes a command, which ends the options */
    int (*run)(struct tool_call *call);    /* the exit status; or -1, with the error set */
};

extern const struct slurm_tool sacct_tool, sbatch_tool, scancel_tool, scontrol_tool, sinfo_tool,
    squeue_tool, srun_tool;
extern const struct slurm_tool *const slurm_tools[]; /* ends with NULL */

/* The folder through which this command was reached. The caller frees it. */
char *tool_folder(void);
int tool_check_queue(const struct config *config, struct error *err);
/* Loads the configuration, once, and refuses a queue that is not local. */
int tool_open(struct tool_call *call);
/* The daemon's answer, or NULL. */
json_t *tool_ask(struct tool_call *call, struct question *question);
/* The queue's nodes, as `freshet resources` lists them; or NULL. */
json_t *tool_nodes(struct tool_call *call);

/* One line on standard error, after the command's name. */
void tool_say(const struct tool_call *call, const char *format, ...) G_GNUC_PRINTF(2, 3);
void tool_note(struct tool_call *call, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Prints the notes so far, unless --quiet was given. */
void tool_print_notes(struct tool_call *call);
/* Prints the error and clears it, for a command that goes on. */
void tool_print_error(struct tool_call *call);

/* What every command of `freshet` shares: options, the configuration, failures and exit statuses.
 * A new command is a file that defines its struct command, and a line in the table in main.c. */
#pragma once

#include "base/error.h"
#include "config/config.h"

enum exit_status { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

struct invocation {
    const struct command *command;
    char **words;    /* what was typed, from the command's name on */
    char **operands; /* after command_parse(): all but the options; ends with NULL */
    char *config_given;
    gboolean json;
    struct config *config; /* after command_load_config(); freed for the command */
    struct error error;    /* printed for the command if it has a kind when `run` returns */
};

struct command {
    const char *name;
    const char *operands; /* for the usage line; NULL if it takes none, and then any are refused */
    const char *summary;  /* one line; NULL keeps it out of --help */
    const char *details;  /* the end of its --help, or NULL */
    int (*run)(struct invocation *invocation); /* returns the exit status */
};

extern const struct command adopt_command;
extern const struct command boot_script_command;
extern const struct command cancel_command;
extern const struct command check_command;
extern const struct command console_command;
extern const struct command cost_command;
extern const struct command drain_command;
extern const struct command events_command;
extern const struct command hold_command;
extern const struct command instances_command;
extern const struct command jobs_command;
extern const struct command local_instance_command;
extern const struct command logs_command;
extern const struct command pause_command;
extern const struct command release_command;
extern const struct command report_command;
extern const struct command rerun_command;
extern const struct command resources_command;
extern const struct command retry_command;
extern const struct command roll_command;
extern const struct command run_command;
extern const struct command sandbox_command;
extern const struct command shutdown_command;
extern const struct command simulate_command;
extern const struct command slurm_conf_command;
extern const struct command status_command;
extern const struct command submit_command;
extern const struct command test_notify_command;
extern const struct command types_command;
extern const struct command undrain_command;
extern const struct command unpause_command;
extern const struct command update_command;
extern const struct command wait_command;
extern const struct command why_command;

/* Reads --config, --json and `options` (which may be NULL); what follows `--` is operands. Answers
 * --help and exits. On -1 the error is set, and the command returns EXIT_USAGE. */
int command_parse(struct invocation *invocation, const GOptionEntry *options);
/* Sets invocation->config, without the saved types. On -1 the error is set, and the command returns
 * EXIT_FAILED. */
int command_load_config(struct invocation *invocation);
/* The same for a command that has no use for the defaults. */
int command_load_config_file(struct invocation *invocation, enum config_need need);

/* Prints the text of a file as it is, or as {"text": ...}. */
void command_print_text(const struct invocation *invocation, const char *text);
/* Prints one line for people, with nothing in it that could act on a terminal. */
void command_print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* The same on standard error, for what is said beside the answer. */
void command_remark(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Prints one line of JSON, in ASCII so that it cannot act on a terminal. */
void command_print_json(const json_t *value);
/* The same for an object with one more key, whose list is made and printed an item at a time. */
void command_print_json_list(const json_t *object, const char *key, size_t count,
                             json_t *(*item_at)(size_t position, const void *arg), const void *arg);
/* Makes a failed allocation end the command as an error does. GLib would stop it with a trap. */
void command_fail_when_out_of_memory(struct invocation *invocation);
/* Prints the error, if any, frees the invocation's parts, and returns the final exit status. */
int command_finish(struct invocation *invocation, int status);

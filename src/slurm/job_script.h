/* The parts of the batch script that runs a job of the queue. It is a script for bash. */
#pragma once

#include "contract/queue_calls.h"

/* Absolute. */
struct job_files {
    char *output;
    char *error; /* NULL if there is none of its own, as is the next */
    char *input;
};

struct job_files job_files_of(const struct submission_row *submission, int task);
void job_files_clear(struct job_files *files);
/* If not, the script opens it. */
bool job_file_suits_slurm(const char *path);

GString *job_script_new(void);
/* `variable` is NAME=value. */
void job_script_export(GString *script, const char *variable);
/* Readies the job's files, and runs its command. */
void job_script_finish(GString *script, const struct queue_call *call,
                       const struct submission_row *submission, const struct command_row *command,
                       const struct job_files *files);

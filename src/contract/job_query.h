/* Which jobs a person looks for, among Slurm's and the queue's alike. */
#pragma once

#include <stdbool.h>

#define MAX_SHOWN_NAME_BYTES 100 /* of a job */

/* With no words, it finds all jobs that wait; with words, those that run too. */
struct job_query {
    char **words; /* or NULL */
    int most;     /* rows; the counts cover all that are found */
};

/* Whether each word is the user's name or part of the job's, in either case of ASCII's letters. */
bool job_query_matches(const struct job_query *query, const char *name, const char *user);

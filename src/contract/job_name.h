/* The names of the queue's jobs: f7, and f7_3 for a task of an array. */
#pragma once

#include "base/error.h"
#include "contract/rows.h"

#define JOB_NAME_SIZE 40

/* With NO_TASK, a name stands for every job of its submission. */
struct job_name {
    int64_t id;
    int task;
};

struct job_label {
    char text[JOB_NAME_SIZE];
};

/* The jobs from `first` to `last`, in the order of their names. */
struct job_range {
    struct job_name first;
    struct job_name last;
};

/* The jobs of one name. */
struct job_range job_range_of(struct job_name name);
/* Moves its start to just after `name`. */
void job_range_skip(struct job_range *range, struct job_name name);
bool job_range_is_empty(struct job_range range);
int job_name_compare(struct job_name a, struct job_name b);

struct job_label job_label(struct job_name name);
int job_name_parse(const char *text, struct job_name *name, struct error *err);
/* For a name that a dot and more may follow, as in the id of a run. */
int job_name_parse_start(const char *text, struct job_name *name);
bool job_name_is_valid(const char *text);
/* "f1,f7_3" as struct job_name, each once; NULL gives none. NULL with `err` set if one is no name.
 */
GArray *job_names_parse(const char *list, struct error *err);

/* As `freshet jobs` spells it. */
const char *job_state_name(enum job_state state);

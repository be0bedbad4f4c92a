/* The table of `freshet jobs`. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct table;

/* A compact one has a job's exit and place in its note, and perhaps no user. */
struct job_layout {
    bool compact;
    bool with_users;
};

struct table *job_table_new(struct job_layout layout);
/* `job` is an item of the `jobs` request, and may be folded. */
void job_table_add(struct table *table, struct job_layout layout, const json_t *job);

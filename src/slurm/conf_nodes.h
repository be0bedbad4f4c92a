/* slurm.conf's nodes as Slurm understands them: with DEFAULT lines and partitions applied. */
#pragma once

#include "config/problems.h"
#include "slurm/conf.h"

#define CONF_UNSET INT64_C(-1)
#define CONF_INFINITE INT64_MAX

/* One NodeName line. */
struct conf_line {
    const struct slurm_conf_entry *entry;
    GPtrArray *options; /* those of the DEFAULT lines before it, and then its own */
    GPtrArray *names;   /* char * */
};

struct conf_node {
    const struct conf_line *line;
    bool in_partition;
    bool kept_up; /* by SuspendExcNodes or SuspendExcParts */
    /* The longest that its partitions set, else the global one, else CONF_UNSET. */
    int64_t resume_timeout_s, suspend_time_s;
};

struct conf_nodes {
    GPtrArray *lines;    /* struct conf_line * */
    GHashTable *by_name; /* struct conf_node * */
};

/* Adds a problem for what cannot be read, and goes on. `conf` must outlive the result. */
struct conf_nodes *conf_nodes_read(const struct slurm_conf *conf, struct problems *problems);
void conf_nodes_free(struct conf_nodes *nodes);

/* The key's number among `entries`: CONF_INFINITE for any of Slurm's words for that or a negative
 * one, and `otherwise` if it is absent or no number. */
int64_t conf_number(const GPtrArray *entries, const char *key, int64_t otherwise);
/* Whether the key's value is a list with commas that has `word`, in any letter case. */
bool conf_has_word(const GPtrArray *entries, const char *key, const char *word);
/* Points `problems` at the entry's file, and returns its line. */
int conf_point_at(struct problems *problems, const struct slurm_conf_entry *entry);

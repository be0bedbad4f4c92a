/* slurm.conf's nodes as Slurm understands them: with DEFAULT lines and partitions applied. */
#pragma once

#include "config/config.h"
#include "config/problems.h"
#include "slurm/conf.h"

#define CONF_UNSET INT64_C(-1)
#define CONF_INFINITE INT64_MAX
#define CONF_MAX_FACTOR 32767 /* of a layout, so that the product of four cannot overflow */

/* One NodeName line. */
struct conf_line {
    const struct slurm_conf_entry *entry;
    GPtrArray *options; /* those of the DEFAULT lines before it, and then its own */
    GPtrArray *names;   /* char * */
};

struct conf_partition {
    const struct slurm_conf_entry *entry;
    GPtrArray *options; /* as a line's */
    bool is_default;
    bool is_inactive;
    bool takes_unnamed; /* nodes, through Nodes=ALL or a NodeSet with a Feature */
};

struct conf_node {
    const struct conf_line *line;
    GSList *partitions; /* struct conf_partition * */
    bool kept_up;       /* by SuspendExcNodes or SuspendExcParts */
    /* Its own, else the longest that its partitions set, else the global one, else CONF_UNSET. */
    int64_t resume_timeout_s, suspend_time_s;
};

struct conf_nodes {
    GPtrArray *lines;              /* struct conf_line * */
    GHashTable *by_name;           /* struct conf_node * */
    GHashTable *sets;              /* has the NodeSets' names */
    GPtrArray *partitions;         /* struct conf_partition * */
    GHashTable *partition_by_name; /* the same */
};

/* Adds a problem for what cannot be read or would stop slurmctld, and goes on. The entries must
 * outlive the result. */
struct conf_nodes *conf_nodes_read(const GPtrArray *entries, int release,
                                   struct problems *problems);
void conf_nodes_free(struct conf_nodes *nodes);

struct conf_layout {
    int64_t sockets, cpus;
};

/* What Slurm makes of a node line's options. */
struct conf_layout conf_layout_of(const GPtrArray *options);

bool conf_node_is_cloud(const struct conf_node *node);
/* Whether Slurm powers it down when it is idle, given programs to do so. */
bool conf_node_suspends(const struct conf_node *node);
/* The names of the nodes that are in no nodeset; the array does not own them. */
GPtrArray *conf_other_nodes(const struct conf_nodes *nodes, const struct config *config);
/* The names (char *) of the nodes and NodeSets that a value of SuspendExcNodes always keeps up. */
GPtrArray *conf_kept_up(const char *list, int release);
/* Names (char *) as a hostlist that is short enough for a message. The caller frees it. */
char *conf_shown_list(const GPtrArray *names);

/* The key's number among `entries`: CONF_INFINITE for any of Slurm's words for that or a negative
 * one, and `otherwise` if it is absent or no number. */
int64_t conf_number(const GPtrArray *entries, const char *key, int64_t otherwise);
/* Whether the key's value is a list with commas that has `word`, in any letter case. */
bool conf_has_word(const GPtrArray *entries, const char *key, const char *word);
/* Whether this is a line such as NodeName=DEFAULT. */
bool conf_is_defaults(const struct slurm_conf_entry *entry);
/* Whether its value is one that Freshet prints only to undo a DEFAULT line. */
bool conf_is_neutral(const struct slurm_conf_entry *option);
/* Points `problems` at the entry's file, and returns its line. */
int conf_point_at(struct problems *problems, const struct slurm_conf_entry *entry);

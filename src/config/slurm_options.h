/* `partitions` and `node_options`: Slurm's own keys, which `freshet slurm-conf` passes on. Slurm
 * judges them, when `freshet check` has it parse the result. */
#pragma once

#include "config/fields.h"

GPtrArray *slurm_options_new(void);
/* Into a GPtrArray of struct slurm_option *. */
field_reader read_node_options;

/* After the nodesets. */
void partitions_read(struct reader *reader, const struct tree *section);
void partition_config_free(void *data);

/* The option with this key in any letter case, or NULL. */
const struct slurm_option *slurm_option_find(const GPtrArray *options, const char *key);
/* The options (struct slurm_option *) that `partitions` has for this one, or NULL. */
const GPtrArray *partition_options(const struct config *config, const char *name);
/* Whether `freshet slurm-conf` decides this key of a node's, or a partition's, line by itself. */
bool is_own_node_key(const char *key);
bool is_own_partition_key(const char *key);
/* Whether it is one of Slurm's words for yes. */
bool slurm_word_is_yes(const char *value);

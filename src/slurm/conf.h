/* Reads slurm.conf and its includes, so that the daemon can start with the controller down. */
#pragma once

#include "base/error.h"
#include "engine/slurm_io.h"

struct slurm_conf;

/* One Key=Value. */
struct slurm_conf_entry {
    const char *key; /* as it was spelled */
    const char *value;
    const char *file;
    int line;
    GPtrArray *options; /* on a line such as NodeName or PartitionName, the entries that follow */
};

struct slurm_conf *slurm_conf_load(const char *path, struct error *err);
void slurm_conf_free(struct slurm_conf *conf);

/* The last value of a global key, in any letter case; NULL if it is not set. */
const char *slurm_conf_value(const struct slurm_conf *conf, const char *key);
/* All entries (struct slurm_conf_entry *) in order, with those of included files in their place. */
const GPtrArray *slurm_conf_entries(const struct slurm_conf *conf);
/* The last of `entries`, or of an entry's options, with this key in any letter case; else NULL. */
const struct slurm_conf_entry *slurm_conf_find(const GPtrArray *entries, const char *key);
/* Fails if ClusterName or SlurmctldHost is missing. */
int slurm_conf_settings(const struct slurm_conf *conf, struct slurm_settings *settings,
                        struct error *err);

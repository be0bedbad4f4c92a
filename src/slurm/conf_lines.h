/* The lines of slurm.conf that follow from a configuration. */
#pragma once

#include "config/config.h"

/* A Slurm release as one number that can be compared: 22.05 is 2205. */
#define SLURM_RELEASE_UNKNOWN 0
#define FIRST_RELEASE_SHOWING_CLOUD_NODES 2302

struct conf_lines_options {
    const char *hook_dir; /* absolute; holds freshet-resume and the other hooks */
    const char *prolog;   /* a wrapper to name instead of freshet-prolog, or NULL */
    int slurm_release;    /* if unknown, the lines suit every release */
    bool hooks_only;      /* no nodes and no partitions */
    /* The entries of the slurm.conf that these lines will join, or NULL. */
    const GPtrArray *existing;
};

/* Whole lines, with comments. The caller frees them. */
char *conf_lines_generate(const struct config *config, const struct conf_lines_options *options);
/* Reads what `sinfo --version` prints, such as "slurm-wlm 22.05.8". */
int conf_lines_parse_release(const char *version);

/* What slurm.conf's global settings must be, given what the site has set itself. Slurm goes by a
 * key's last line, so each of Freshet's values has to hold all that the site's line meant. */
#pragma once

#include "slurm/conf_nodes.h"

#define WIDEST_TREE 65533
#define SUSPEND_TIMEOUT_S 30
/* Starts the names of the NodeSets and hidden partitions that Freshet makes up. */
#define CONF_NAME_PREFIX "freshet-"

/* slurm.conf without what `freshet slurm-conf` printed before. */
struct conf_site {
    const struct config *config;
    int release;
    GPtrArray *entries;  /* struct slurm_conf_entry * */
    GPtrArray *defaults; /* those of them that are DEFAULT lines */
    struct conf_nodes *nodes;
    GPtrArray *others; /* the names of its nodes that are in no nodeset */
    bool saves_power;  /* it has programs of its own that stop and start nodes */
};

/* `entries` may be NULL. They and `config` must outlive the result. */
struct conf_site *conf_site_new(const struct config *config, const GPtrArray *entries, int release);
void conf_site_free(struct conf_site *site);
/* Whether it powers down any node that is in no nodeset. */
bool conf_site_powers_down_nodes(const struct conf_site *site);

/* A list, or a count, is the site's value with Freshet's added. */
enum setting_kind { SETTING_LIST, SETTING_TIMEOUT, SETTING_OTHER };

struct conf_setting {
    const char *key;
    enum setting_kind kind;
    const char *reason; /* a sentence, or NULL */
    char *value;        /* NULL where the site's line, or the lack of one, will do */
};

/* Every global setting (struct conf_setting *) but the hooks. With `hooks_only`, Freshet has no
 * partitions to put SuspendTime on. */
GPtrArray *conf_merge(const struct conf_site *site, bool hooks_only);

/* The least that the nodesets need. */
int64_t conf_resume_timeout_s(const struct config *config);
int64_t conf_idle_s(const struct nodeset_config *nodeset);
/* Whether Freshet's node lines have a SuspendTime of their own. */
bool conf_nodes_have_suspend_time(const struct conf_site *site);
/* Whether a cloud node can pass a message on to another. */
bool conf_nodes_can_forward(const GPtrArray *entries, int release);

/* The engine with what performs its calls: Slurm's commands and each cloud's provider. It
 * belongs to one configuration, and a reload replaces it. */
#pragma once

#include <event2/event.h>

#include "daemon/conf_watch.h"
#include "engine/engine.h"

struct engine_io {
    const struct config *config;
    struct engine *engine; /* NULL until engine_io_start() */
    struct slurm_settings settings;
    GHashTable *file_digests; /* see launch_files.h */
    char *slurm_user;         /* SlurmUser, or NULL */
    int64_t prolog_wait_ms;
    int64_t *suspend_times_ms;
    char *slurm_cluster; /* ClusterName */
    bool private_jobs;   /* Slurm shows users only their own jobs */
    bool private_nodes;  /* and no nodes */

    struct conf_watch *watch;
    struct slurm_client *slurm;
    GPtrArray *contexts;    /* struct provider_context *, which outlive the providers */
    GHashTable *providers;  /* by the cloud's name */
    GHashTable *open_calls; /* the calls that have no outcome yet */
    void (*fed)(void *arg);
    void *arg;
};

/* Reads slurm.conf, and asks nothing of Slurm or a cloud. `config` outlives it. */
struct engine_io *engine_io_create(struct event_base *events, const struct config *config,
                                   struct error *err);
/* Creates the engine from the stored rows. `fed` is called each time it or the watch has got an
 * outcome. */
void engine_io_start(struct engine_io *io, const GPtrArray *saved, bool observe,
                     void (*fed)(void *), void *arg);
/* Drops the calls in flight. */
void engine_io_destroy(struct engine_io *io);

/* Starts the calls (struct call *), and takes them out of the array. */
void engine_io_perform(struct engine_io *io, GPtrArray *calls);

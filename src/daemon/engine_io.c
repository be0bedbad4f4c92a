#include "daemon/engine_io.h"

#include "base/each.h"
#include "cloud/provider.h"
#include "daemon/boot_output.h"
#include "daemon/launch_files.h"
#include "slurm/client.h"
#include "slurm/conf.h"
#include "slurm/identity.h"
#include "slurm/prolog_wait.h"
#include "slurm/suspend_times.h"

struct open_call {
    struct engine_io *io;
    struct call *call;
};

static void open_call_free(void *arg)
{
    struct open_call *open_call = arg;
    call_free(open_call->call);
    g_free(open_call);
}

static int read_slurm_conf(struct engine_io *io, struct event_base *events, struct error *err)
{
    struct slurm_conf *conf = slurm_conf_load(io->config->slurm.conf, err);
    if (!conf)
        return -1;
    int result = slurm_conf_settings(conf, &io->settings, err);
    const char *slurmd = slurm_conf_value(conf, "SlurmdParameters");
    io->settings.redefines_sockets = slurmd && strcasestr(slurmd, "_as_socket");
    io->slurm_user = g_strdup(slurm_conf_value(conf, "SlurmUser"));
    io->prolog_wait_ms = prolog_wait_ms(conf);
    io->suspend_times_ms = slurm_suspend_times_ms(conf, io->config);
    const char *private_data = slurm_conf_value(conf, "PrivateData");
    io->private_jobs = slurm_keeps_private(private_data, "job");
    io->private_nodes = slurm_keeps_private(private_data, "node");
    io->slurm_cluster = g_strdup(slurm_conf_value(conf, "ClusterName"));
    io->watch = conf_watch_create(events, io->config, conf);
    slurm_conf_free(conf);
    return result;
}

static int create_providers(struct engine_io *io, struct event_base *events, struct error *err)
{
    EACH (const struct cloud_config, cloud, io->config->clouds) {
        struct provider_context *context = g_new0(struct provider_context, 1);
        *context = (struct provider_context){events, io->config, cloud, io->settings.controller};
        g_ptr_array_add(io->contexts, context);
        struct provider *provider = provider_create(context, err);
        if (!provider)
            return -1;
        g_hash_table_insert(io->providers, cloud->name, provider);
    }
    return 0;
}

struct engine_io *engine_io_create(struct event_base *events, const struct config *config,
                                   struct error *err)
{
    struct engine_io *io = g_new0(struct engine_io, 1);
    io->config = config;
    io->file_digests = launch_files_digest(config);
    io->slurm = slurm_client_create(events, &config->slurm);
    io->contexts = g_ptr_array_new_with_free_func(g_free);
    io->providers =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)provider_destroy);
    io->open_calls = g_hash_table_new_full(NULL, NULL, open_call_free, NULL);
    if (read_slurm_conf(io, events, err) == 0 && create_providers(io, events, err) == 0)
        return io;
    engine_io_destroy(io);
    return NULL;
}

void engine_io_start(struct engine_io *io, const GPtrArray *saved, bool observe,
                     void (*fed)(void *), void *arg)
{
    struct engine_options options = {.config = io->config,
                                     .slurm = io->settings,
                                     .observe = observe,
                                     .file_digests = io->file_digests,
                                     .suspend_times_ms = io->suspend_times_ms};
    for (size_t i = 0; i < G_N_ELEMENTS(options.seed); i++)
        options.seed[i] = g_random_int();
    io->engine = engine_create(&options, saved, clock_now());
    io->fed = fed;
    io->arg = arg;
    conf_watch_start(io->watch, fed, arg);
}

void engine_io_destroy(struct engine_io *io)
{
    if (!io)
        return;
    conf_watch_destroy(io->watch);
    slurm_client_destroy(io->slurm);
    g_hash_table_unref(io->providers);
    g_ptr_array_unref(io->contexts);
    g_hash_table_unref(io->open_calls);
    g_clear_pointer(&io->engine, engine_destroy);
    g_hash_table_unref(io->file_digests);
    g_free(io->slurm_user);
    g_free(io->suspend_times_ms);
    g_free(io->slurm_cluster);
    g_free(io);
}

static void open_call_end(struct open_call *open_call)
{
    struct engine_io *io = open_call->io;
    g_hash_table_remove(io->open_calls, open_call);
    io->fed(io->arg);
}

static void on_slurm_read(struct slurm_view *view, const struct error *err, void *arg)
{
    struct open_call *open_call = arg;
    engine_slurm_read_done(open_call->io->engine, view, err, clock_now());
    open_call_end(open_call);
}

static void on_slurm_runs(struct slurm_runs *runs, void *arg)
{
    struct open_call *open_call = arg;
    engine_slurm_runs_done(open_call->io->engine, runs, clock_now());
    open_call_end(open_call);
}

static void on_slurm_exemptions(struct slurm_exemptions *exemptions, void *arg)
{
    struct open_call *open_call = arg;
    engine_slurm_exemptions_done(open_call->io->engine, exemptions, clock_now());
    open_call_end(open_call);
}

static void on_slurm_change(const struct error *err, void *arg)
{
    struct open_call *open_call = arg;
    engine_slurm_change_done(open_call->io->engine, open_call->call->id, err, clock_now());
    open_call_end(open_call);
}

static void on_cloud_reply(struct cloud_reply *reply, void *arg)
{
    struct open_call *open_call = arg;
    boot_output_clean_console(open_call->io->config, reply);
    engine_cloud_done(open_call->io->engine, open_call->call->id, reply, clock_now());
    open_call_end(open_call);
}

static void open_call_start(struct engine_io *io, struct call *call)
{
    struct open_call *open_call = g_new0(struct open_call, 1);
    *open_call = (struct open_call){io, call};
    g_hash_table_add(io->open_calls, open_call);
    switch (call->kind) {
    case CALL_SLURM_READ:
        slurm_client_read(io->slurm, on_slurm_read, open_call);
        break;
    case CALL_SLURM_CHANGE:
        slurm_client_change(io->slurm, &call->change, on_slurm_change, open_call);
        break;
    case CALL_SLURM_RUNS:
        slurm_client_read_runs(io->slurm, on_slurm_runs, open_call);
        break;
    case CALL_SLURM_EXEMPTIONS:
        slurm_client_read_exemptions(io->slurm, on_slurm_exemptions, open_call);
        break;
    case CALL_CLOUD:
        provider_call(g_hash_table_lookup(io->providers, call->cloud.cloud->name), &call->cloud,
                      on_cloud_reply, open_call);
        break;
    }
}

void engine_io_perform(struct engine_io *io, GPtrArray *calls)
{
    gsize count = 0;
    g_autofree void **taken = g_ptr_array_steal(calls, &count);
    for (gsize i = 0; i < count; i++)
        open_call_start(io, taken[i]);
}

#include "cli/sandbox/rehearsal.h"

#include "base/each.h"
#include "base/units.h"
#include "cli/sandbox/paths.h"
#include "cli/sandbox/yaml_json.h"
#include "config/load.h"
#include "config/shapes.h"

static const char BUILT_IN[] = "cluster: sandbox\n"
                               "breaker: {cooldown: 30s, max_cooldown: 2m}\n"
                               "queue: {run_on: slurm}\n"
                               "clouds:\n"
                               "  sandbox: {provider: local}\n"
                               "nodesets:\n"
                               "  cpu:\n"
                               "    nodes: cpu-[1-8]\n"
                               "    cpus: 4\n"
                               "    memory: 16G\n"
                               "    idle: 1m\n"
                               "    pools:\n"
                               "      - {name: a, cloud: sandbox, capacity: 4}\n"
                               "      - {name: b, cloud: sandbox, capacity: 4}\n"
                               "  gpu:\n"
                               "    nodes: gpu-[1-4]\n"
                               "    cpus: 8\n"
                               "    memory: 64G\n"
                               "    gpus: 2\n"
                               "    idle: 1m\n"
                               "    pools:\n"
                               "      - {name: a, cloud: sandbox, capacity: 2}\n";

static void set_capacity(json_t *pool, int capacity)
{
    if (capacity < 0)
        json_object_del(pool, "capacity");
    else
        json_object_set_new(pool, "capacity", json_sprintf("%d", capacity));
}

/* Only what steers Freshet's choices is kept: the rest describes a real cloud. */
static json_t *local_pool(const struct pool_config *pool)
{
    json_t *local = json_pack("{s:s,s:s}", "name", pool->name, "cloud", pool->cloud->name);
    set_capacity(local, pool->capacity);
    if (pool->after_ms)
        json_object_set_new(local, "after", json_sprintf("%" G_GINT64_FORMAT "ms", pool->after_ms));
    int64_t micros = pool->price_given ? pool->price_micros : pool_saved_price(pool, NULL, NULL);
    if (micros != PRICE_UNSET) {
        g_autofree char *price = units_format_money(micros);
        json_object_set_new(local, "price", json_string(price));
    }
    return local;
}

/* A local pool has no types to take it from. */
static void write_out_shape(json_t *entry, const struct nodeset_config *nodeset)
{
    json_object_update_missing_new(
        entry,
        json_pack("{so so so* so* so* ss*}", "cpus", json_sprintf("%d", nodeset->cpus), "memory",
                  json_sprintf("%" G_GINT64_FORMAT "M", nodeset->memory_mib), "gpus",
                  nodeset->gpus ? json_sprintf("%d", nodeset->gpus) : NULL, "threads_per_core",
                  nodeset->threads_per_core ? json_sprintf("%d", nodeset->threads_per_core) : NULL,
                  "sockets", nodeset->sockets ? json_sprintf("%d", nodeset->sockets) : NULL,
                  "gpu_type", nodeset->gpu_type));
}

static void replace_clouds(json_t *root, const struct config *config)
{
    json_t *clouds = json_object();
    EACH (struct cloud_config, cloud, config->clouds)
        json_object_set_new(clouds, cloud->name,
                            json_pack("{s:s,s:o}", "provider", "local", "max_batch",
                                      json_sprintf("%d", cloud->max_batch)));
    json_object_set_new(root, "clouds", clouds);
    EACH (struct nodeset_config, nodeset, config->nodesets) {
        json_t *pools = json_array();
        EACH (struct pool_config, pool, nodeset->pools)
            json_array_append_new(pools, local_pool(pool));
        json_t *entry = json_object_get(json_object_get(root, "nodesets"), nodeset->name);
        json_object_set_new(entry, "pools", pools);
        json_object_del(entry, "node_options");
        write_out_shape(entry, nodeset);
    }
}

/* The rest need the site's accounts, groups, hosts or plugins. So do nearly all `node_options`. */
static void keep_plain_partition_options(json_t *root)
{
    const char *name, *key;
    json_t *options, *value;
    void *next;
    json_object_foreach (json_object_get(root, "partitions"), name, options) {
        json_object_foreach_safe (options, next, key, value) {
            if (!g_regex_match_simple("^(Def|Max|Min|Priority|Over|Exclusive|Hidden$|LLN$)", key,
                                      G_REGEX_CASELESS, 0))
                json_object_del(options, key);
        }
    }
}

static void replace_places(json_t *root, const struct config *config, const char *slurm_bin_dir)
{
    json_t *boot = json_pack("{s:s}", "listen", SANDBOX_BOOT_LISTEN);
    if (config->boot.timeout_ms)
        json_object_set_new(boot, "timeout",
                            json_sprintf("%" G_GINT64_FORMAT "ms", config->boot.timeout_ms));
    if (config->boot.keep_failed_ms)
        json_object_set_new(boot, "keep_failed",
                            json_sprintf("%" G_GINT64_FORMAT "ms", config->boot.keep_failed_ms));
    json_object_update_new(root, json_pack("{s:s,s:{s:s,s:s},s:o}", "state_dir", SANDBOX_STATE,
                                           "slurm", "conf", SANDBOX_SLURM_CONF, "bin_dir",
                                           slurm_bin_dir, "boot", boot));
    json_object_del(root, "host");
    json_object_del(root, "notify"); /* a rehearsal must page nobody */
    json_object_del(json_object_get(root, "queue"), "multi_user");
}

char *rehearsal_create(const char *path, const char *slurm_bin_dir, struct error *err)
{
    struct config *config =
        path ? config_load(path, err) : config_parse(BUILT_IN, SANDBOX_CONFIG, err);
    if (!config)
        return NULL;
    char *rehearsal = NULL;
    if (config->nodesets->len == 0) {
        error_set(err, ERROR_INVALID, "%s has no nodesets to rehearse", path);
    } else {
        json_auto_t *root = yaml_json_parse(config->text);
        replace_places(root, config, slurm_bin_dir);
        replace_clouds(root, config);
        keep_plain_partition_options(root);
        rehearsal = yaml_json_format(root);
    }
    config_free(config);
    return rehearsal;
}

static int change_pools(json_t *root, const char *target, int capacity, struct error *err)
{
    g_auto(GStrv) names = g_strsplit(target, "/", 2);
    json_t *nodeset = json_object_get(json_object_get(root, "nodesets"), names[0]);
    if (!nodeset)
        return error_set(err, ERROR_NOT_FOUND, "the sandbox has no nodeset '%s'",
                         names[0] ? names[0] : "");
    int changed = 0;
    size_t index;
    json_t *pool;
    json_array_foreach (json_object_get(nodeset, "pools"), index, pool) {
        if (names[1] && g_strcmp0(json_string_value(json_object_get(pool, "name")), names[1]) != 0)
            continue;
        set_capacity(pool, capacity);
        changed++;
    }
    if (!changed)
        return error_set(err, ERROR_NOT_FOUND, "the sandbox has no pool '%s'", target);
    return 0;
}

char *rehearsal_with_capacity(const char *text, const char *target, int capacity, struct error *err)
{
    /* The file may have been edited by hand. */
    struct config *config = config_parse(text, SANDBOX_CONFIG, err);
    if (!config)
        return NULL;
    config_free(config);
    json_auto_t *root = yaml_json_parse(text);
    return change_pools(root, target, capacity, err) < 0 ? NULL : yaml_json_format(root);
}

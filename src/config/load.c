/* The top of freshet.yaml: where it is, its small sections, and the defaults. */
#include "config/load.h"

#include <string.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "config/clouds.h"
#include "config/descriptor.h"
#include "config/edit.h"
#include "config/nodesets.h"
#include "config/notify.h"
#include "config/queue.h"
#include "config/saved_types.h"
#include "config/slurm_options.h"
#include "config/warm.h"

#define FILE_NAME "freshet.yaml"
#define ERRORS_SHOWN 3

#define AT(member) offsetof(struct config, member)

static const struct field other_nodes_fields[] = {
    {"resume", read_path, AT(slurm.other_resume), .names = FILE_TO_RUN},
    {"suspend", read_path, AT(slurm.other_suspend), .names = FILE_TO_RUN},
    {"resume_fail", read_path, AT(slurm.other_resume_fail), .names = FILE_TO_RUN},
    {NULL},
};

static const struct field slurm_fields[] = {
    {"conf", read_path, AT(slurm.conf)},
    {"bin_dir", read_path, AT(slurm.bin_dir), .names = FOLDER_OF_PROGRAMS},
    {"other_nodes", read_section, .section = other_nodes_fields},
    {NULL},
};

static const struct field boot_fields[] = {
    {"listen", read_listen, AT(boot.listen)},
    {"url", read_url, AT(boot.url)},
    {"setup", read_path, AT(boot.setup), .names = FILE_TO_READ},
    {"timeout", read_duration, AT(boot.timeout_ms), .positive = true},
    {"keep_failed", read_duration, AT(boot.keep_failed_ms)},
    {NULL},
};

static const struct field web_fields[] = {
    {"listen", read_listen, AT(web.listen), .required = true},
    {"boot_logs", read_flag, AT(web.boot_logs)},
    {NULL},
};

static const struct field reconcile_fields[] = {
    {"interval", read_duration, AT(reconcile.interval_ms), .positive = true},
    {"orphan_age", read_duration, AT(reconcile.orphan_age_ms)},
    {NULL},
};

static const struct field breaker_fields[] = {
    {"enabled", read_flag, AT(breaker.enabled)},
    {"cooldown", read_duration, AT(breaker.cooldown_ms), .positive = true},
    {"max_cooldown", read_duration, AT(breaker.max_cooldown_ms), .positive = true},
    {NULL},
};

static const struct field budget_fields[] = {
    {"per_hour", read_money, AT(budget.per_hour_micros)},
    {"per_month", read_money, AT(budget.per_month_micros)},
    {NULL},
};

static const struct field top_fields[] = {
    {"cluster", read_name, AT(cluster)},
    {"state_dir", read_path, AT(state_dir)},
    {"host", read_name, AT(host)},
    {"timezone", read_time_zone, AT(time_zone)},
    {"slurm", read_section, .section = slurm_fields},
    {"boot", read_section, .section = boot_fields},
    {"reconcile", read_section, .section = reconcile_fields},
    {"breaker", read_section, .section = breaker_fields},
    {"clouds", read_later},
    {"nodesets", read_later},
    {"partitions", read_later},
    {"budget", read_section, .section = budget_fields},
    {"web", read_section, .section = web_fields},
    {"queue", read_later},
    {"notify", read_later},
    {"user", read_text, AT(user)},
    {NULL},
};

static char *xdg_path(const char *name, const char *under_home, const char *file)
{
    const char *folder = environment_get(name);
    if (folder && g_path_is_absolute(folder))
        return g_build_filename(folder, "freshet", file, NULL);
    return g_build_filename(g_get_home_dir(), under_home, "freshet", file, NULL);
}

char *config_locate(const char *given)
{
    const char *named = given ? given : environment_get("FRESHET_CONFIG");
    if (named)
        return g_strdup(named);
    g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(g_free);
    if (environment_get("SLURM_CONF")) {
        g_autofree char *folder = g_path_get_dirname(environment_get("SLURM_CONF"));
        g_ptr_array_add(places, g_build_filename(folder, FILE_NAME, NULL));
    }
    g_ptr_array_add(places, g_strdup("/etc/freshet/" FILE_NAME));
    g_ptr_array_add(places, xdg_path("XDG_CONFIG_HOME", ".config", FILE_NAME));
    EACH (const char, place, places)
        if (g_file_test(place, G_FILE_TEST_EXISTS))
            return g_strdup(place);
    return NULL;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    g_free(config->path);
    g_free(config->text);
    g_free(config->types_text);
    g_free(config->cluster);
    g_free(config->state_dir);
    g_free(config->host);
    g_clear_pointer(&config->time_zone, g_time_zone_unref);
    g_free(config->user);
    queue_config_clear(&config->queue);
    g_free(config->slurm.conf);
    g_free(config->slurm.bin_dir);
    g_free(config->slurm.other_resume);
    g_free(config->slurm.other_suspend);
    g_free(config->slurm.other_resume_fail);
    g_free(config->boot.listen);
    g_free(config->boot.url);
    g_free(config->boot.setup);
    g_free(config->web.listen);
    g_ptr_array_unref(config->receivers);
    g_hash_table_unref(config->partitions);
    g_ptr_array_unref(config->nodesets);
    g_ptr_array_unref(config->clouds);
    saved_types_free(config->saved_types);
    g_free(config);
}

static struct config *config_new(const char *path)
{
    struct config *config = g_new(struct config, 1);
    *config = (struct config){
        .path = path ? g_canonicalize_filename(path, NULL) : NULL,
        .reconcile = {.interval_ms = 15 * SECOND_MS, .orphan_age_ms = 2 * MINUTE_MS},
        .breaker = {.enabled = true, .cooldown_ms = 5 * MINUTE_MS},
        .budget = {PRICE_UNSET, PRICE_UNSET},
        .receivers = g_ptr_array_new_with_free_func(receiver_config_free),
        .clouds = g_ptr_array_new_with_free_func(cloud_config_free),
        .nodesets = g_ptr_array_new_with_free_func(nodeset_config_free),
        .partitions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, partition_config_free),
    };
    queue_config_init(&config->queue);
    return config;
}

/* An instance cannot call the wildcard address, so that stands for this host's name. */
static char *default_boot_url(const struct config *config)
{
    const char *listen = config->boot.listen;
    if (!g_str_has_prefix(listen, "0.0.0.0:") && !g_str_has_prefix(listen, "[::]:"))
        return g_strconcat("http://", listen, NULL);
    const char *host = config->host ? config->host : g_get_host_name();
    return g_strconcat("http://", host, strrchr(listen, ':'), NULL);
}

/* Those that depend on what the file says. */
static void fill_defaults(struct config *config, const struct tree *root)
{
    config->slurm.present = tree_find(root, "slurm") || config->nodesets->len > 0;
    if (!config->slurm.conf) {
        const char *conf = environment_get("SLURM_CONF");
        config->slurm.conf = g_canonicalize_filename(conf ? conf : DEFAULT_SLURM_CONF, NULL);
    }
    if (!config->state_dir)
        config->state_dir =
            config->slurm.present || tree_find(root, "clouds") || config->queue.multi_user
                ? g_strdup("/var/lib/freshet")
                : xdg_path("XDG_STATE_HOME", ".local/state", g_get_host_name());
    if (!config->boot.url && config->boot.listen)
        config->boot.url = default_boot_url(config);
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (nodeset->warm->len > 0 && !config->time_zone)
            config->time_zone = g_time_zone_new_local();
    }
    if (!config->breaker.max_cooldown_ms)
        config->breaker.max_cooldown_ms = MAX(30 * MINUTE_MS, config->breaker.cooldown_ms);
}

static void read_root(struct reader *reader, const struct tree *root)
{
    struct config *config = reader->config;
    fields_read(reader, top_fields, root, config);
    const struct tree *clouds = tree_find(root, "clouds"), *nodesets = tree_find(root, "nodesets");
    if (clouds)
        clouds_read(reader, clouds);
    if (nodesets)
        nodesets_read(reader, nodesets, clouds);
    if (tree_find(root, "partitions"))
        partitions_read(reader, tree_find(root, "partitions"));
    if (tree_find(root, "queue"))
        queue_read(reader, tree_find(root, "queue"));
    if (tree_find(root, "notify"))
        notify_read(reader, tree_find(root, "notify"));
    fill_defaults(config, root);

    if (config->clouds->len > 0 && !tree_find(root, "cluster"))
        problems_error(reader->problems, root->line,
                       "cluster is missing; add `cluster: NAME`, which tags the instances");
    if (config->web.listen && g_strcmp0(config->web.listen, config->boot.listen) == 0)
        problems_error(reader->problems, tree_find(root, "web")->line,
                       "web.listen is the same as boot.listen; give the page a port of its own");
    const struct tree *breaker = tree_find(root, "breaker");
    if (breaker && config->breaker.max_cooldown_ms < config->breaker.cooldown_ms)
        problems_error(reader->problems, breaker->line,
                       "max_cooldown is shorter than cooldown; raise it, or lower cooldown");
}

/* With neither a template nor user data, an instance is started by the boot script. */
static void check_pools_can_boot(struct reader *reader)
{
    const struct config *config = reader->config;
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        EACH (const struct pool_config, pool, nodeset->pools) {
            bool remote =
                pool->cloud && pool->cloud->provider && pool->cloud->provider->boot_snippet;
            if (remote && !config->boot.url && !pool->template && !pool->user_data)
                problems_error(reader->problems, pool->line,
                               "this pool's instances have nowhere to ask for their names; set "
                               "boot.listen, or give the pool a template or user_data");
        }
    }
}

/* What a configuration is read from, and how. */
struct source {
    const char *text;
    size_t length;
    const char *path;
    const char *types_text; /* NULL if there is none */
    bool has_types_beside;  /* in that case, they are in their file if anywhere */
    enum config_need need;
    bool inspecting;
    const struct config *original; /* where there are edits */
    const struct config_edit *edits;
    size_t edit_count;
};

/* Returns whether the rest may count on them: one mistake is reported once. */
static bool read_types(const struct source *source, struct config *config,
                       struct problems *problems)
{
    struct error err;
    config->types_text = g_strdup(source->types_text);
    bool readable = !source->has_types_beside || source->need == NEED_NO_TYPES ||
                    saved_types_read_file(config->path, &config->types_text, &err) == 0;
    if (readable && config->types_text)
        config->saved_types = saved_types_parse(config->types_text, &err);
    if (config->saved_types)
        return true;
    config->saved_types = saved_types_new();
    if (readable && !config->types_text)
        return true;
    g_autofree char *path = saved_types_path(problems->file);
    const char *own = problems->file;
    problems->file = path;
    problems_error(problems, 0, "cannot be read: %s; " TYPES_COMMAND " writes it anew", err.text);
    problems->file = own;
    return false;
}

static struct config *read_yaml(const struct source *source, struct problems *problems)
{
    problems->file = source->path ? source->path : FILE_NAME;
    struct tree *root = tree_parse(source->text, source->length, problems);
    if (!root)
        return NULL;
    for (size_t i = 0; i < source->edit_count; i++)
        config_edit_apply(&source->edits[i], root, source->original, problems);
    struct config *config = config_new(source->path);
    config->text = g_strndup(source->text, source->length);
    g_autofree char *folder = source->path ? g_path_get_dirname(config->path) : g_get_current_dir();
    bool has_types = read_types(source, config, problems);
    struct reader reader = {problems, folder, config, has_types ? source->need : NEED_NO_TYPES,
                            source->inspecting};
    read_root(&reader, root);
    if (source->inspecting)
        check_pools_can_boot(&reader);
    tree_free(root);
    problems_sort(problems);
    return config;
}

struct config *config_parse_leniently(const char *text, const char *path)
{
    struct problems *problems = problems_new();
    struct config *config = read_yaml(&(struct source){text, strlen(text), path}, problems);
    problems_free(problems);
    return config;
}

static struct config *check_text(const struct source *source, struct problems *problems)
{
    int errors_before = problems->error_count;
    struct config *config = read_yaml(source, problems);
    if (!source->inspecting && problems->error_count > errors_before)
        g_clear_pointer(&config, config_free);
    return config;
}

static struct config *check_file(const char *path, enum config_need need, bool inspecting,
                                 struct problems *problems)
{
    struct source source = {"", 0, path, NULL, path != NULL, need, inspecting};
    if (!path)
        return check_text(&source, problems);
    problems->file = path;
    struct error err;
    g_autoptr(GString) text = file_read_text(path, CONFIG_MAX_BYTES, &err);
    if (!text) {
        problems_error(problems, 0, "cannot be read: %s", err.text);
        return NULL;
    }
    if (text->len > 0 && text->str[text->len - 1] != '\n')
        problems_warning(problems, 0, "the last line has no end; check that it is not cut off");
    source.text = text->str;
    source.length = text->len;
    return check_text(&source, problems);
}

struct config *config_check(const char *path, struct problems *problems)
{
    return check_file(path, NEED_PRICES, false, problems);
}

struct config *config_inspect(const char *path, struct problems *problems)
{
    return check_file(path, NEED_PRICES, true, problems);
}

/* Frees `problems`, and passes `config` through. */
static struct config *report(struct config *config, struct problems *problems, struct error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int shown = 0;
    EACH (const struct problem, problem, problems->list) {
        if (problem->severity != SEVERITY_ERROR || shown == ERRORS_SHOWN)
            continue;
        g_autofree char *file = text_printable(problem->file, 200);
        g_string_append_printf(text, "%s%s", shown++ ? " | " : "", file);
        if (problem->line > 0)
            g_string_append_printf(text, ":%d", problem->line);
        g_string_append_printf(text, ": %s", problem->message);
    }
    if (problems->error_count > shown)
        g_string_append_printf(text, " | and %d more", problems->error_count - shown);
    if (!config)
        error_set(err, ERROR_INVALID, "%s", text->str);
    problems_free(problems);
    return config;
}

struct config *config_load_for(const char *path, enum config_need need, struct error *err)
{
    struct problems *problems = problems_new();
    return report(check_file(path, need, false, problems), problems, err);
}

struct config *config_load(const char *path, struct error *err)
{
    return config_load_for(path, NEED_PRICES, err);
}

struct config *config_parse_with_types(const char *text, const char *types_text, const char *path,
                                       struct error *err)
{
    struct problems *problems = problems_new();
    struct source source = {text, strlen(text), path, types_text, .need = NEED_PRICES};
    return report(check_text(&source, problems), problems, err);
}

struct config *config_load_edited(const struct config *original, const struct config_edit *edits,
                                  size_t count, struct error *err)
{
    struct problems *problems = problems_new();
    struct source source = {
        .text = original->text,
        .length = strlen(original->text),
        .path = original->path,
        .types_text = original->types_text,
        .need = NEED_PRICES,
        .original = original,
        .edits = edits,
        .edit_count = count,
    };
    return report(check_text(&source, problems), problems, err);
}

struct config *config_parse(const char *text, const char *path, struct error *err)
{
    return config_parse_with_types(text, NULL, path, err);
}

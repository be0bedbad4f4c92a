/* The child gets the configuration's text and not its path, since the file may have been edited
 * and not reloaded. The files are stamped before the child reads them, so no change is missed. */
#include "daemon/conf_watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/process.h"
#include "base/protocol.h"
#include "base/words.h"
#include "config/load.h"
#include "slurm/check.h"
#include "slurm/gres_conf.h"
#include "slurm/prolog_wait.h"

#define TICK_MS (2 * SECOND_MS)
#define PATIENCE_TICKS 2
#define RETRY_TICKS 30 /* after a child has failed */
#define CHILD_TIMEOUT_MS (5 * MINUTE_MS)
#define MAX_REPORT_BYTES (64 << 20)
#define MAX_WARNINGS 10

struct conf_watch {
    const struct config *config;
    char *settings; /* as the daemon read them */
    GStrv files;
    char *stamp; /* of the files, when the last comparison began */
    struct event *timer;
    struct process *child; /* NULL between comparisons */
    int ticks;             /* since the watch was last idle, or since a child failed */
    bool failed;
    json_t *warnings;
    void (*ready)(void *arg);
    void *arg;
};

static bool has_warm_hours(const struct config *config)
{
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (nodeset->warm->len > 0)
            return true;
    }
    return false;
}

/* What the daemon takes from slurm.conf at its start and at a reload only. */
static char *describe_settings(const struct config *config, const struct slurm_conf *conf)
{
    struct slurm_settings settings = {0};
    slurm_conf_settings(conf, &settings, NULL);
    const char *user = slurm_conf_value(conf, "SlurmUser");
    const char *private_data = slurm_conf_value(conf, "PrivateData");
    return g_strdup_printf(
        "%s %" G_GINT64_FORMAT " %" G_GINT64_FORMAT " %" G_GINT64_FORMAT " %s %s", settings.owner,
        settings.resume_timeout_ms, has_warm_hours(config) ? settings.shortest_suspend_ms : 0,
        prolog_wait_ms(conf), user ? user : "", private_data ? private_data : "");
}

static GStrv list_files(const struct config *config, const struct slurm_conf *conf)
{
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();
    EACH (const char, path, slurm_conf_files(conf))
        g_strv_builder_add(files, path);
    g_autofree char *gres_path = gres_conf_path(config);
    struct slurm_conf *gres = slurm_conf_read(gres_path);
    EACH (const char, path, slurm_conf_files(gres))
        g_strv_builder_add(files, path);
    slurm_conf_free(gres);
    return g_strv_builder_end(files);
}

/* The child */

static json_t *list_warnings(const struct problems *problems)
{
    json_t *warnings = json_array();
    bool has_more = false;
    for (enum severity severity = SEVERITY_ERROR; severity <= SEVERITY_WARNING; severity++) {
        EACH (const struct problem, problem, problems->list) {
            if (problem->severity != severity || problem->is_advice)
                continue;
            g_autofree char *place = problem_place(problem);
            if (json_array_size(warnings) < MAX_WARNINGS)
                json_array_append_new(warnings, json_sprintf("%s: %s", place, problem->message));
            else
                has_more = true;
        }
    }
    if (has_more)
        json_array_append_new(warnings,
                              json_string("slurm.conf has more problems; run `freshet check`"));
    return warnings;
}

static json_t *compare(const struct config *config, const char *settings_in_use)
{
    struct slurm_conf *conf = slurm_conf_read(config->slurm.conf);
    struct problems *problems = problems_new();
    slurm_check(config, conf, problems);
    g_autofree char *settings = describe_settings(config, conf);
    problems->file = config->slurm.conf;
    if (!slurm_conf_failure(conf) && !g_str_equal(settings, settings_in_use))
        problems_warning(problems, 0,
                         "a timeout, PrivateData, SlurmUser or the cluster's name or controller "
                         "has changed since freshetd read it; reload freshetd");
    problems_sort(problems);
    g_auto(GStrv) files = list_files(config, conf);
    g_autofree char *packed = words_pack((const char *const *)files);
    json_t *report = json_pack("{s:s, s:o}", "files", packed, "warnings", list_warnings(problems));
    problems_free(problems);
    slurm_conf_free(conf);
    return report;
}

int conf_watch_run_child(struct error *err)
{
    json_auto_t *order = json_loadf(stdin, 0, NULL);
    g_auto(GStrv) words = words_unpack(protocol_get_text(order, "words"));
    if (!words || g_strv_length(words) != 4)
        return error_set(err, ERROR_INVALID, "this option is for freshetd's own use");
    struct config *config =
        config_parse_with_types(words[0], *words[3] ? words[3] : NULL, words[1], err);
    if (!config)
        return -1;
    json_auto_t *report = compare(config, words[2]);
    json_dumpf(report, stdout, JSON_ENSURE_ASCII);
    config_free(config);
    return 0;
}

/* The daemon */

/* Without asking a file server, which may be down. Slurm's commands open the files at each pass,
 * and that refreshes what is known of them here. */
static char *stamp_files(GStrv files)
{
    GString *stamp = g_string_new(NULL);
    for (char **path = files; *path; path++) {
        struct statx file = {0};
        statx(AT_FDCWD, *path, AT_STATX_DONT_SYNC, STATX_INO | STATX_SIZE | STATX_CTIME, &file);
        g_string_append_printf(stamp, "%s %llu %llu %lld.%u\n", *path, file.stx_ino, file.stx_size,
                               file.stx_ctime.tv_sec, file.stx_ctime.tv_nsec);
    }
    return g_string_free(stamp, FALSE);
}

static int take_report(struct conf_watch *watch, const struct process_result *result,
                       struct error *err)
{
    if (process_result_check(result, err) < 0)
        return -1;
    json_auto_t *report = json_loads(result->output->str, 0, NULL);
    GStrv files = words_unpack(protocol_get_text(report, "files"));
    if (!files)
        return error_set(err, ERROR_INVALID, "freshetd gave no report");
    g_strfreev(watch->files);
    watch->files = files;
    json_array_extend(watch->warnings, json_object_get(report, "warnings"));
    return 0;
}

static void on_compared(struct process_result *result, void *arg)
{
    struct conf_watch *watch = arg;
    struct error err;
    watch->child = NULL;
    json_array_clear(watch->warnings);
    watch->failed = take_report(watch, result, &err) < 0;
    if (watch->failed) {
        error_wrap(&err, "slurm.conf could not be checked");
        json_array_append_new(watch->warnings, protocol_text(err.text));
    }
    /* The files may have changed meanwhile, and that is no reason to wait for longer. */
    int ticks = watch->ticks;
    conf_watch_poll(watch);
    watch->ticks = watch->child ? ticks : 0;
    watch->ready(watch->arg);
}

void conf_watch_poll(struct conf_watch *watch)
{
    if (watch->child)
        return;
    g_autofree char *stamp = stamp_files(watch->files);
    if (g_strcmp0(stamp, watch->stamp) == 0)
        return;
    g_free(watch->stamp);
    watch->stamp = g_steal_pointer(&stamp);
    const struct config *config = watch->config;
    g_autofree char *words =
        words_pack((const char *const[]){config->text, config->path, watch->settings,
                                         config->types_text ? config->types_text : "", NULL});
    json_auto_t *order = json_pack("{s:s}", "words", words);
    g_autofree char *input = json_dumps(order, 0);
    g_auto(GStrv) environment = g_get_environ();
    /* This very program, even if an upgrade has replaced its file. */
    struct process_spec spec = {
        (const char *const[]){"/proc/self/exe", "--compare-slurm-conf", NULL},
        (const char *const *)environment, input, CHILD_TIMEOUT_MS, MAX_REPORT_BYTES};
    watch->child = process_start(event_get_base(watch->timer), &spec, on_compared, watch);
    watch->ticks = 0;
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct conf_watch *watch = arg;
    if (watch->child || watch->failed)
        watch->ticks++;
    if (watch->child && watch->ticks == PATIENCE_TICKS)
        watch->ready(watch->arg);
    if (!watch->child && watch->ticks == RETRY_TICKS)
        g_clear_pointer(&watch->stamp, g_free);
    conf_watch_poll(watch);
}

struct conf_watch *conf_watch_create(struct event_base *events, const struct config *config,
                                     const struct slurm_conf *conf)
{
    struct conf_watch *watch = g_new(struct conf_watch, 1);
    *watch = (struct conf_watch){
        .config = config,
        .settings = describe_settings(config, conf),
        .files = list_files(config, conf),
        .timer = event_new(events, -1, EV_PERSIST, on_tick, watch),
        .warnings = json_array(),
    };
    return watch;
}

void conf_watch_start(struct conf_watch *watch, void (*ready)(void *arg), void *arg)
{
    watch->ready = ready;
    watch->arg = arg;
    struct timeval tick = clock_timeval(TICK_MS);
    event_add(watch->timer, &tick);
    conf_watch_poll(watch);
}

void conf_watch_destroy(struct conf_watch *watch)
{
    if (!watch)
        return;
    process_cancel(watch->child);
    event_free(watch->timer);
    json_decref(watch->warnings);
    g_strfreev(watch->files);
    g_free(watch->stamp);
    g_free(watch->settings);
    g_free(watch);
}

bool conf_watch_is_busy(const struct conf_watch *watch)
{
    return watch->child && watch->ticks < PATIENCE_TICKS;
}

void conf_watch_report(const struct conf_watch *watch, json_t *warnings)
{
    /* A copy, since the page edits its texts. */
    json_auto_t *copy = json_deep_copy(watch->warnings);
    json_array_extend(warnings, copy);
}

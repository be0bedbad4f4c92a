#include "cli/simulate/site.h"

#include "base/each.h"
#include "base/units.h"
#include "slurm/conf_merge.h"
#include "slurm/suspend_times.h"

#define LONGEST_TIMEOUT_S 65533

static int64_t global_ms(const struct slurm_conf *conf, const char *key)
{
    int64_t seconds = conf_number(slurm_conf_entries(conf), key, CONF_UNSET);
    return seconds == CONF_UNSET ? -1 : MIN(seconds, LONGEST_TIMEOUT_S) * SECOND_MS;
}

/* The daemon goes by the longest, where partitions have their own. */
static int64_t resume_timeout_ms(const struct slurm_conf *conf)
{
    struct slurm_settings settings;
    struct error ignored;
    if (slurm_conf_settings(conf, &settings, &ignored) == 0 &&
        settings.resume_timeout_ms != DEFAULT_RESUME_TIMEOUT_S * SECOND_MS)
        return settings.resume_timeout_ms;
    return global_ms(conf, "ResumeTimeout");
}

static void note_suspend_times(const struct slurm_conf *conf, const struct config *config,
                               GPtrArray *notes)
{
    g_autofree int64_t *times_ms = slurm_suspend_times_ms(conf, config);
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (times_ms[nodeset_at] <= 0 || times_ms[nodeset_at] == conf_idle_s(nodeset) * SECOND_MS)
            continue;
        g_autofree char *own = units_format_duration(times_ms[nodeset_at]);
        g_autofree char *idle = units_format_duration(nodeset->idle_ms);
        g_ptr_array_add(notes, g_strdup_printf("slurm.conf gives %s a SuspendTime of %s, but a "
                                               "replay goes by `idle`, which is %s in freshet.yaml",
                                               nodeset->name, own, idle));
    }
}

static void note_timers(struct site site, const struct config *config, GPtrArray *notes)
{
    static const char *const printed = "as `freshet slurm-conf` prints";
    struct site whole = site_complete(site, config);
    g_autofree char *resume = units_format_duration(whole.resume_timeout_ms);
    g_autofree char *suspend = units_format_duration(whole.suspend_timeout_ms);
    g_autofree char *file = g_strconcat("as in ", config->slurm.conf, NULL);
    const char *resume_source = site.resume_timeout_ms < 0 ? printed : file;
    const char *suspend_source = site.suspend_timeout_ms < 0 ? printed : file;
    bool same = resume_source == suspend_source;
    g_ptr_array_add(notes, g_strdup_printf("ResumeTimeout is %s%s%s and SuspendTimeout %s, %s",
                                           resume, same ? "" : " ", same ? "" : resume_source,
                                           suspend, suspend_source));
}

struct site site_read(const struct config *config, GPtrArray *notes)
{
    struct slurm_conf *conf = slurm_conf_read(config->slurm.conf);
    const struct error *failure = slurm_conf_failure(conf);
    if (failure && failure->kind != ERROR_NOT_FOUND)
        g_ptr_array_add(notes, g_strconcat("slurm.conf was not read whole: ", failure->text, NULL));
    const char *counted = slurm_conf_value(conf, "SelectTypeParameters");
    struct site site = {resume_timeout_ms(conf), global_ms(conf, "SuspendTimeout"),
                        counted && strcasestr(counted, "CR_") && !strcasestr(counted, "Memory")};
    note_timers(site, config, notes);
    note_suspend_times(conf, config, notes);
    slurm_conf_free(conf);
    return site;
}

struct site site_complete(struct site site, const struct config *config)
{
    if (site.resume_timeout_ms < 0)
        site.resume_timeout_ms = conf_resume_timeout_s(config) * SECOND_MS;
    if (site.suspend_timeout_ms < 0)
        site.suspend_timeout_ms = SUSPEND_TIMEOUT_S * SECOND_MS;
    return site;
}

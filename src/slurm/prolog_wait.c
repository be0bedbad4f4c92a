#include "slurm/prolog_wait.h"

#include "base/clock.h"

#define MARGIN_MS (5 * SECOND_MS)

int64_t prolog_wait_ms(const struct slurm_conf *conf)
{
    struct slurm_settings settings = {0};
    struct error ignored;
    if (slurm_conf_settings(conf, &settings, &ignored) < 0)
        return 0;
    const char *limit = slurm_conf_value(conf, "PrologTimeout");
    if (!limit)
        limit = slurm_conf_value(conf, "PrologEpilogTimeout");
    guint64 limit_s = 0;
    if (!limit || !g_ascii_string_to_unsigned(limit, 10, 0, G_MAXUINT32, &limit_s, NULL))
        return settings.resume_timeout_ms;
    int64_t limit_ms = (int64_t)limit_s * SECOND_MS;
    return MIN(settings.resume_timeout_ms, MAX(limit_ms - MARGIN_MS, limit_ms / 2));
}

#include "cli/hook.h"

#include <stdio.h>
#include <syslog.h>

#include "base/text.h"
#include "config/fallback.h"
#include "config/load.h"

#define MAX_LINE_BYTES 2048

void hook_complain(const struct hook *hook, const char *text)
{
    g_autofree char *line = text_printable(text, MAX_LINE_BYTES);
    openlog(hook->name, LOG_PID, LOG_DAEMON);
    syslog(LOG_ERR, "%s", line);
    closelog();
    fprintf(stderr, "%s: %s\n", hook->name, line);
}

struct config *hook_load_config(struct error *err)
{
    g_autofree char *path = config_locate(NULL);
    err->kind = 0;
    if (path) {
        struct config *config = config_load_for(path, NEED_NO_TYPES, err);
        return config ? config : config_load_fallback(path);
    }
    error_set(err, ERROR_NOT_FOUND,
              "no freshet.yaml in $FRESHET_CONFIG, beside $SLURM_CONF or in /etc/freshet");
    return NULL;
}

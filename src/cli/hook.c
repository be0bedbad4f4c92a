#include "cli/hook.h"

#include <stdio.h>
#include <syslog.h>

#include "base/streams.h"
#include "base/text.h"
#include "cli/command.h"
#include "config/fallback.h"

#define MAX_LINE_BYTES 2048

static const struct hook hooks[] = {
    {"freshet-resume", HOOK_RESUME},
    {"freshet-suspend", HOOK_SUSPEND},
    {"freshet-resume-fail", HOOK_RESUME_FAIL},
    {"freshet-prolog", HOOK_PROLOG},
};

const struct hook *hook_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(hooks); i++) {
        if (g_str_equal(hooks[i].name, name))
            return &hooks[i];
    }
    return NULL;
}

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
        struct config *config = config_load(path, err);
        return config ? config : config_load_fallback(path);
    }
    error_set(err, ERROR_NOT_FOUND,
              "no freshet.yaml in $FRESHET_CONFIG, beside $SLURM_CONF or in /etc/freshet");
    return NULL;
}

int hook_run(const struct hook *hook, char **arguments)
{
    streams_open_standard();
    bool is_prolog = hook->kind == HOOK_PROLOG;
    if (g_strcmp0(arguments[0], "--help") == 0) {
        printf(
            "Usage: %s%s\n\nslurmctld runs this; `freshet slurm-conf` prints the lines for it.\n",
            hook->name, is_prolog ? "" : " HOSTLIST");
        return EXIT_DONE;
    }
    if (is_prolog)
        hook_run_prolog(hook);
    /* Slurm adds a second argument, of features, when it reboots nodes to change those. */
    if (arguments[0])
        return hook_run_power(hook, arguments[0]);
    hook_complain(hook, "it needs a hostlist as its argument");
    return EXIT_USAGE;
}

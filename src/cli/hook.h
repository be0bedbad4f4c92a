/* The programs that slurmctld runs. They are links to `freshet`, told apart by their names. */
#pragma once

#include "base/error.h"
#include "config/config.h"

enum hook_kind { HOOK_RESUME, HOOK_SUSPEND, HOOK_RESUME_FAIL, HOOK_PROLOG };

struct hook {
    const char *name;
    enum hook_kind kind;
};

/* NULL if `name` is no hook's. */
const struct hook *hook_find(const char *name);
/* Returns the exit status. `arguments` ends with NULL. */
int hook_run(const struct hook *hook, char **arguments);

/* What follows is for the hooks themselves. */

/* To stderr and to syslog, since Slurm keeps nothing that a hook prints. */
void hook_complain(const struct hook *hook, const char *text);
/* Sets `err` if there is no file or it is wrong, and else clears its kind. The result is then what
 * config_load_fallback() gives, which may be NULL. */
struct config *hook_load_config(struct error *err);

int hook_run_power(const struct hook *hook, const char *hostlist);
/* Exits with 0, whatever happens. */
G_NORETURN void hook_run_prolog(const struct hook *hook);

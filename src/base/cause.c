#include "base/cause.h"

#include <glib.h>

static const char *const names[] = {
    "none",       "booting",    "no-capacity", "quota",        "throttled",
    "auth",       "bad-config", "cloud-error", "boot-failure", "budget",
    "paused",     "too-large",  "nodes-down",  "resources",    "priority",
    "dependency", "held",       "user-limit",  "daemon-down",  "other",
};
G_STATIC_ASSERT(G_N_ELEMENTS(names) == CAUSE_OTHER + 1);

const char *cause_name(enum cause cause)
{
    return names[MIN((unsigned)cause, CAUSE_OTHER)];
}

enum cause cause_from_name(const char *name)
{
    for (enum cause cause = CAUSE_NONE; cause < CAUSE_OTHER; cause++) {
        if (g_strcmp0(name, names[cause]) == 0)
            return cause;
    }
    return CAUSE_OTHER;
}

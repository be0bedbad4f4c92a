#include "base/environment.h"

#include <glib.h>

const char *environment_get(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

#include "base/environment.h"

#include <glib.h>

const char *environment_get(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

void environment_put(char ***list, const char *name, const char *value)
{
    if (value)
        *list = g_environ_setenv(*list, name, value, TRUE);
}

void environment_put_number(char ***list, const char *name, int64_t value)
{
    g_autofree char *text = g_strdup_printf("%" G_GINT64_FORMAT, value);
    environment_put(list, name, text);
}

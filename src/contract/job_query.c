#include "contract/job_query.h"

#include <glib.h>
#include <string.h>

bool job_query_matches(const struct job_query *query, const char *name, const char *user)
{
    for (char **word = query->words; word && *word; word++) {
        if (!(user && g_ascii_strcasecmp(user, *word) == 0) && !strcasestr(name, *word))
            return false;
    }
    return true;
}

/* A cloud's home is all that its instances are found by: provider, region, project, compartment and
 * our two tags. It is stored, so that no edit of the configuration loses sight of them unnoticed.
 */
#pragma once

#include "base/error.h"
#include "config/config.h"

/* A digest, or 0 if there is no such cloud. */
int64_t home_of(const struct config *config, const char *owner, const char *cloud);
/* Returns -1, with what to tell of a cloud that has instances and has lost its home. */
int home_refuse(const char *cloud, struct error *err);

/* The names of the clouds that `saved` (struct row *) has at another home, or that are gone. */
GHashTable *homes_lost(const struct config *config, const char *owner, const GPtrArray *saved);
/* Fails if one of those has an instance, or a launch under way. */
int homes_check(const struct config *config, const char *owner, const GPtrArray *saved,
                struct error *err);
/* The name of the setting that holds the cloud's home. */
char *home_setting(const char *cloud);

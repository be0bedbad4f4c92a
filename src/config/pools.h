/* A nodeset's `pools`. */
#pragma once

#include "config/fields.h"

/* The clouds have been read from `clouds`, which may be NULL. */
void pools_read(struct reader *reader, const struct tree *list, const struct tree *clouds,
                struct nodeset_config *nodeset);
/* How many pools an item of `pools` makes: one for each of its markets. */
guint pools_in_entry(const struct tree *entry, const struct tree *clouds);
/* Reports the mistakes in a cloud's pool_defaults, whether or not a pool takes them. */
void pool_defaults_check(struct reader *reader, const struct tree *defaults,
                         const struct cloud_config *cloud);
void pool_config_free(void *data);

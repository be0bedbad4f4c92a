/* The `nodesets` section. */
#pragma once

#include "config/fields.h"

/* After the clouds and `boot` have been read. */
void nodesets_read(struct reader *reader, const struct tree *section, const struct tree *clouds);
/* As GDestroyNotify. */
/* NULL if there is none. */
const struct nodeset_config *nodesets_find(const struct config *config, const char *name);
void nodeset_config_free(void *data);

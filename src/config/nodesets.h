/* The `nodesets` section. */
#pragma once

#include "config/fields.h"

/* After the clouds and `boot` have been read. */
void nodesets_read(struct reader *reader, const struct tree *section, const struct tree *clouds);
/* As GDestroyNotify. */
void nodeset_config_free(void *data);

/* The `clouds` section, and the pools that draw on it. */
#pragma once

#include "config/fields.h"

void clouds_read(struct reader *reader, const struct tree *section);
/* After clouds_read(). */
void pools_read(struct reader *reader, const struct tree *list, struct nodeset_config *nodeset);

/* As GDestroyNotify. */
void cloud_config_free(void *data);
void pool_config_free(void *data);

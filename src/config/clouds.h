/* The `clouds` section. */
#pragma once

#include "config/fields.h"

void clouds_read(struct reader *reader, const struct tree *section);
void cloud_config_free(void *data);

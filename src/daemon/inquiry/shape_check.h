/* Compares a nodeset's shape with what the clouds say of its types. */
#pragma once

#include "config/config.h"
#include "config/problems.h"

/* `types` (const struct instance_type *) are those that could be had; `all` if none is missing. */
void shape_check(const struct nodeset_config *nodeset, const GPtrArray *types, bool all,
                 struct problems *problems);

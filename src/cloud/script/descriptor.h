/* The settings of a cloud behind an administrator's program. docs/script-provider.md is the
 * protocol. */
#pragma once

#include "config/descriptor.h"

struct script_cloud {
    char *program;
    int64_t timeout_ms; /* for one run of it */
};

static inline const struct script_cloud *script_cloud(const struct cloud_config *cloud)
{
    return cloud->own;
}

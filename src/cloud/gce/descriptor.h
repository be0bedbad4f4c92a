/* The settings that only Google Compute Engine has. */
#pragma once

#include "config/descriptor.h"

struct gce_cloud {
    char *project;
};

static inline const struct gce_cloud *gce_cloud(const struct cloud_config *cloud)
{
    return cloud->own;
}

/* The settings that only Oracle Cloud Infrastructure has. */
#pragma once

#include "config/descriptor.h"

struct oci_cloud {
    char *compartment;
};

static inline const struct oci_cloud *oci_cloud(const struct cloud_config *cloud)
{
    return cloud->own;
}

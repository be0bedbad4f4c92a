/* Where OCI's services are. */
#pragma once

#include "base/error.h"
#include "config/config.h"

/* The scheme and host of a service such as "iaas". The caller frees it. */
char *oci_endpoint(const struct cloud_config *cloud, const char *service, struct error *err);

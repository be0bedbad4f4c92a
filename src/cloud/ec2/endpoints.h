/* Where AWS's services are. */
#pragma once

#include "base/error.h"
#include "cloud/ec2/descriptor.h"

struct aws_endpoint {
    const char *scheme; /* with :// */
    char *host; /* with any port; NULL if the region's partition has no such service for us */
    const char *signing_name;
    const char *signing_region;
};

/* The caller frees `host`. Fails on a configured URL that is more than a host. */
int aws_endpoint_find(const struct cloud_config *cloud, enum aws_service service,
                      struct aws_endpoint *endpoint, struct error *err);

/* The controller, as ParallelCluster's images want it named. */
#pragma once

#include "cloud/provider.h"

/* SlurmctldHost's name, else this host's. The caller frees it. */
char *head_node_hostname(const struct provider_context *context);
/* The first literal address, other than a wildcard or loopback, in SlurmctldHost or boot.listen;
 * else this host's own on the route to `node_address`; else NULL. The caller frees it. */
char *head_node_address(const struct provider_context *context, const char *node_address);

/* Instance resources. Our id for one is ZONE.NUMBER: GCE takes the number wherever it takes a
 * name, and never gives it to a later namesake. */
#pragma once

#include "contract/cloud_io.h"

/* All that we read. The rest, metadata above all, would make a listing many times as large. */
#define GCE_INSTANCE_FIELDS \
    "id,name,zone,status,creationTimestamp,labels,labelFingerprint,resourcePolicies," \
    "networkInterfaces(networkIP,ipv6Address),scheduling(provisioningModel,preemptible)"

/* Whether GCE allows it as the name of an instance, a zone or an operation. */
bool gce_is_name(const char *text);
/* "zones/ZONE/instances/NUMBER", or NULL if it is no id. The caller frees it. */
char *gce_instance_path(const char *id);
/* That of its first network interface, or "". */
const char *gce_instance_address(const json_t *resource);
/* Adds a record of it. One with no proper id fails the reply instead. */
void gce_instance_add(struct cloud_reply *reply, const json_t *resource);

/* The instances' private addresses, which OCI's instance records lack. */
#pragma once

#include "cloud/oci/call.h"

/* Fills in the addresses in `instances`, which must outlast the step. Only those that the provider
 * has not met yet cost any request. Once in a call. */
void oci_call_find_addresses(struct oci_call *call, GPtrArray *instances, oci_outcome_fn then);
/* Forgets the addresses of instances that a whole listing shows to be gone. */
void oci_call_prune_addresses(struct oci_call *call);
void oci_lookup_free(struct oci_lookup *lookup);

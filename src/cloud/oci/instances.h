/* OCI's instance records. */
#pragma once

#include "cloud/oci/call.h"

/* Adds the record to `reply`. NULL if it is malformed. */
struct cloud_instance *oci_instance_add(struct cloud_reply *reply, json_t *json);
/* A state that we do not know counts as running, which ends nothing. */
enum cloud_state oci_instance_state(const json_t *json);
/* Adds a copy of `instance` to `reply`. */
void oci_instance_copy(struct cloud_reply *reply, const struct cloud_instance *instance);
/* Puts those of our tags that are set into the object `freeform`. */
void oci_tags_put(json_t *freeform, const struct cloud_tags *tags);

/* Fills call->listing with every instance of the compartment, whatever its tags and state. */
void oci_call_list_instances(struct oci_call *call, oci_outcome_fn then);
/* The listing by id. The caller frees the table, which borrows from the listing. */
GHashTable *oci_call_index_listing(const struct oci_call *call);

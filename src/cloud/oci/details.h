/* The body of LaunchInstance. */
#pragma once

#include "base/error.h"
#include "contract/cloud_io.h"

/* What all instances of the launch share. `configuration` is the pool's instance configuration as
 * OCI gives it, or NULL. The caller owns the result. */
json_t *oci_details_new(const struct config *config, const struct cloud_request *request,
                        json_t *configuration, struct error *err);
/* Only the `shape` and `shapeConfig` that a launch would have, the configuration's included. */
json_t *oci_details_of_shape(const struct pool_config *pool, json_t *configuration);
/* Makes them those of the launch's instance number `index`. */
void oci_details_name(json_t *details, const struct cloud_request *request, guint index);
/* That instance's display name, by which it can be found again. The caller frees it. */
char *oci_display_name(const struct cloud_request *request, guint index);

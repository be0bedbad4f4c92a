/* What the model cloud says of prices, quotas and reservations. */
#pragma once

#include "sim/world/model_cloud.h"

#define MODEL_VCPUS 4

bool model_catalogue_serves(enum cloud_op op);
void model_catalogue_serve(struct model_cloud *cloud, const struct cloud_request *request,
                           struct cloud_reply *reply);

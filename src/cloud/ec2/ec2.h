/* Amazon EC2. A zone, in requests and in instances, is a subnet's id. */
#pragma once

#include "cloud/provider.h"

struct provider *ec2_provider_create(const struct provider_context *context, struct error *err);

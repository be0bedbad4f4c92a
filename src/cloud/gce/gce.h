/* Google Compute Engine, through its v1 REST API. */
#pragma once

#include "cloud/provider.h"

struct provider *gce_provider_create(const struct provider_context *context, struct error *err);

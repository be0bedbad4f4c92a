/* The `oci` provider: Oracle Cloud Infrastructure. */
#pragma once

#include "cloud/provider.h"

struct provider *oci_provider_create(const struct provider_context *context, struct error *err);

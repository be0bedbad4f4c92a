/* The `local` provider: an instance is a slurmd on this machine. */
#pragma once

#include "cloud/provider.h"

struct provider *local_provider_create(const struct provider_context *context, struct error *err);

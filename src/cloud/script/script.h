/* A cloud behind an administrator's program. docs/script-provider.md is the protocol. */
#pragma once

#include "cloud/provider.h"

struct provider *script_provider_create(const struct provider_context *context);

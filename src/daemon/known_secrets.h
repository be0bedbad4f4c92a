/* The secrets that freshetd can tell in a text: its environment's, and its configuration's. */
#pragma once

#include "base/secrets.h"
#include "config/config.h"

/* The caller frees them. */
struct secrets *known_secrets(const struct config *config);

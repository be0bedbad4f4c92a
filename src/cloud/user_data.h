/* What a pool's instances are given to run at boot. */
#pragma once

#include "base/error.h"
#include "config/config.h"

/* The pool's file, which may be binary; else the boot script, if there is no template to bring
 * one; else nothing, as an empty string. NULL on failure. The caller frees it. */
GString *user_data_read(const struct config *config, const struct pool_config *pool,
                        struct error *err);

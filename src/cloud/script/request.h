/* What a script reads. Scripts outlive releases: add keys, and never change or remove one. */
#pragma once

#include "base/error.h"
#include "contract/cloud_io.h"

#define SCRIPT_PROTOCOL_VERSION 1

/* One line of JSON. NULL if the pool's user data cannot be read. The caller frees it. */
char *script_request_write(const struct config *config, const struct cloud_request *request,
                           struct error *err);

/* Credentials from a profile in OCI's configuration file. */
#pragma once

#include "cloud/oci/signature.h"
#include "config/config.h"

/* 1 with the empty `identity` filled in, 0 if the instance's own identity is to be used, or -1. */
int oci_profile_find(const struct cloud_config *cloud, struct oci_identity *identity,
                     struct error *err);

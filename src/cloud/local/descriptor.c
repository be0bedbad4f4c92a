/* The `local` provider: an instance is a slurmd on this machine. */
#include "config/descriptor.h"

static const struct field cloud_fields[] = {{NULL}};
static const struct field pool_fields[] = {POOL_KEY("capacity", read_count, capacity), {NULL}};

const struct provider_descriptor local_descriptor = {
    .name = "local",
    .number = 1,
    .cloud_fields = cloud_fields,
    .pool_fields = pool_fields,
    .on_this_machine = true,
};

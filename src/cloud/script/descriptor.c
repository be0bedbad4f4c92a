#include "cloud/script/descriptor.h"

#include "base/clock.h"

static const struct field cloud_fields[] = {
    OWN_KEY("program", read_path, script_cloud, program, .required = true, .names = FILE_TO_RUN),
    OWN_KEY("timeout", read_duration, script_cloud, timeout_ms, .positive = true),
    KEY_PROFILE,
    KEYS_OF_ACCESS,
    {NULL},
};

static const struct field pool_fields[] = {
    KEYS_OF_LAUNCH, KEY_ZONE, KEY_NAMING, KEY_MAX_PRICE, {NULL}};

static void finish_cloud(struct reader *reader G_GNUC_UNUSED,
                         const struct tree *entry G_GNUC_UNUSED, struct cloud_config *cloud)
{
    struct script_cloud *own = cloud->own;
    if (!own->timeout_ms)
        own->timeout_ms = MINUTE_MS;
}

static void finish_pool(struct reader *reader, const struct tree *entry G_GNUC_UNUSED,
                        struct pool_config *pool)
{
    pool_rule(reader, pool, pool->naming == NAMING_NODE && pool->subnets->len > 1,
              "naming: node takes one subnet in a pool; use several pools");
}

const struct provider_descriptor script_descriptor = {
    .name = "script",
    .number = 4,
    .cloud_fields = cloud_fields,
    .pool_fields = pool_fields,
    .cloud_size = sizeof(struct script_cloud),
    .finish_cloud = finish_cloud,
    .finish_pool = finish_pool,
    .known_by_address = true,
    .tells_types = true,
};

#include "daemon/known_secrets.h"

#include "base/each.h"

struct secrets *known_secrets(const struct config *config)
{
    struct secrets *secrets = secrets_new();
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        EACH (const struct pool_config, pool, nodeset->pools) {
            json_auto_t *settings = json_pack("{s:o?}", "extra", json_deep_copy(pool->extra));
            secrets_take_from_config(secrets, settings);
            EACH (const struct tag, tag, pool->tags)
                secrets_remember(secrets, tag->value);
        }
    }
    return secrets;
}

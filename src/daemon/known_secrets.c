#include "daemon/known_secrets.h"

#include "base/each.h"

static void add_name(GString *names, const char *name)
{
    g_string_append(g_string_append_c(names, '\n'), name ? name : "");
}

static void add_names(GString *names, const GPtrArray *list)
{
    EACH (const char, name, list)
        add_name(names, name);
}

/* What Freshet's own sentences, and Slurm, tell every user about a pool. */
static void add_public_names(GString *names, const struct pool_config *pool)
{
    const struct nodeset_config *nodeset = pool->nodeset;
    const char *const texts[] = {pool->name,        pool->zone,         pool->reservation,
                                 nodeset->name,     nodeset->hostlist,  nodeset->gpu_type,
                                 pool->cloud->name, pool->cloud->region};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        add_name(names, texts[i]);
    add_names(names, pool->types);
    add_names(names, pool->subnets);
    add_names(names, nodeset->features);
    add_names(names, nodeset->partitions);
}

struct secrets *known_secrets(const struct config *config)
{
    struct secrets *secrets = secrets_new();
    g_autoptr(GString) names = g_string_new(config->cluster);
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        EACH (const struct pool_config, pool, nodeset->pools) {
            json_auto_t *settings = json_pack("{s:o?}", "extra", json_deep_copy(pool->extra));
            secrets_take_from_config(secrets, settings);
            EACH (const struct tag, tag, pool->tags)
                secrets_remember_setting(secrets, tag->value);
            add_public_names(names, pool);
        }
    }
    secrets_forget_public(secrets, names->str);
    return secrets;
}

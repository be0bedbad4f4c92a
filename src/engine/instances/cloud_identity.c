/* A cloud's identity is all that its instances are found by: its provider, its place there
 * and our two tags. It is stored, so that no edit of the configuration loses sight of them
 * unnoticed. */
#include <string.h>

#include "config/descriptor.h"
#include "engine/instances/instances.h"

#define SETTING_PREFIX "home:"
#define DIGEST_DIGITS 15

static const struct cloud_config *find_cloud(const struct config *config, const char *name)
{
    EACH (const struct cloud_config, cloud, config->clouds) {
        if (g_str_equal(cloud->name, name))
            return cloud;
    }
    return NULL;
}

int64_t cloud_identity(const struct config *config, const char *owner, const char *cloud)
{
    const struct cloud_config *found = find_cloud(config, cloud);
    if (!found)
        return 0;
    g_autofree char *place = cloud_place(found);
    g_autofree char *text =
        g_strdup_printf("%d\n%s\n%s\n%s", found->provider->number,
                        config->cluster ? config->cluster : "", owner ? owner : "", place);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    digest[DIGEST_DIGITS] = '\0';
    return g_ascii_strtoll(digest, NULL, 16) + 1;
}

int cloud_identity_refuse(const char *cloud, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "cloud %s still has instances, so it cannot be dropped, renamed or moved, and "
                     "`cluster`, ClusterName and the first SlurmctldHost cannot change",
                     cloud);
}

GHashTable *cloud_identities_lost(const struct config *config, const char *owner,
                                  const GPtrArray *saved)
{
    GHashTable *lost = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; saved && i < saved->len; i++) {
        const struct row *row = saved->pdata[i];
        if (row->kind != ROW_SETTING || !g_str_has_prefix(row->as.setting.name, SETTING_PREFIX))
            continue;
        char *cloud = row->as.setting.name + strlen(SETTING_PREFIX);
        if (cloud_identity(config, owner, cloud) != row->as.setting.value)
            g_hash_table_add(lost, cloud);
    }
    return lost;
}

int cloud_identities_check(const struct config *config, const char *owner, const GPtrArray *saved,
                           struct error *err)
{
    g_autoptr(GHashTable) lost = cloud_identities_lost(config, owner, saved);
    EACH (const struct row, row, saved) {
        const char *cloud = NULL;
        if (row->kind == ROW_INSTANCE && row->as.instance.state != INSTANCE_GONE)
            cloud = row->as.instance.cloud;
        else if (row->kind == ROW_LAUNCH && row->as.launch.state == LAUNCH_OPEN)
            cloud = row->as.launch.cloud;
        if (cloud && (g_hash_table_contains(lost, cloud) || !find_cloud(config, cloud)))
            return cloud_identity_refuse(cloud, err);
    }
    return 0;
}

void cloud_identities_save(struct engine *engine)
{
    EACH (const struct cloud_config, cloud, engine->config->clouds) {
        g_autofree char *name = g_strconcat(SETTING_PREFIX, cloud->name, NULL);
        int64_t identity = cloud_identity(engine->config, engine->settings.owner, cloud->name);
        outbox_save(engine, ROW_SETTING, &(struct setting_row){name, identity});
    }
}

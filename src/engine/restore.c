/* Hands each stored row to its owner. A start, a reload and a recovery from a crash all come here.
 */
#include <string.h>

#include "engine/boots/boots.h"
#include "engine/core.h"
#include "engine/incidents/incidents.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

static void restore_setting(struct engine *engine, const struct row *row)
{
    const struct setting_row *setting = &row->as.setting;
    if (strcmp(setting->name, SETTING_PAUSED) == 0)
        engine->paused = setting->value != 0;
    usage_restore(engine, row);
    spending_restore(engine, setting);
    instances_restore_setting(engine, setting);
}

static void restore_row(struct engine *engine, const struct row *row, GHashTable *lost_clouds)
{
    switch (row->kind) {
    case ROW_LAUNCH:
        launch_restore(engine, &row->as.launch,
                       g_hash_table_contains(lost_clouds, row->as.launch.cloud));
        break;
    case ROW_INSTANCE:
        instance_restore(engine, &row->as.instance,
                         g_hash_table_contains(lost_clouds, row->as.instance.cloud));
        break;
    case ROW_NODE:
        node_restore_loss(engine, &row->as.node);
        break;
    case ROW_POOL:
        pool_restore(engine, &row->as.pool);
        break;
    case ROW_DISPLACED:
        displaced_restore(engine, &row->as.displaced);
        break;
    case ROW_USE:
        usage_restore(engine, row);
        break;
    case ROW_FAILED_BOOT:
        failed_boot_restore(engine, &row->as.failed_boot);
        break;
    case ROW_INCIDENT:
        incident_restore(engine, &row->as.incident);
        break;
    default:
        break;
    }
}

void engine_restore(struct engine *engine, const GPtrArray *saved)
{
    g_autoptr(GHashTable) lost_clouds =
        cloud_identities_lost(engine->config, engine->settings.owner, saved);
    /* The settings go first: restoring another row may add to the totals that they hold. */
    for (guint i = 0; saved && i < saved->len; i++) {
        const struct row *row = saved->pdata[i];
        if (row->kind != ROW_SETTING)
            continue;
        restore_setting(engine, row);
        groups_restore(engine, &row->as.setting, lost_clouds);
    }
    for (guint i = 0; saved && i < saved->len; i++)
        restore_row(engine, saved->pdata[i], lost_clouds);
    instances_restored(engine);
    cloud_identities_save(engine);
}

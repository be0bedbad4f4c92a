/* Writes each node's name where existing images look it up, before Slurm gets its address. */
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

#define FIRST_BACKOFF_MS 500
#define LONGEST_BACKOFF_MS (10 * SECOND_MS)

bool instance_unpublished(const struct instance *instance)
{
    return instance->cloud->config->publishes && !instance->published && !instance->addressed &&
           instance->row.state == INSTANCE_BOOTING;
}

static void on_published(struct engine *engine, struct cloud *cloud,
                         const struct cloud_reply *reply, void *subject G_GNUC_UNUSED)
{
    const struct cloud_error *error = &reply->error;
    bool passing = error->cause == CAUSE_THROTTLED || error->cause == CAUSE_CLOUD_ERROR;
    cloud->publishing = false;
    EACH (struct cloud_instance, record, reply->instances) {
        struct instance *instance = g_hash_table_lookup(cloud->instances, record->id);
        if (instance)
            instance->published = true;
    }
    bool remaining = false;
    g_autofree char *message =
        g_strconcat("its name could not be published: ", error->message, NULL);
    EACH (struct instance, instance, engine->instances) {
        if (instance->cloud != cloud || !instance->publishing)
            continue;
        instance->publishing = false;
        if (!instance->node || !instance_unpublished(instance))
            continue;
        remaining = true;
        if (!error->cause || (passing && engine->now_ms < node_deadline_ms(engine, instance->node)))
            continue;
        /* Or every job would launch instances only to have them discarded. */
        if (instance->pool && !passing)
            pool_unusable(engine, instance->pool, error);
        node_lose_instance(engine, instance->node, error->cause, error->code, message);
    }
    if (remaining)
        retry_later(engine, &cloud->publish, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
    else
        cloud->publish = (struct retry){0};
}

void publish_due(struct engine *engine, struct cloud *cloud)
{
    if (!cloud->config->publishes || cloud->publishing || engine->observe)
        return;
    struct cloud_request *request = NULL;
    EACH (struct node, node, engine->waking) {
        struct instance *instance = node->instance;
        if (!instance || instance->cloud != cloud || !instance_unpublished(instance) ||
            !instance->row.address || !node->known || !node_booting(node))
            continue;
        if (!request) {
            if (!due_or_wake_at(engine, cloud->publish.at_ms))
                return;
            request =
                outbox_cloud_call(engine, CLOUD_PUBLISH, (struct cloud_call){cloud, on_published});
            request->names = g_ptr_array_new_with_free_func(g_free);
            request->addresses = g_ptr_array_new_with_free_func(g_free);
            cloud->publishing = true;
        }
        instance->publishing = true;
        g_ptr_array_add(request->ids, g_strdup(instance->row.id));
        g_ptr_array_add(request->names, g_strdup(node->name));
        g_ptr_array_add(request->addresses, g_strdup(instance->row.address));
    }
}

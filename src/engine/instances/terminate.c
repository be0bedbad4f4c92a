/* Asks the clouds to terminate the discarded instances, again and again until they confirm it. */
#include "engine/instances/instances.h"

#define FIRST_BACKOFF_MS 500
#define LONGEST_BACKOFF_MS (30 * SECOND_MS)
#define UNCONFIRMED_RETRY_MS (5 * SECOND_MS)
#define SHUTDOWN_TIME_MS (2 * MINUTE_MS)

static void on_terminate_reply(struct engine *engine, struct cloud *cloud,
                               const struct cloud_reply *reply, void *subject G_GNUC_UNUSED)
{
    cloud->terminating = false;
    EACH (struct cloud_instance, record, reply->instances) {
        struct instance *instance = g_hash_table_lookup(cloud->instances, record->id);
        if (!instance || instance->row.state != INSTANCE_TERMINATING)
            continue;
        if (record->state == CLOUD_STATE_ENDED ||
            (record->state == CLOUD_STATE_NOT_FOUND && instance_denied(engine, instance))) {
            instance_forget(engine, instance);
        } else if (record->state == CLOUD_STATE_ENDING) {
            instance->terminate_ms = engine->now_ms + SHUTDOWN_TIME_MS;
            cloud->list.at_ms = MIN(cloud->list.at_ms, engine->now_ms + UNCONFIRMED_RETRY_MS);
        }
    }
    if (reply->error.cause == CAUSE_NONE) {
        cloud->terminate = (struct retry){0};
        return;
    }
    if (cloud->terminate.failures == 0)
        outbox_tell(engine, "terminate-failed",
                    (struct about){.code = reply->error.code, .warning = true},
                    "%s did not terminate all that it was asked to: %s: %s; asking again",
                    cloud->config->name, reply->error.code, reply->error.message);
    retry_later(engine, &cloud->terminate, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
}

/* One event for each reason. */
static void tell_terminations(struct engine *engine, const GPtrArray *instances)
{
    EACH (struct instance, first, instances) {
        const char *why = first->why_terminated;
        if (!why)
            continue;
        g_autoptr(GPtrArray) ids = g_ptr_array_new();
        g_autoptr(GPtrArray) nodes = g_ptr_array_new();
        EACH (struct instance, instance, instances) {
            if (instance->why_terminated != why)
                continue;
            instance->why_terminated = NULL;
            g_ptr_array_add(ids, instance->row.id);
            if (instance->row.node)
                g_ptr_array_add(nodes, instance->row.node);
        }
        g_autofree char *id_list = ids_summary(ids);
        g_autofree char *node_list = names_summary(nodes);
        outbox_tell(engine, "terminate", (struct about){.count = (int)ids->len, .action = true},
                    "terminating %s%s%s: %s", id_list, nodes->len ? " of " : "", node_list, why);
    }
}

void instances_terminate_due(struct engine *engine, struct cloud *cloud)
{
    if (cloud->terminating)
        return;
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    EACH (struct instance, instance, engine->in_transit) {
        if (instance->cloud == cloud && instance->row.state == INSTANCE_TERMINATING &&
            !instance_is_kept(&instance->row) && !instance_awaits_tag_check(instance) &&
            due_or_wake_at(engine, MAX(instance->terminate_ms, instance->console_due_ms)))
            g_ptr_array_add(due, instance);
    }
    if (due->len == 0 || !due_or_wake_at(engine, cloud->terminate.at_ms))
        return;
    tell_terminations(engine, due);
    if (engine->observe)
        return;
    struct cloud_request *request =
        outbox_cloud_call(engine, CLOUD_TERMINATE, (struct cloud_call){cloud, on_terminate_reply});
    EACH (struct instance, instance, due) {
        g_ptr_array_add(request->ids, g_strdup(instance->row.id));
        instance->terminate_ms =
            engine->now_ms + (cloud->terminate.failures ? 0 : UNCONFIRMED_RETRY_MS);
    }
    cloud->terminating = true;
}

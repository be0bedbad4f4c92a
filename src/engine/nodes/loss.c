/* A node that has lost its instance is taken out of service. Its row says why until it is back. */
#include "engine/boots/boots.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

/* Failing the node would kill a job that cannot be requeued, so it gets another instance. */
static bool node_gets_replacement(const struct engine *engine, const struct node *node)
{
    return node->has_unrequeueable_job && node_booting(node) &&
           (node->hold == HOLD_NONE || node->hold == HOLD_REBOOT) &&
           engine->now_ms < node_deadline_ms(engine, node);
}

static void record_loss(struct engine *engine, struct node *node, enum cause cause,
                        const char *code, const char *message, const char *pool)
{
    if (!node->loss)
        node->loss = g_new0(struct node_row, 1);
    struct node_row row = {(char *)node->name, cause,        (char *)code,
                           (char *)message,    (char *)pool, node->loss->kept_reason};
    node->loss_restored = false;
    row_fields_copy(ROW_NODE, node->loss, &row);
    outbox_save(engine, ROW_NODE, node->loss);
}

void node_note_reboot_called_off(struct engine *engine, struct node *node)
{
    if (!node->loss)
        record_loss(engine, node, CAUSE_NONE, NULL, NULL, NULL);
}

void node_lose_instance(struct engine *engine, struct node *node, enum cause cause,
                        const char *code, const char *message)
{
    struct instance *instance = node->instance;
    struct ending ending = node_ending(engine, node);
    /* A cloud that has given notice need not say why the instance has gone. */
    if (cause == CAUSE_NODES_DOWN && ending_is_near(engine, &ending)) {
        struct blame blame = ending_blame(node, ending.kind);
        code = blame.code;
        message = blame.message;
    }
    bool boot_failed = cause == CAUSE_BOOT_FAILURE;
    outbox_tell(engine, boot_failed ? "boot-failed" : "instance-lost",
                (struct about){node->nodeset, instance->pool, code, 1, .warning = true},
                "%s (%s): %s", node->name, instance->row.id, message);
    if (boot_failed)
        pool_boot_failed(
            engine, instance,
            &(struct cloud_error){cause, .code = (char *)code, .message = (char *)message});
    if (!node_gets_replacement(engine, node))
        record_loss(engine, node, cause, code, message, instance->row.pool);
    instance_discard(engine, instance, boot_failed ? "it failed to boot" : "its node has lost it");
    if (boot_failed)
        failed_boot_note(engine, instance, node, code, message);
}

static void observe_loss(struct engine *engine, struct node *node, bool made_good)
{
    bool explains_down =
        node->slurm.base == NODE_BASE_DOWN && (node->loss->kept_reason || !*node->slurm.reason);
    if (node_lost(node) && made_good) {
        node->loss->cause = CAUSE_NONE;
        if (explains_down)
            outbox_save(engine, ROW_NODE, node->loss);
    }
    if (node_lost(node) || explains_down)
        return;
    outbox_delete(engine, ROW_NODE, node->loss);
    row_fields_clear(ROW_NODE, node->loss);
    g_clear_pointer(&node->loss, g_free);
}

void node_reconsider_loss(struct engine *engine, struct node *node)
{
    if (node_lost(node) && node_gets_replacement(engine, node))
        observe_loss(engine, node, true);
}

/* The node may have had another machine since the loss was stored. */
static bool loss_is_outdated(const struct engine *engine, const struct node *node)
{
    return node->loss_restored && !node_written_off(node) &&
           !node_machine_predates_rows(engine, node);
}

void node_observe_loss(struct engine *engine, struct node *node)
{
    if (node->loss)
        observe_loss(engine, node, node_asleep(node) || loss_is_outdated(engine, node));
    node->loss_restored = false;
}

void node_restore_loss(struct engine *engine, const struct node_row *row)
{
    struct node *node = engine_node(engine, row->name);
    if (!node) {
        outbox_delete(engine, ROW_NODE, row);
        return;
    }
    node->loss = g_new0(struct node_row, 1);
    row_fields_copy(ROW_NODE, node->loss, row);
    node->loss_restored = true;
}

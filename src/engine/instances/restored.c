/* The stored rows may be a copy from long ago. Another daemon may have given their spares to nodes
 * since, and their nodes other instances. So no job is disturbed on their word alone: an instance
 * that comes from them counts as its node's only once Slurm or its cloud bears that out. */
#include <string.h>

#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

#define SETTING_BOOKS_BEGUN "books_begun_ms"
#define FIRST_LISTING_WAIT_MS MINUTE_MS
/* Slurm works a boot time out from whole seconds of uptime. */
#define BOOT_TIME_SLACK_MS 1500

void instance_restore(struct engine *engine, const struct instance_row *row, bool cloud_lost)
{
    struct cloud *cloud = engine_cloud(engine, row->cloud);
    struct instance *instance = cloud ? instance_add(engine, cloud, row) : NULL;
    if (instance)
        instance->restored = true;
    if (row->state == INSTANCE_GONE || (cloud && !cloud_lost))
        return;
    outbox_tell(engine, "unreachable", (struct about){.warning = true},
                "instance %s is forgotten, and may still be running: its cloud %s was dropped or "
                "moved, or our tags have changed",
                row->id, row->cloud);
    if (instance) {
        instance_forget(engine, instance);
        return;
    }
    struct instance_row ended = *row;
    ended.state = INSTANCE_GONE;
    ended.ended_ms = engine->now_ms;
    outbox_save(engine, ROW_INSTANCE, &ended);
    spending_instance_ended(engine, &ended);
}

void instances_restore_setting(struct engine *engine, const struct setting_row *row)
{
    if (strcmp(row->name, SETTING_BOOKS_BEGUN) == 0)
        engine->books_begun_ms = MIN(row->value, engine->now_ms);
}

void instances_restored(struct engine *engine)
{
    if (engine->books_begun_ms == NEVER_MS) {
        engine->books_begun_ms = engine->now_ms;
        outbox_save(engine, ROW_SETTING,
                    &(struct setting_row){SETTING_BOOKS_BEGUN, engine->started_ms});
    }
    books_sort(engine);
}

/* Slurm takes no machine for a node that booted before it was asked for. */
bool node_machine_predates_rows(const struct engine *engine, const struct node *node)
{
    return node->slurm.boot_s && node->last_ready_ms && !node_booting(node) &&
           node->slurm.boot_s * SECOND_MS <=
               engine_wall_ms(engine, node->last_ready_ms) + BOOT_TIME_SLACK_MS;
}

static bool node_is_at(const struct node *node, const struct instance *instance)
{
    return g_strcmp0(node->slurm.address, instance->row.address) == 0;
}

void restored_try_proof(const struct engine *engine, struct instance *instance)
{
    const struct node *node = instance->node;
    if (!instance->restored || !node || !node->known)
        return;
    bool ran_before =
        instance->row.state == INSTANCE_RUNNING && node_machine_predates_rows(engine, node);
    bool runs_there = instance->seen_alive && !instance->end.cause && node_is_at(node, instance);
    instance->restored = !ran_before && !runs_there;
}

bool restored_has_ended(const struct instance *instance)
{
    return instance->restored && (instance->end.cause || instance->denials >= DENIALS_BELIEVED);
}

static bool has_a_machines_address(const struct node *node)
{
    return node_has_address(node) && strcmp(node->slurm.address, PLACEHOLDER_ADDRESS) != 0;
}

/* Whether the nodeset's clouds have all been listed since then. */
static bool listed_since(const struct nodeset *nodeset, int64_t since_ms)
{
    EACH (const struct pool, pool, nodeset->pools) {
        if (pool->cloud->whole_list_sent_ms < since_ms)
            return false;
    }
    return true;
}

/* That it is alive proves nothing: it may have failed to boot, and been kept. */
bool restored_may_be_superseded(const struct engine *engine, const struct instance *instance)
{
    const struct node *node = instance->node;
    if (!instance->restored || instance->row.state != INSTANCE_BOOTING ||
        instance_goes_by_name(instance) || !node_registered(node) || node_is_at(node, instance))
        return false;
    return !listed_since(node->nodeset, engine->started_ms + CLOUD_LAG_MS) ||
           nodeset_has_live_stray(engine, node->nodeset);
}

/* Its node may have a newer instance: at its present address, or up by name with none. A young
 * instance may just not be listed. */
bool restored_may_be_addressed(struct engine *engine, const struct instance *instance)
{
    if (instance->end.cause || restored_may_be_superseded(engine, instance))
        return false;
    bool may_have_newer = has_a_machines_address(instance->node) || node_registered(instance->node);
    if (!instance->restored || instance->seen_alive || !may_have_newer)
        return true;
    if (instance->cloud->listings > 0)
        return engine->now_ms < instance->row.launched_ms + CLOUD_LAG_MS;
    return node_booting(instance->node) &&
           due_or_wake_at(engine, engine->started_ms + FIRST_LISTING_WAIT_MS);
}

/* Either the books are old or the listing was short, and then it may lack more. */
static bool listing_disagrees_with_books(const struct nodeset *nodeset)
{
    EACH (const struct pool, pool, nodeset->pools) {
        if (pool->cloud->missing > 0)
            return true;
    }
    return false;
}

bool node_may_have_instance(struct engine *engine, const struct node *node)
{
    if (node->booting_at_start && node->has_stray_namesake &&
        !due_or_wake_at(engine, engine->started_ms + NAMESAKE_WAIT_MS))
        return true;
    if (!node->booting_at_start || !node_has_address(node))
        return false;
    int64_t shown_ms = engine->started_ms;
    if (has_a_machines_address(node) &&
        (engine->books_outdated || listing_disagrees_with_books(node->nodeset)))
        shown_ms += CLOUD_LAG_MS;
    else if (has_a_machines_address(node) && !node->in_books)
        shown_ms = MAX(shown_ms, engine->books_begun_ms + CLOUD_LAG_MS);
    return !(listed_since(node->nodeset, shown_ms) && slurm_view_is_current(engine)) &&
           !due_or_wake_at(engine, shown_ms + FIRST_LISTING_WAIT_MS);
}

static bool machine_is_unproven(const struct node *node)
{
    if (!node->known || node_asleep(node) || !has_a_machines_address(node))
        return false;
    return node->instance ? node->instance->restored
                          : !node_lost(node) && (node->booting_at_start || !node_booting(node));
}

/* A node that is up has its address for sure. A booting one may still show a former instance's. */
static struct node *likelier_at_one_address(struct node *one, struct node *other)
{
    bool one_is_up = one && node_registered(one);
    return one_is_up == node_registered(other) ? NULL : one_is_up ? one : other;
}

/* Address -> struct node, or NULL where several are as likely. */
static GHashTable *unproven_nodes(const struct engine *engine)
{
    GHashTable *nodes = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct node, node, engine->nodes) {
        if (!machine_is_unproven(node))
            continue;
        char *address = (char *)node->slurm.address;
        void *other;
        bool shared = g_hash_table_lookup_extended(nodes, address, NULL, &other);
        g_hash_table_insert(nodes, address, shared ? likelier_at_one_address(other, node) : node);
    }
    return nodes;
}

static bool is_restored_spare(const struct instance *instance)
{
    return instance->restored && instance->row.state == INSTANCE_SPARE && !instance->row.node;
}

/* Slurm may show a former instance's address for a node that is up on its namesake. */
static bool may_be_up_by_name(const struct engine *engine, const struct node *node)
{
    if (!node_registered(node))
        return false;
    g_autoptr(GHashTable) expecting = nodes_expecting_namesakes(engine);
    return g_hash_table_contains(expecting, node);
}

/* Pairs the spare with the node that has its address, or finds that there is none. */
static void judge_spare(struct engine *engine, struct instance *spare, GHashTable *unproven)
{
    struct nodeset *nodeset = engine_nodeset(engine, spare->row.nodeset);
    const char *address = spare->row.address;
    struct node *node = address ? g_hash_table_lookup(unproven, address) : NULL;
    spare->may_serve_a_node =
        address ? g_hash_table_contains(unproven, address) : g_hash_table_size(unproven) > 0;
    if (node && !node->instance && node->nodeset == nodeset && spare->seen_alive &&
        !may_be_up_by_name(engine, node)) {
        instance_pair(engine, spare, node);
        g_hash_table_remove(unproven, address);
    } else if (spare->may_serve_a_node && nodeset) {
        /* Or its nodes would get new instances while these are only waiting to be looked up. */
        nodeset->awaits_listing |= !due_or_wake_at(engine, engine->started_ms + ADDRESS_WAIT_MS);
    }
}

static void judge_spares(struct engine *engine)
{
    g_autoptr(GHashTable) unproven = NULL;
    EACH (struct nodeset, nodeset, engine->nodesets)
        nodeset->awaits_listing = false;
    EACH (struct instance, instance, engine->in_transit) {
        if (!is_restored_spare(instance))
            continue;
        unproven = unproven ? unproven : unproven_nodes(engine);
        judge_spare(engine, instance, unproven);
        instance->may_serve_a_node |= !engine->slurm->view;
    }
}

/* The instance has ended. Its node is lost too only if no newer machine can be running it. */
static void judge_end(struct engine *engine, struct instance *instance)
{
    struct node *node = instance->node;
    const struct cloud_error *end = &instance->end;
    if (!node->known || node->hooked)
        return;
    bool caught_up = listed_since(node->nodeset, engine->started_ms + CLOUD_LAG_MS);
    if (instance->restored && (node_booting(node) || !node_is_at(node, instance))) {
        engine->books_outdated |= has_a_machines_address(node) && !node_is_at(node, instance) &&
                                  instance->row.state == INSTANCE_RUNNING;
        instance_discard(engine, instance, "it has ended, and its node does not depend on it");
    } else if (!instance->restored || (caught_up && !stray_is_at(engine, node->slurm.address))) {
        node_lose_instance(engine, node, end->cause, end->code, end->message);
    }
}

/* New books lack only the instances of the nodes that were booting when they began. */
static void judge_new_books(struct engine *engine)
{
    if (!engine->books_begun_ms || !engine->slurm->just_read)
        return;
    EACH (const struct node, node, engine->nodes) {
        if (node->booting_at_start && !node->instance && has_a_machines_address(node))
            return;
    }
    engine->books_begun_ms = 0;
    outbox_save(engine, ROW_SETTING, &(struct setting_row){SETTING_BOOKS_BEGUN, 0});
}

void restored_judge(struct engine *engine)
{
    judge_new_books(engine);
    for (guint i = 0; engine->any_restored_end && i < engine->instances->len; i++) {
        struct instance *instance = engine->instances->pdata[i];
        if (instance->end.cause && instance->node)
            judge_end(engine, instance);
    }
    judge_spares(engine);
}

/* Instances that carry our tags but serve no node that we know of. Each is paired with the live
 * node that has its address, left alone while it might be behind one, or else terminated. */
#include <string.h>

#include "base/text.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

void stray_free(struct stray *stray)
{
    cloud_instance_free(stray->record);
    g_free(stray);
}

static struct stray *stray_add(struct engine *engine, struct cloud *cloud,
                               const struct cloud_instance *record)
{
    struct stray *stray = g_new0(struct stray, 1);
    stray->record = g_new0(struct cloud_instance, 1);
    stray->record->id = g_strdup(record->id);
    stray->first_seen_ms = engine->now_ms;
    stray->first_read = engine->slurm->reads;
    stray->foreign = !tags_are_ours(engine, &record->tags);
    g_hash_table_replace(cloud->strays, stray->record->id, stray);
    if (stray->foreign)
        outbox_tell(engine, "foreign-instance", (struct about){.warning = true},
                    "%s in %s has our cluster's name but another owner (%s), and is left alone",
                    record->id, cloud->config->name,
                    record->tags.owner ? record->tags.owner : "none");
    return stray;
}

/* One that has a node's name may be running that node already. As a spare it is kept if so. */
static void take_latecomer(struct engine *engine, struct cloud *cloud, const struct launch *launch,
                           const struct cloud_instance *record)
{
    struct instance *instance = instance_from_record(engine, cloud, record, &record->tags);
    if (launch->row.names && record->name && record->state <= CLOUD_STATE_RUNNING)
        instance_set_name(instance, record->name);
    else
        instance_discard(engine, instance, "its launch was given up");
}

/* Ids may repeat from one cloud to the next, but a launch's token does not. */
static bool launches_differ(const char *token, const char *other)
{
    return token && other && strcmp(token, other) != 0;
}

/* Two clouds of the configuration may be one account, and list each other's instances. One of them
 * answers for each: that which has it in its books, else its pool's, else the first to see it. */
static bool is_another_clouds(struct engine *engine, const struct cloud *cloud,
                              const struct cloud_instance *record, const struct launch *launch)
{
    const struct pool *pool = engine_pool(engine, record->tags.nodeset, record->tags.pool);
    const struct cloud *own_cloud = launch ? engine_cloud(engine, launch->row.cloud)
                                    : pool ? pool->cloud
                                           : NULL;
    EACH (struct cloud, other, engine->clouds) {
        if (other == cloud)
            continue;
        if (other == own_cloud && (launch || (other->listings == 0 && !other->list_error)))
            return true;
        const struct instance *known = g_hash_table_lookup(other->instances, record->id);
        if (known && known->row.state != INSTANCE_GONE &&
            !launches_differ(known->row.launch, record->tags.launch))
            return true;
        const struct stray *stray = g_hash_table_lookup(other->strays, record->id);
        if (!stray || launches_differ(stray->record->tags.launch, record->tags.launch))
            continue;
        if (cloud != own_cloud)
            return true;
        g_hash_table_remove(other->strays, record->id);
    }
    return false;
}

void stray_seen(struct engine *engine, struct cloud *cloud, const struct cloud_instance *record)
{
    bool ours = tags_are_ours(engine, &record->tags);
    const struct launch *launch = ours ? launch_find(engine, record->tags.launch) : NULL;
    if (is_another_clouds(engine, cloud, record, launch)) {
        g_hash_table_remove(cloud->strays, record->id);
        return;
    }
    /* A daemon that we know nothing of may have put what this one made to use. */
    if (launch && launch->row.state == LAUNCH_ABANDONED && !launch->serial && !launch->row.names)
        launch = NULL;
    if (record->state >= CLOUD_STATE_ENDING || launch ||
        g_strcmp0(record->tags.cluster, engine->config->cluster) != 0) {
        g_hash_table_remove(cloud->strays, record->id);
        if (launch && launch->row.state == LAUNCH_ABANDONED && record->state < CLOUD_STATE_ENDING)
            take_latecomer(engine, cloud, launch, record);
        return;
    }
    struct stray *stray = g_hash_table_lookup(cloud->strays, record->id);
    if (!stray || stray->foreign == ours)
        stray = stray_add(engine, cloud, record);
    stray->sightings += stray->listed <= cloud->listings;
    stray->listed = cloud->listings + 1;
    stray->record->state = record->state;
    stray->record->launched_ms = record->launched_ms;
    text_replace(&stray->record->name, record->name);
    text_replace(&stray->record->address, record->address);
    text_replace(&stray->record->zone, record->zone);
    cloud_tags_copy(&stray->record->tags, &record->tags);
}

bool stray_is_at(const struct engine *engine, const char *address)
{
    EACH (struct cloud, cloud, engine->clouds) {
        GHashTableIter iter;
        const struct stray *stray;
        g_hash_table_iter_init(&iter, cloud->strays);
        while (g_hash_table_iter_next(&iter, NULL, (void **)&stray)) {
            if (!stray->foreign && g_strcmp0(stray->record->address, address) == 0)
                return true;
        }
    }
    return false;
}

bool nodeset_has_live_stray(const struct engine *engine, const struct nodeset *nodeset)
{
    EACH (struct cloud, cloud, engine->clouds) {
        GHashTableIter iter;
        const struct stray *stray;
        g_hash_table_iter_init(&iter, cloud->strays);
        while (g_hash_table_iter_next(&iter, NULL, (void **)&stray)) {
            if (!stray->foreign && stray->record->state <= CLOUD_STATE_RUNNING &&
                engine_nodeset(engine, stray->record->tags.nodeset) == nodeset)
                return true;
        }
    }
    return false;
}

/* Who is at one address. */
struct residents {
    int strays;
    int nodes;         /* that are not powered down, and have no instance that we know of */
    struct node *node; /* one of those, if it is ours */
    bool was_a_nodes;  /* a busy one's, which may have come up there before it got its instance */
};

static struct residents *residents_at(GHashTable *addresses, const char *address)
{
    return address ? g_hash_table_lookup(addresses, address) : NULL;
}

static GHashTable *survey_addresses(const struct engine *engine)
{
    GHashTable *addresses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    EACH (struct cloud, cloud, engine->clouds) {
        GHashTableIter iter;
        struct stray *stray;
        g_hash_table_iter_init(&iter, cloud->strays);
        while (g_hash_table_iter_next(&iter, NULL, (void **)&stray)) {
            const char *address = stray->record->address;
            if (address && !residents_at(addresses, address))
                g_hash_table_insert(addresses, g_strdup(address), g_new0(struct residents, 1));
            if (address)
                residents_at(addresses, address)->strays++;
        }
    }
    GArray *seen = engine->slurm->view->nodes;
    for (guint i = 0; i < seen->len; i++) {
        const struct slurm_node *one = &g_array_index(seen, struct slurm_node, i);
        struct node *node = engine->view_nodes->pdata[i];
        struct residents *residents = residents_at(addresses, one->address);
        /* A node that began to boot under our eyes has only a former instance's address. */
        const struct instance *own = node ? node->instance : NULL;
        bool accounted = node && ((own && !own->contested && !own->restored) || node_lost(node) ||
                                  (node_booting(node) && !node->booting_at_start));
        if (residents && !slurm_node_asleep(one) && !accounted) {
            residents->nodes++;
            residents->node = node;
        }
        struct residents *former = own ? residents_at(addresses, own->row.former_address) : NULL;
        if (former && one->base == NODE_BASE_BUSY)
            former->was_a_nodes = true;
    }
    return addresses;
}

static bool has_a_nodes_name(const struct engine *engine, const struct cloud_instance *record)
{
    const struct pool *pool = engine_pool(engine, record->tags.nodeset, record->tags.pool);
    return pool && pool->config->naming == NAMING_NODE && record->name;
}

/* The node under whose name its pool made it, or NULL. */
static struct node *node_made_for(const struct engine *engine, const struct cloud_instance *record)
{
    return has_a_nodes_name(engine, record) ? engine_node(engine, record->name) : NULL;
}

/* The one node that has the stray's address, or that has none and is up under its name. */
static struct node *node_behind(const struct engine *engine, const struct stray *stray,
                                const struct residents *residents)
{
    struct node *namesake = node_made_for(engine, stray->record);
    if (namesake && node_on_unknown_machine(namesake) && node_registered(namesake) &&
        !node_has_address(namesake))
        return namesake;
    if (!residents || residents->nodes != 1 || residents->strays != 1)
        return NULL;
    /* A node that came up by its name may still show a former instance's address, which has gone to
     * another's namesake. That other node, or its pool, may have left the configuration since. An
     * adopted instance is of no launch, and may have any name. */
    const struct node *named = engine_node(engine, stray->record->name);
    bool is_namesake = stray->record->tags.launch && has_a_nodes_name(engine, stray->record);
    bool is_anothers = named != residents->node && (named || is_namesake);
    return is_anothers ? NULL : residents->node;
}

static void expect_namesake(GHashTable *expecting, struct node *node)
{
    int count = GPOINTER_TO_INT(g_hash_table_lookup(expecting, node));
    g_hash_table_insert(expecting, node, GINT_TO_POINTER(count + 1));
}

GHashTable *nodes_expecting_namesakes(const struct engine *engine)
{
    GHashTable *expecting = g_hash_table_new(NULL, NULL);
    EACH (const struct launch, launch, engine->launches) {
        if (!launch->row.names || !launch_may_have_made_instances(engine, launch))
            continue;
        g_autoptr(GPtrArray) nodes = nodes_in(engine, launch->row.names);
        EACH (struct node, node, nodes)
            expect_namesake(expecting, node);
    }
    EACH (const struct instance, instance, engine->in_transit) {
        if (instance->row.state == INSTANCE_SPARE && instance->row.node)
            expect_namesake(expecting, engine_node(engine, instance->row.node));
    }
    return expecting;
}

/* Slurm had the address of the node's instance, and has replaced it with that of a stray of the
 * node's name. Only the stray's own slurmd makes it do so. */
static bool has_registered_over(const struct engine *engine, const struct stray *stray)
{
    const struct node *node = node_made_for(engine, stray->record);
    const struct instance *own = node ? node->instance : NULL;
    return own && own->addressed && own->row.state == INSTANCE_RUNNING && !own->restored &&
           node_registered(node) && !node->hooked && !node->changed &&
           g_strcmp0(node->slurm.address, stray->record->address) == 0 && own->row.address &&
           strcmp(node->slurm.address, own->row.address) != 0;
}

static void pair_stray(struct engine *engine, struct cloud *cloud, const struct stray *stray,
                       struct node *node)
{
    const struct cloud_instance *record = stray->record;
    struct instance *instance = instance_from_record(engine, cloud, record, &record->tags);
    instance->seen_tagged = true;
    instance->listed = stray->listed;
    instance_pair(engine, instance, node);
}

static bool try_pairing(struct engine *engine, struct cloud *cloud, const struct stray *stray,
                        const struct residents *residents, GHashTable *expecting)
{
    const struct cloud_instance *record = stray->record;
    if (has_registered_over(engine, stray) && slurm_view_is_fresh_or_request_read(engine)) {
        struct node *namesake = node_made_for(engine, record);
        instance_discard(engine, namesake->instance, "its node has come up on another machine");
        pair_stray(engine, cloud, stray, namesake);
        return true;
    }
    struct node *node = node_behind(engine, stray, residents);
    struct instance *own = node ? node->instance : NULL;
    bool ended = own && restored_has_ended(own);
    if (!node || (own && !ended && !restored_may_be_superseded(engine, own)) || node->hooked ||
        node->changed ||
        (record->tags.nodeset && strcmp(record->tags.nodeset, node->nodeset->config->name) != 0))
        return false;
    /* Slurm may show a former instance's address for a node that is up on its namesake. */
    if (node->in_books && node != node_made_for(engine, record) &&
        g_hash_table_contains(expecting, node))
        return false;
    if (own)
        instance_discard(engine, own,
                         ended ? "it has ended, and its node has a newer one"
                               : "its node has come up on another machine");
    pair_stray(engine, cloud, stray, node);
    return true;
}

/* It counts even if it is silent: Slurm may have a former instance's address for it. */
static bool holds_a_job(const struct node *node)
{
    return (node->slurm.base == NODE_BASE_BUSY || (node->slurm.flags & NODE_COMPLETING)) &&
           !node_booting(node) && !node_asleep(node);
}

/* An instance that we only found may have been paired by an address that the node had before. */
static bool instance_may_not_be_its_own(const struct node *node)
{
    bool busy = node->slurm.base == NODE_BASE_BUSY || holds_a_job(node);
    return node->instance->restored || (busy && !instance_seen_launched(node->instance));
}

static bool is_unexplained(const struct node *node)
{
    return node_on_unknown_machine(node) ||
           (holds_a_job(node) && (!node->instance || node->instance->restored));
}

/* Whether a live node might be running on it under another of its addresses or names. */
static bool may_serve_a_node(const struct engine *engine, const struct stray *stray,
                             const bool *unexplained)
{
    const struct node *namesake = node_made_for(engine, stray->record);
    /* A node that is up is not explained by an instance that we have discarded or lost. */
    if (namesake)
        return node_on_unknown_machine(namesake) || has_registered_over(engine, stray) ||
               (namesake->instance ? instance_may_not_be_its_own(namesake)
                                   : node_registered(namesake) || holds_a_job(namesake));
    const struct nodeset *own = engine_nodeset(engine, stray->record->tags.nodeset);
    EACH (struct nodeset, nodeset, engine->nodesets) {
        if (unexplained[nodeset->index] && (!own || own == nodeset))
            return true;
    }
    return false;
}

static bool is_old_orphan(struct engine *engine, const struct cloud *cloud,
                          const struct stray *stray)
{
    int64_t launched_ms = stray->record->launched_ms;
    int64_t born_ms = launched_ms ? MIN(launched_ms - engine->skew_ms, stray->first_seen_ms)
                                  : stray->first_seen_ms;
    return stray->sightings >= 2 && !cloud->list_error &&
           engine->slurm->good_read > stray->first_read &&
           cloud->listed_ms >= born_ms + engine->config->reconcile.orphan_age_ms;
}

/* Returns whether it is a stray no more. */
static bool judge(struct engine *engine, struct cloud *cloud, struct stray *stray,
                  GHashTable *addresses, const bool *unexplained)
{
    const struct cloud_instance *record = stray->record;
    const struct residents *residents = residents_at(addresses, record->address);
    if (stray->foreign || !is_old_orphan(engine, cloud, stray))
        return false;
    bool was_doubtful = stray->doubtful;
    stray->doubtful = (residents && (residents->nodes > 0 || residents->was_a_nodes)) ||
                      may_serve_a_node(engine, stray, unexplained);
    if (stray->doubtful && !was_doubtful)
        outbox_tell(
            engine, "doubtful-instance", (struct about){.warning = true},
            "%s has our tags and no known node, but a live node might be running on it; it is "
            "left alone while that may be so",
            record->id);
    if (stray->doubtful)
        return false;
    struct instance *orphan = instance_from_record(engine, cloud, record, &record->tags);
    orphan->was_orphan = true;
    instance_discard(engine, orphan, "it is an orphan: ours by its tags, but behind no node");
    return true;
}

static void judge_all(struct engine *engine)
{
    g_autoptr(GHashTable) addresses = survey_addresses(engine);
    g_autoptr(GHashTable) expecting = nodes_expecting_namesakes(engine);
    g_autofree bool *unexplained = g_new0(bool, engine->nodesets->len + 1);
    for (int pairing = 1; pairing >= 0; pairing--) {
        EACH (struct cloud, cloud, engine->clouds) {
            GHashTableIter iter;
            struct stray *stray;
            g_hash_table_iter_init(&iter, cloud->strays);
            while (g_hash_table_iter_next(&iter, NULL, (void **)&stray)) {
                const struct instance *known =
                    g_hash_table_lookup(cloud->instances, stray->record->id);
                const struct residents *residents = residents_at(addresses, stray->record->address);
                if ((known && known->row.state != INSTANCE_GONE) ||
                    (pairing ? !stray->foreign && !cloud->list_error &&
                                   try_pairing(engine, cloud, stray, residents, expecting)
                             : judge(engine, cloud, stray, addresses, unexplained)))
                    g_hash_table_iter_remove(&iter);
            }
        }
        EACH (struct node, node, engine->nodes)
            unexplained[node->nodeset->index] |= is_unexplained(node);
    }
}

/* An instance whose node was dropped from the configuration or from Slurm lives as long as Slurm
 * shows that node up. */
static void judge_leftovers(struct engine *engine)
{
    g_autoptr(GHashTable) awake = NULL;
    EACH (struct instance, instance, engine->instances) {
        if (!instance_live(instance) || instance->row.state == INSTANCE_SPARE ||
            (instance->node && instance->node->known))
            continue;
        GArray *seen = engine->slurm->view->nodes;
        for (guint i = awake ? seen->len : 0; i < seen->len; i++) {
            const struct slurm_node *one = &g_array_index(seen, struct slurm_node, i);
            awake = awake ? awake : g_hash_table_new(g_str_hash, g_str_equal);
            if (!slurm_node_asleep(one))
                g_hash_table_add(awake, (char *)one->name);
        }
        /* A view with no node at all proves nothing. */
        if (!awake || g_hash_table_contains(awake, instance->row.node))
            instance->nodeless_reads = 0;
        else if (++instance->nodeless_reads >= 2)
            instance_discard(engine, instance, "its node is powered down or no longer in Slurm");
    }
}

static void report_unknown_machines(struct engine *engine)
{
    EACH (struct cloud, cloud, engine->clouds) {
        if (cloud->listings == 0)
            return;
    }
    g_autoptr(GHashTable) expecting = nodes_expecting_namesakes(engine);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (struct node, node, engine->nodes) {
        /* A forced power-down makes even a sleeping node look awake, until Slurm carries it out. */
        bool foreign = node_on_unknown_machine(node) && node_registered(node) &&
                       !(node->slurm.flags & NODE_POWER_DOWN) &&
                       (node->reported || !g_hash_table_contains(expecting, node));
        if (foreign && !node->reported)
            g_ptr_array_add(names, (char *)node->name);
        node->reported = foreign;
    }
    if (names->len == 0)
        return;
    g_autofree char *list = names_summary(names);
    outbox_tell(engine, "foreign-node", (struct about){.count = (int)names->len, .warning = true},
                "%s: responding, but on no instance of ours, and left alone; `freshet adopt` takes "
                "such instances over",
                list);
}

static void mark_namesakes(struct engine *engine)
{
    if (engine->any_stray_namesake) {
        EACH (struct node, node, engine->nodes)
            node->has_stray_namesake = false;
    }
    engine->any_stray_namesake = false;
    EACH (struct cloud, cloud, engine->clouds) {
        GHashTableIter iter;
        const struct stray *stray;
        g_hash_table_iter_init(&iter, cloud->strays);
        while (g_hash_table_iter_next(&iter, NULL, (void **)&stray)) {
            struct node *node = node_made_for(engine, stray->record);
            if (node && !stray->foreign && stray->record->state <= CLOUD_STATE_RUNNING)
                engine->any_stray_namesake = node->has_stray_namesake = true;
        }
    }
}

void strays_judge(struct engine *engine)
{
    if (!slurm_view_is_current(engine))
        return;
    bool any = false;
    EACH (struct cloud, cloud, engine->clouds)
        any |= g_hash_table_size(cloud->strays) > 0;
    if (any)
        judge_all(engine);
    if (engine->now_ms < engine->started_ms + NAMESAKE_WAIT_MS)
        mark_namesakes(engine);
    if (engine->slurm->just_read) {
        judge_leftovers(engine);
        report_unknown_machines(engine);
    }
}

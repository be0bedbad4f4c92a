/* Keeps a job off the nodes that it would outlast. Slurm gives jobs to nodes that are up without
 * asking us, so it has to be told: a fence is a Slurm reservation for maintenance that begins when
 * jobs there must have ended. Its name says when that is, and it expires by itself. */
#include <string.h>

#include "base/hostlist.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

#define LATEST_START_S INT64_C(100000000000)

int64_t fence_start_ms(const char *name)
{
    gint64 start_s = 0;
    if (!g_str_has_prefix(name, FENCE_PREFIX) ||
        !g_ascii_string_to_signed(name + strlen(FENCE_PREFIX), 10, 1, LATEST_START_S, &start_s,
                                  NULL))
        return 0;
    return start_s * SECOND_MS;
}

#define AS_IT_IS 0

/* A reservation that has not been read may be the reason for a fence that is there. */
static int64_t pool_fence_ms(const struct engine *engine, const struct pool *pool)
{
    return !pool || pool_end_is_unknown(pool) ? AS_IT_IS : pool_last_job_ms(engine, pool);
}

/* A node with no instance lasts as long as the best pool that would give it one. */
static int64_t sleeping_nodes_fence_ms(const struct engine *engine, const struct nodeset *nodeset)
{
    int64_t latest_ms = 0;
    bool unknown = false;
    EACH (const struct pool, pool, nodeset->pools) {
        unknown |= pool_end_is_unknown(pool);
        if (pool_would_give(engine, pool, 1))
            latest_ms = MAX(latest_ms, pool_fence_ms(engine, pool));
    }
    return unknown && latest_ms != NEVER_MS ? AS_IT_IS : latest_ms ? latest_ms : NEVER_MS;
}

/* The nodes (struct node) that the fence which begins then should have. */
static GPtrArray *nodes_to_fence(const struct engine *engine, int64_t start_ms)
{
    GPtrArray *nodes = g_ptr_array_new();
    EACH (const struct nodeset, nodeset, engine->nodesets) {
        int64_t sleeping_ms = sleeping_nodes_fence_ms(engine, nodeset);
        EACH (struct node, node, nodeset->nodes) {
            int64_t fence_ms =
                node->instance ? pool_fence_ms(engine, node->instance->pool) : sleeping_ms;
            if (node->known && (fence_ms == AS_IT_IS ? node->fenced_ms : fence_ms) == start_ms)
                g_ptr_array_add(nodes, node);
        }
    }
    return nodes;
}

static void add_change(struct batch *batch, enum slurm_change_kind kind, const GPtrArray *nodes,
                       int64_t start_ms)
{
    g_autofree char *name = g_strdup_printf(FENCE_PREFIX "%" G_GINT64_FORMAT, start_ms / SECOND_MS);
    EACH (const struct node, node, nodes)
        batch_add(batch, kind, node->name, name, start_ms / SECOND_MS);
}

static GPtrArray *nodes_fenced(const struct engine *engine, int64_t start_ms)
{
    GArray *all = engine->slurm->view->reservations;
    for (guint i = 0; i < all->len; i++) {
        const struct reservation *each = &g_array_index(all, struct reservation, i);
        if (fence_start_ms(each->name) == start_ms)
            return nodes_in(engine, each->nodes);
    }
    return NULL;
}

static bool are_same(const GPtrArray *nodes, const GPtrArray *others)
{
    g_autoptr(GHashTable) set = g_hash_table_new(NULL, NULL);
    EACH (struct node, node, nodes)
        g_hash_table_add(set, node);
    EACH (struct node, node, others) {
        if (!g_hash_table_remove(set, node))
            return false;
    }
    return g_hash_table_size(set) == 0;
}

static void decide_fence(struct engine *engine, struct batch *batch, int64_t start_ms)
{
    if (engine->now_ms + engine->skew_ms >= start_ms + FENCE_LASTS_MS - MINUTE_MS)
        return;
    g_autoptr(GPtrArray) wanted = nodes_to_fence(engine, start_ms);
    g_autoptr(GPtrArray) fenced = nodes_fenced(engine, start_ms);
    if (!fenced)
        add_change(batch, CHANGE_FENCE_CREATE, wanted, start_ms);
    else if (wanted->len == 0)
        add_change(batch, CHANGE_FENCE_DELETE, fenced, start_ms);
    else if (!are_same(wanted, fenced))
        add_change(batch, CHANGE_FENCE_UPDATE, wanted, start_ms);
}

static void add_once(GArray *starts, int64_t start_ms)
{
    for (guint i = 0; i < starts->len; i++) {
        if (g_array_index(starts, int64_t, i) == start_ms)
            return;
    }
    if (start_ms && start_ms != NEVER_MS)
        g_array_append_val(starts, start_ms);
}

void fence_changes_decide(struct engine *engine, struct batch *batch)
{
    g_autoptr(GArray) starts = g_array_new(FALSE, FALSE, sizeof(int64_t));
    EACH (const struct facts, facts, engine->facts)
        add_once(starts, pool_last_job_ms(engine, facts->pools->pdata[0]));
    GArray *all = engine->slurm->view->reservations;
    for (guint i = 0; i < all->len; i++)
        add_once(starts, fence_start_ms(g_array_index(all, struct reservation, i).name));
    for (guint i = 0; i < starts->len; i++)
        decide_fence(engine, batch, g_array_index(starts, int64_t, i));
}

void fence_change_begins(struct engine *engine, const struct slurm_change *change)
{
    g_autofree char *list = names_summary(change->targets);
    g_autofree char *time = clock_day_and_time(change->start_s * SECOND_MS);
    struct about about = {.count = (int)change->targets->len, .action = true};
    if (change->kind == CHANGE_FENCE_DELETE)
        outbox_tell(engine, "reservation", about, "removing Slurm's reservation %s", change->text);
    else
        outbox_tell(engine, "reservation", about,
                    "keeping jobs that would run past %s off %s, with Slurm's reservation %s", time,
                    list, change->text);
}

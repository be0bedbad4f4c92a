#include "sim/world/model_reservation.h"

#include "base/each.h"
#include "base/hostlist.h"

static bool is_usable(const struct model_node *node)
{
    return model_node_in_service(node) && !node->unschedulable &&
           !(node->flags & NODE_POWERING_DOWN);
}

static bool is_free(const struct model_node *node)
{
    return is_usable(node) && !node->reserved && node->cpus_used == 0;
}

static void take(struct model_slurm *slurm, int count)
{
    EACH (struct model_node, node, slurm->nodes) {
        if (is_free(node) && count-- > 0) {
            timeline_note(slurm->timeline, "slurm: %s is reserved", node->name);
            node->reserved = true;
        }
    }
}

void model_reservation_make(struct model_slurm *slurm, int count, bool begun)
{
    timeline_note(slurm->timeline, "admin: reserves %d nodes from %s", count,
                  begun ? "now" : "later");
    EACH (struct model_node, node, slurm->nodes)
        node->reserved = false;
    slurm->reservation_begun = begun;
    take(slurm, count);
}

void model_reservation_advance(struct model_slurm *slurm)
{
    int unusable = 0, available = 0;
    EACH (const struct model_node, node, slurm->nodes) {
        unusable += node->reserved && !is_usable(node);
        available += is_free(node);
    }
    if (unusable == 0 || available < unusable)
        return;
    EACH (struct model_node, node, slurm->nodes)
        node->reserved &= is_usable(node);
    take(slurm, unusable);
}

void model_fence_change(struct model_slurm *slurm, const struct slurm_change *change, guint index)
{
    EACH (struct model_node, node, slurm->nodes) {
        if (index == 0 && node->fenced_s == change->start_s)
            node->fenced_s = 0;
    }
    if (change->kind != CHANGE_FENCE_DELETE)
        model_slurm_node(slurm, change->targets->pdata[index])->fenced_s = change->start_s;
}

static void show(struct slurm_view *view, const char *name, const GPtrArray *nodes)
{
    if (nodes->len == 0)
        return;
    g_autofree char *list = hostlist_compress(nodes);
    struct reservation reservation = {g_string_chunk_insert(view->strings, name),
                                      g_string_chunk_insert(view->strings, list)};
    g_array_append_val(view->reservations, reservation);
}

static void show_fence(const struct model_slurm *slurm, struct slurm_view *view,
                       const struct model_node *first)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (const struct model_node, node, slurm->nodes)
        if (node->fenced_s == first->fenced_s)
            g_ptr_array_add(names, node->name);
    g_autofree char *name = g_strdup_printf(FENCE_PREFIX "%" G_GINT64_FORMAT, first->fenced_s);
    if (names->pdata[0] == first->name)
        show(view, name, names);
}

void model_reservation_read(const struct model_slurm *slurm, struct slurm_view *view)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (const struct model_node, node, slurm->nodes) {
        if (node->reserved)
            g_ptr_array_add(names, node->name);
        if (node->fenced_s)
            show_fence(slurm, view, node);
    }
    show(view, "model", names);
}

/* Counts Slurm's nodes by shape, nodeset and what it would take to get them, so that a pending job
 * can be judged against a few groups instead of every node. */
#include "base/hostlist.h"
#include "engine/facts/facts.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

#define MAX_EXCLUSIONS_KEPT 64

struct group {
    const struct node_shape *shape;
    const struct nodeset *nodeset; /* NULL for nodes that are not ours */
    int counts[REACH_LEVELS];
    int live; /* that have an instance */
    int fenced[REACH_LEVELS];
    int64_t latest_fence_ms;
};

struct entry {
    guint group;
    enum reach reach;
};

/* The nodes of an ExcNodeList. Thousands of displaced jobs can have the same one. */
struct exclusion {
    GHashTable *entries;
    struct group *groups; /* beside the census's, counting these nodes only */
};

struct census {
    GArray *groups;
    bool has_bars;          /* a quota or a fence could keep some job out */
    GArray *entries;        /* beside the view's nodes */
    GHashTable *by_name;    /* name -> struct entry; made when a job names nodes */
    GHashTable *exclusions; /* hostlist -> struct exclusion */
};

static void exclusion_free(void *arg)
{
    struct exclusion *exclusion = arg;
    g_hash_table_unref(exclusion->entries);
    g_free(exclusion->groups);
    g_free(exclusion);
}

void census_invalidate(struct engine *engine)
{
    struct census *census = g_steal_pointer(&engine->census);
    if (!census)
        return;
    g_array_unref(census->groups);
    g_array_unref(census->entries);
    g_clear_pointer(&census->by_name, g_hash_table_unref);
    g_hash_table_unref(census->exclusions);
    g_free(census);
}

static enum reach reach_of(const struct slurm_node *seen, const struct node *node,
                           const bool *probing)
{
    if (seen->base == NODE_BASE_OTHER || (node && node->hold == HOLD_ADMIN))
        return REACH_ALL;
    if (!node && (seen->base == NODE_BASE_DOWN || (seen->flags & NODE_DRAIN)))
        return REACH_ALL;
    if (!node || node->open)
        return seen->base == NODE_BASE_BUSY ? REACH_NOW : REACH_FREE;
    return probing[node->nodeset->index] ? REACH_PROBE : REACH_UNBLOCKED;
}

static guint group_for(GArray *groups, guint guess, const struct node_shape *shape,
                       const struct nodeset *nodeset)
{
    for (guint i = 0; i < groups->len; i++) {
        guint index = (guess + i) % groups->len;
        const struct group *group = &g_array_index(groups, struct group, index);
        if (group->shape == shape && group->nodeset == nodeset)
            return index;
    }
    struct group group = {shape, nodeset};
    g_array_append_val(groups, group);
    return groups->len - 1;
}

static void count_node(struct group *group, const struct node *node, enum reach reach)
{
    for (; reach < REACH_LEVELS; reach++) {
        group->counts[reach]++;
        group->fenced[reach] += node && node->fenced_ms;
    }
    if (!node)
        return;
    group->live += node->instance != NULL;
    group->latest_fence_ms = MAX(group->latest_fence_ms, node->fenced_ms);
}

static struct census *census_of(struct engine *engine)
{
    if (engine->census)
        return engine->census;
    GArray *seen = engine->slurm->view->nodes;
    struct census *census = engine->census = g_new0(struct census, 1);
    census->groups = g_array_new(FALSE, FALSE, sizeof(struct group));
    census->entries = g_array_sized_new(FALSE, FALSE, sizeof(struct entry), seen->len);
    census->exclusions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, exclusion_free);
    bool *probing = g_new0(bool, engine->nodesets->len + 1);
    EACH (struct nodeset, nodeset, engine->nodesets)
        probing[nodeset->index] = nodeset->over_budget || nodeset_admits_any_job(engine, nodeset);
    struct entry entry = {0};
    for (guint i = 0; i < seen->len; i++) {
        const struct slurm_node *one = &g_array_index(seen, struct slurm_node, i);
        const struct node *node = engine->view_nodes->pdata[i];
        entry.group =
            group_for(census->groups, entry.group, one->shape, node ? node->nodeset : NULL);
        entry.reach = reach_of(one, node, probing);
        g_array_append_val(census->entries, entry);
        count_node(&g_array_index(census->groups, struct group, entry.group), node, entry.reach);
        census->has_bars |= node && node->fenced_ms;
    }
    EACH (const struct facts, facts, engine->facts)
        census->has_bars |=
            facts->ceiling < (int)engine->nodes->len || facts->reservation.reclaim_ms;
    g_free(probing);
    return census;
}

/* The distinct entries (struct entry) of the nodes that a hostlist names. */
static GHashTable *entries_in(struct engine *engine, const char *hostlist)
{
    struct census *census = engine->census;
    GArray *seen = engine->slurm->view->nodes;
    if (!census->by_name) {
        census->by_name = g_hash_table_new(g_str_hash, g_str_equal);
        for (guint i = 0; i < seen->len; i++)
            g_hash_table_insert(census->by_name,
                                (char *)g_array_index(seen, struct slurm_node, i).name,
                                &g_array_index(census->entries, struct entry, i));
    }
    GHashTable *entries = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) names = hostlist_expand(hostlist, NULL);
    for (guint i = 0; names && i < names->len; i++) {
        struct entry *entry = g_hash_table_lookup(census->by_name, names->pdata[i]);
        if (entry)
            g_hash_table_add(entries, entry);
    }
    return entries;
}

static const struct exclusion *exclusion_of(struct engine *engine, const char *hostlist)
{
    struct census *census = engine->census;
    struct exclusion *exclusion = g_hash_table_lookup(census->exclusions, hostlist);
    if (exclusion)
        return exclusion;
    if (g_hash_table_size(census->exclusions) == MAX_EXCLUSIONS_KEPT)
        g_hash_table_remove_all(census->exclusions);
    exclusion = g_new(struct exclusion, 1);
    exclusion->entries = entries_in(engine, hostlist);
    exclusion->groups = g_new0(struct group, census->groups->len);
    g_hash_table_insert(census->exclusions, g_strdup(hostlist), exclusion);
    GHashTableIter iter;
    const struct entry *entry;
    g_hash_table_iter_init(&iter, exclusion->entries);
    while (g_hash_table_iter_next(&iter, (void **)&entry, NULL)) {
        for (enum reach reach = entry->reach; reach < REACH_LEVELS; reach++)
            exclusion->groups[entry->group].counts[reach]++;
    }
    return exclusion;
}

/* Takes the excluded nodes out of `groups`, and returns whether all required ones are there. */
static bool apply_node_lists(struct engine *engine, const struct job_request *request,
                             const char *avoid, enum reach reach, struct fit_group *groups)
{
    g_autofree char *list = g_strjoin(",", request->excluded_nodes, avoid, NULL);
    const struct exclusion *excluded = exclusion_of(engine, list);
    for (guint i = 0; i < engine->census->groups->len; i++)
        groups[i].count = MAX(0, groups[i].count - excluded->groups[i].counts[reach]);
    g_autoptr(GHashTable) required = entries_in(engine, request->required_nodes);
    GHashTableIter iter;
    struct entry *entry;
    g_hash_table_iter_init(&iter, required);
    while (g_hash_table_iter_next(&iter, (void **)&entry, NULL)) {
        if (entry->reach > reach || groups[entry->group].count == 0 ||
            g_hash_table_contains(excluded->entries, entry))
            return false;
    }
    return true;
}

/* The most of the group's nodes that the bar leaves to the job. */
static int left_by(const struct engine *engine, enum bar bar, const struct group *group,
                   enum reach reach, const struct job_request *request)
{
    if (bar == BAR_NONE || !group->nodeset)
        return UNLIMITED;
    if (bar == BAR_QUOTAS)
        return MAX(nodeset_ceiling(group->nodeset), group->live);
    int64_t time_ms = job_request_time_ms(request);
    /* A reservation that has not begun has no fence yet. */
    if (!group->live && time_ms > nodeset_lasts_ms(engine, group->nodeset))
        return 0;
    bool outlasts = time_ms > group->latest_fence_ms - engine->skew_ms - engine->now_ms;
    return outlasts ? group->counts[reach] - group->fenced[reach] : UNLIMITED;
}

static enum fit fit_past(struct engine *engine, const struct job_request *request,
                         const char *avoid, enum reach reach, const struct nodeset *only,
                         enum bar bar)
{
    if (!engine->slurm->view)
        return FIT_UNKNOWN;
    GArray *all = census_of(engine)->groups;
    struct fit_group *groups = g_new0(struct fit_group, all->len + 1);
    for (guint i = 0; i < all->len; i++) {
        const struct group *group = &g_array_index(all, struct group, i);
        bool counts = !only || group->nodeset == only;
        groups[i] = (struct fit_group){group->shape, counts ? group->counts[reach] : 0};
    }
    bool names_nodes = *request->required_nodes || *request->excluded_nodes || avoid;
    bool has_its_nodes = !names_nodes || apply_node_lists(engine, request, avoid, reach, groups);
    for (guint i = 0; i < all->len; i++) {
        int left = left_by(engine, bar, &g_array_index(all, struct group, i), reach, request);
        groups[i].count = MIN(groups[i].count, left);
    }
    enum fit fit = has_its_nodes ? fit_job(request, groups, all->len) : FIT_NO;
    g_free(groups);
    return fit;
}

enum fit census_fit(struct engine *engine, const struct job_request *request, const char *avoid,
                    enum reach reach, const struct nodeset *only)
{
    return fit_past(engine, request, avoid, reach, only, BAR_NONE);
}

static bool barred_within(struct engine *engine, const struct job_request *request, enum bar bar,
                          enum reach reach)
{
    return engine->slurm->view && census_of(engine)->has_bars &&
           fit_past(engine, request, NULL, reach, NULL, bar) == FIT_NO &&
           census_fit(engine, request, NULL, reach, NULL) != FIT_NO;
}

const struct pool *census_shared_quota(struct engine *engine, const struct job_request *request)
{
    const struct pool *smallest = NULL;
    int live = 0;
    GArray *groups = census_of(engine)->groups;
    for (guint i = 0; i < groups->len; i++) {
        const struct group *group = &g_array_index(groups, struct group, i);
        if (fit_shape(request, group->shape) == FIT_NO)
            continue;
        const struct pool *pool = group->nodeset ? nodeset_under_one_quota(group->nodeset) : NULL;
        if (!pool || (smallest && !pools_share_quota(pool, smallest)))
            return NULL;
        live += group->live;
        if (!smallest || pool->facts->ceiling > smallest->facts->ceiling)
            smallest = pool;
    }
    return smallest && request->nodes > MAX(smallest->facts->ceiling, live) ? smallest : NULL;
}

bool census_barred(struct engine *engine, const struct job_request *request, enum bar bar)
{
    if (!engine->slurm->view || !census_of(engine)->has_bars)
        return false;
    if (bar == BAR_QUOTAS && request->nodes > 1 && census_shared_quota(engine, request))
        return census_fit(engine, request, NULL, REACH_UNBLOCKED, NULL) != FIT_NO;
    return barred_within(engine, request, bar, REACH_UNBLOCKED);
}

bool census_barred_for_good(struct engine *engine, const struct job_request *request)
{
    return census_barred(engine, request, BAR_QUOTAS) || census_barred(engine, request, BAR_FENCES);
}

bool census_free_nodes_are_fenced(struct engine *engine, const struct job_request *request)
{
    return barred_within(engine, request, BAR_FENCES, REACH_FREE);
}

int census_need(struct engine *engine, const struct job_request *request,
                const struct nodeset *nodeset)
{
    if (!engine->slurm->view)
        return 0;
    GArray *groups = census_of(engine)->groups;
    int need = 0;
    for (guint i = 0; i < groups->len; i++) {
        const struct group *group = &g_array_index(groups, struct group, i);
        if (group->nodeset == nodeset)
            need = MAX(need, fit_nodes_needed(request, group->shape));
    }
    if (need > 0 && *request->required_nodes) {
        g_autoptr(GPtrArray) required = nodes_in(engine, request->required_nodes);
        EACH (struct node, node, required)
            need -= node->nodeset != nodeset;
    }
    return CLAMP(need, 0, (int)nodeset->nodes->len);
}

bool census_fits_within(struct engine *engine, const struct slurm_job *job,
                        const struct nodeset *nodeset)
{
    return census_need(engine, &job->request, nodeset) > 0 &&
           census_fit(engine, &job->request, NULL, REACH_UNBLOCKED, nodeset) != FIT_NO;
}

/* Counts Slurm's nodes by shape, nodeset and what it would take to get them, so that a pending job
 * can be judged against a few groups instead of every node. */
#include <string.h>

#include "base/hostlist.h"
#include "engine/facts/facts.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

#define MAX_EXCLUSIONS_KEPT 64
#define MAX_REQUESTS_KEPT 16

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
    guint next; /* in its nodeset, as an index in the view's nodes */
};

/* A nodeset's nodes, or those that are not ours. */
struct section {
    guint first_entry;
    guint entry_count;
    guint first_group;
    guint group_count;
};

/* The nodes of an ExcNodeList. Thousands of displaced jobs can have the same one. */
struct exclusion {
    GHashTable *entries;
    struct group *groups; /* beside the census's, counting these nodes only */
};

struct answer {
    bool known;
    enum fit fit;
    int64_t time_ms; /* a bar moves with the time */
};

/* What has been worked out for one request. An array's tasks all have the same. */
struct answers {
    struct job_request request;
    const char *avoid;
    struct answer fits[REACH_LEVELS][BARS];
    GArray *options; /* struct nodeset_option, or NULL */
};

struct census {
    GArray *groups;
    bool has_bars;            /* a quota or a fence could keep some job out */
    struct entry *entries;    /* beside the view's nodes */
    struct section *sections; /* beside the nodesets, and one more */
    GHashTable *by_name;      /* name -> struct entry; made when a job names nodes */
    GHashTable *exclusions;   /* hostlist -> struct exclusion */
    struct answers answers[MAX_REQUESTS_KEPT];
    guint answers_made;
    GStringChunk *strings; /* of the answers */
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
    g_free(census->entries);
    g_free(census->sections);
    g_clear_pointer(&census->by_name, g_hash_table_unref);
    g_hash_table_unref(census->exclusions);
    for (int i = 0; i < MAX_REQUESTS_KEPT; i++)
        g_clear_pointer(&census->answers[i].options, g_array_unref);
    g_string_chunk_free(census->strings);
    g_free(census);
}

static enum reach reach_of(const struct slurm_node *seen, const struct node *node, bool probing)
{
    if (seen->base == NODE_BASE_OTHER || (node && node->hold == HOLD_ADMIN))
        return REACH_ALL;
    if (!node && (seen->base == NODE_BASE_DOWN || (seen->flags & NODE_DRAIN)))
        return REACH_ALL;
    if (!node || node->open)
        return seen->base == NODE_BASE_BUSY ? REACH_NOW : REACH_FREE;
    return probing ? REACH_PROBE : REACH_UNBLOCKED;
}

static bool is_probing(const struct engine *engine, const struct nodeset *nodeset)
{
    return nodeset && (nodeset->over_budget || nodeset_admits_any_job(engine, nodeset));
}

/* The section is the last so far. */
static guint group_for(GArray *groups, struct section *section, const struct node_shape *shape,
                       const struct nodeset *nodeset)
{
    for (guint index = groups->len; index-- > section->first_group;) {
        if (g_array_index(groups, struct group, index).shape == shape)
            return index;
    }
    struct group group = {shape, nodeset};
    g_array_append_val(groups, group);
    section->group_count++;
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

static void divide_into_sections(const struct engine *engine, struct census *census)
{
    for (guint i = engine->slurm->view->nodes->len; i-- > 0;) {
        const struct node *node = engine->view_nodes->pdata[i];
        struct section *section =
            &census->sections[node ? (guint)node->nodeset->index : engine->nodesets->len];
        census->entries[i].next = section->first_entry;
        section->first_entry = i;
        section->entry_count++;
    }
}

static void count_section(const struct engine *engine, struct census *census,
                          struct section *section, const struct nodeset *nodeset)
{
    bool probing = is_probing(engine, nodeset);
    section->first_group = census->groups->len;
    for (guint n = 0, i = section->first_entry; n < section->entry_count; n++) {
        const struct slurm_node *one =
            &g_array_index(engine->slurm->view->nodes, struct slurm_node, i);
        const struct node *node = engine->view_nodes->pdata[i];
        struct entry *entry = &census->entries[i];
        entry->group = group_for(census->groups, section, one->shape, nodeset);
        entry->reach = reach_of(one, node, probing);
        count_node(&g_array_index(census->groups, struct group, entry->group), node, entry->reach);
        census->has_bars |= node && node->fenced_ms;
        i = entry->next;
    }
}

static struct census *census_of(struct engine *engine)
{
    if (engine->census)
        return engine->census;
    struct census *census = engine->census = g_new0(struct census, 1);
    census->groups = g_array_new(FALSE, FALSE, sizeof(struct group));
    census->entries = g_new(struct entry, engine->slurm->view->nodes->len);
    census->sections = g_new0(struct section, engine->nodesets->len + 1);
    census->exclusions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, exclusion_free);
    census->strings = g_string_chunk_new(256);
    divide_into_sections(engine, census);
    EACH (const struct nodeset, nodeset, engine->nodesets)
        count_section(engine, census, &census->sections[nodeset->index], nodeset);
    count_section(engine, census, &census->sections[engine->nodesets->len], NULL);
    EACH (const struct facts, facts, engine->facts)
        census->has_bars |=
            facts->ceiling < (int)engine->nodes->len || facts->reservation.reclaim_ms;
    return census;
}

static void change_reach(struct census *census, struct entry *entry, const struct node *node,
                         enum reach reach)
{
    struct group *group = &g_array_index(census->groups, struct group, entry->group);
    for (enum reach level = REACH_FREE; level < REACH_LEVELS; level++) {
        int change = (level >= reach) - (level >= entry->reach);
        group->counts[level] += change;
        group->fenced[level] += node->fenced_ms ? change : 0;
    }
    entry->reach = reach;
    g_hash_table_remove_all(census->exclusions);
    for (int i = 0; i < MAX_REQUESTS_KEPT; i++)
        memset(census->answers[i].fits, 0, sizeof census->answers[i].fits);
}

void census_note_gate(struct engine *engine, const struct nodeset *nodeset)
{
    struct census *census = engine->census;
    if (!census)
        return;
    const struct section *section = &census->sections[nodeset->index];
    bool probing = is_probing(engine, nodeset);
    for (guint n = 0, i = section->first_entry; n < section->entry_count; n++) {
        const struct node *node = engine->view_nodes->pdata[i];
        struct entry *entry = &census->entries[i];
        enum reach reach = reach_of(
            &g_array_index(engine->slurm->view->nodes, struct slurm_node, i), node, probing);
        if (reach != entry->reach)
            change_reach(census, entry, node, reach);
        i = entry->next;
    }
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
                                &census->entries[i]);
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

/* Takes the excluded nodes out of `groups`, which are beside the section's. Returns whether all
 * required ones are there. */
static bool apply_node_lists(struct engine *engine, const struct job_request *request,
                             const char *avoid, enum reach reach, const struct section *section,
                             struct fit_group *groups)
{
    g_autofree char *list = g_strjoin(",", request->excluded_nodes, avoid, NULL);
    const struct exclusion *excluded = exclusion_of(engine, list);
    for (guint i = 0; i < section->group_count; i++)
        groups[i].count =
            MAX(0, groups[i].count - excluded->groups[section->first_group + i].counts[reach]);
    g_autoptr(GHashTable) required = entries_in(engine, request->required_nodes);
    GHashTableIter iter;
    struct entry *entry;
    g_hash_table_iter_init(&iter, required);
    while (g_hash_table_iter_next(&iter, (void **)&entry, NULL)) {
        guint index = entry->group - section->first_group;
        if (entry->reach > reach || entry->group < section->first_group ||
            index >= section->group_count || groups[index].count == 0 ||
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

static enum fit fit_in(struct engine *engine, const struct job_request *request, const char *avoid,
                       enum reach reach, const struct section *section, enum bar bar)
{
    if (section->group_count == 0)
        return FIT_NO;
    const struct group *own =
        &g_array_index(engine->census->groups, struct group, section->first_group);
    struct fit_group *groups = g_new0(struct fit_group, section->group_count);
    for (guint i = 0; i < section->group_count; i++)
        groups[i] = (struct fit_group){own[i].shape, own[i].counts[reach]};
    bool names_nodes = *request->required_nodes || *request->excluded_nodes || avoid;
    bool has_its_nodes =
        !names_nodes || apply_node_lists(engine, request, avoid, reach, section, groups);
    for (guint i = 0; i < section->group_count; i++)
        groups[i].count = MIN(groups[i].count, left_by(engine, bar, &own[i], reach, request));
    enum fit fit = has_its_nodes ? fit_job(request, groups, section->group_count) : FIT_NO;
    g_free(groups);
    return fit;
}

/* The newest takes the place of the oldest. */
static struct answers *answers_for(struct census *census, const struct job_request *request,
                                   const char *avoid)
{
    for (guint age = 1; age <= MIN(census->answers_made, MAX_REQUESTS_KEPT); age++) {
        struct answers *answers =
            &census->answers[(census->answers_made - age) % MAX_REQUESTS_KEPT];
        if (job_request_equal(&answers->request, request) && g_strcmp0(answers->avoid, avoid) == 0)
            return answers;
    }
    struct answers *answers = &census->answers[census->answers_made++ % MAX_REQUESTS_KEPT];
    g_clear_pointer(&answers->options, g_array_unref);
    *answers = (struct answers){job_request_keep(request, census->strings),
                                avoid ? g_string_chunk_insert_const(census->strings, avoid) : NULL};
    return answers;
}

static enum fit fit_anywhere(struct engine *engine, const struct job_request *request,
                             const char *avoid, enum reach reach, enum bar bar)
{
    struct census *census = census_of(engine);
    struct answer *answer = &answers_for(census, request, avoid)->fits[reach][bar];
    struct section all = {.group_count = census->groups->len};
    if (!answer->known || (bar != BAR_NONE && answer->time_ms != engine->now_ms))
        *answer =
            (struct answer){true, fit_in(engine, request, avoid, reach, &all, bar), engine->now_ms};
    return answer->fit;
}

enum fit census_fit(struct engine *engine, const struct job_request *request, const char *avoid,
                    enum reach reach, const struct nodeset *only)
{
    if (!engine->slurm->view)
        return FIT_UNKNOWN;
    if (!only)
        return fit_anywhere(engine, request, avoid, reach, BAR_NONE);
    return fit_in(engine, request, avoid, reach, &census_of(engine)->sections[only->index],
                  BAR_NONE);
}

static bool barred_within(struct engine *engine, const struct job_request *request, enum bar bar,
                          enum reach reach)
{
    return engine->slurm->view && census_of(engine)->has_bars &&
           fit_anywhere(engine, request, NULL, reach, bar) == FIT_NO &&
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
    const struct census *census = census_of(engine);
    const struct section *section = &census->sections[nodeset->index];
    int need = 0;
    for (guint i = section->first_group; i < section->first_group + section->group_count; i++)
        need = MAX(need,
                   fit_nodes_needed(request, g_array_index(census->groups, struct group, i).shape));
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

GArray *census_options(struct engine *engine, const struct slurm_job *job)
{
    struct answers *answers =
        engine->slurm->view ? answers_for(census_of(engine), &job->request, NULL) : NULL;
    if (answers && answers->options)
        return g_array_ref(answers->options);
    GArray *options = g_array_new(FALSE, FALSE, sizeof(struct nodeset_option));
    EACH (struct nodeset, nodeset, engine->nodesets) {
        struct nodeset_option option = {nodeset, census_need(engine, &job->request, nodeset),
                                        census_fits_within(engine, job, nodeset)};
        if (option.need > 0)
            g_array_append_val(options, option);
    }
    if (answers)
        answers->options = g_array_ref(options);
    return options;
}

#include "cli/remote/sight.h"

#include "base/each.h"
#include "base/hostlist.h"
#include "base/protocol.h"
#include "contract/explanation.h"
#include "engine/tally.h"
#include "slurm/node_instances.h"
#include "slurm/release.h"

#define RELEASE_CLEARING_ADDRESSES 2411 /* at a power-down; the first that is known to */

struct member {
    const char *name;
    char *nodeset;
    const struct slurm_node *seen; /* NULL if Slurm does not show it */
    enum node_tally tally;
};

static void member_free(void *arg)
{
    struct member *member = arg;
    g_free(member->nodeset);
    g_free(member);
}

static void add_member(GPtrArray *members, const char *name, char *nodeset,
                       const struct slurm_node *seen)
{
    struct member *member = g_new(struct member, 1);
    *member =
        (struct member){name, nodeset, seen, seen ? tally_of_slurm_node(seen) : TALLY_UNKNOWN};
    g_ptr_array_add(members, member);
}

/* `freshet slurm-conf` makes the nodeset's name a node's first feature. */
static char *guess_nodeset(const struct node_shape *shape)
{
    const char *names = *shape->features ? shape->features : shape->partitions;
    return *names ? g_strndup(names, strcspn(names, ",")) : g_strdup("(none)");
}

static GPtrArray *find_members(const struct sight *sight)
{
    GPtrArray *members = g_ptr_array_new_with_free_func(member_free);
    g_autoptr(GHashTable) shown = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < sight->view->nodes->len; i++) {
        struct slurm_node *node = &g_array_index(sight->view->nodes, struct slurm_node, i);
        g_hash_table_insert(shown, (char *)node->name, node);
        if (sight->config->nodesets->len == 0 && (node->flags & NODE_CLOUD))
            add_member(members, node->name, guess_nodeset(node->shape), node);
    }
    EACH (const struct nodeset_config, nodeset, sight->config->nodesets) {
        EACH (const char, name, nodeset->nodes)
            add_member(members, name, g_strdup(nodeset->name), g_hash_table_lookup(shown, name));
    }
    return members;
}

/* Nodes of one nodeset of which the same is to be said. */
struct group {
    const struct member *first;
    char *words;
    GPtrArray *names;
    int64_t since_s; /* the earliest of their Reasons */
};

struct groups {
    GPtrArray *list;
    GHashTable *by_key;
};

static void group_free(void *arg)
{
    struct group *group = arg;
    g_free(group->words);
    g_ptr_array_unref(group->names);
    g_free(group);
}

static struct groups groups_new(void)
{
    return (struct groups){g_ptr_array_new_with_free_func(group_free),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

static void groups_clear(struct groups *groups)
{
    g_ptr_array_unref(groups->list);
    g_hash_table_unref(groups->by_key);
}

static void groups_add(struct groups *groups, const struct member *member, const char *words)
{
    g_autofree char *key = g_strconcat(member->nodeset, " ", words, NULL);
    int64_t since_s = member->seen ? member->seen->reason_s : 0;
    struct group *group = g_hash_table_lookup(groups->by_key, key);
    if (!group) {
        group = g_new(struct group, 1);
        *group = (struct group){member, g_strdup(words), g_ptr_array_new(), since_s};
        g_ptr_array_add(groups->list, group);
        g_hash_table_insert(groups->by_key, g_steal_pointer(&key), group);
    }
    group->since_s = MIN(group->since_s, since_s);
    g_ptr_array_add(group->names, (char *)member->name);
}

static const char *reason_of(const struct member *member)
{
    return member && member->seen ? member->seen->reason : "";
}

/* The Reasons that are not in `earlier`, which maps names to members and may be NULL. */
static json_t *reasons_json(const GPtrArray *members, GHashTable *earlier)
{
    struct groups groups = groups_new();
    EACH (const struct member, member, members) {
        const char *old = reason_of(earlier ? g_hash_table_lookup(earlier, member->name) : NULL);
        if (*reason_of(member) && !g_str_equal(reason_of(member), old))
            groups_add(&groups, member, reason_of(member));
    }
    json_t *reasons = json_array();
    EACH (const struct group, group, groups.list) {
        g_autofree char *nodes = hostlist_compress(group->names);
        g_autofree char *code = slurm_node_reason_code(group->first->seen);
        json_array_append_new(
            reasons,
            json_pack("{s:o, s:o, s:i, s:o, s:o, s:o}", "nodeset",
                      protocol_text(group->first->nodeset), "nodes", protocol_text(nodes), "count",
                      (int)group->names->len, "reason", protocol_text(group->words), "code",
                      protocol_text(code), "since", protocol_time(group->since_s * SECOND_MS)));
    }
    groups_clear(&groups);
    return reasons;
}

/* What freshetd has written on the waiting jobs that Slurm shows the caller. */
static json_t *jobs_json(const struct sight *sight)
{
    if (sight->view->job_error)
        return json_null();
    json_t *jobs = json_array();
    for (guint i = 0; i < sight->view->jobs->len; i++) {
        const struct slurm_job *job = &g_array_index(sight->view->jobs, struct slurm_job, i);
        struct explanation explanation = {0};
        if (!explanation_from_current_comment(&explanation, job, sight->time_ms))
            continue;
        json_t *item = json_pack("{s:o}", "job", protocol_text(job->label));
        json_object_update_new(item, explanation_to_json(&explanation));
        json_array_append_new(jobs, item);
        explanation_clear(&explanation);
    }
    return jobs;
}

/* With nodesets, the nodes that Slurm hides are counted as unknown instead. */
static bool misses_sleeping_nodes(const struct sight *sight)
{
    return sight->config->nodesets->len == 0 &&
           sight->identity->release < FIRST_RELEASE_SHOWING_CLOUD_NODES &&
           !slurm_keeps_private(sight->identity->private_data, "cloud");
}

static void count_one(json_t *object, const char *key)
{
    json_integer_set(json_object_get(object, key), protocol_get_integer(object, key) + 1);
}

static json_t *nodeset_new(const char *name, bool misses_nodes)
{
    json_t *nodeset = json_pack("{s:o, s:o}", "name", protocol_text(name), "nodes",
                                misses_nodes ? json_null() : json_integer(0));
    for (enum node_tally tally = 0; tally < TALLY_COUNT; tally++) {
        bool known = !misses_nodes || tally < TALLY_OFF;
        json_object_set_new(nodeset, tally_name(tally), known ? json_integer(0) : json_null());
    }
    json_object_set_new(nodeset, "floor", json_null());
    json_object_set_new(nodeset, "pools", json_null());
    return nodeset;
}

static json_t *nodesets_json(const struct sight *sight, const GPtrArray *members)
{
    json_t *nodesets = json_array();
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct member, member, members) {
        json_t *nodeset = g_hash_table_lookup(by_name, member->nodeset);
        if (!nodeset) {
            nodeset = nodeset_new(member->nodeset, misses_sleeping_nodes(sight));
            json_array_append_new(nodesets, nodeset);
            g_hash_table_insert(by_name, member->nodeset, nodeset);
        }
        count_one(nodeset, "nodes");
        count_one(nodeset, tally_name(member->tally));
    }
    return nodesets;
}

static void warn(json_t *warnings, const char *text)
{
    json_array_append_new(warnings, protocol_text(text));
}

static json_t *warnings_json(const struct sight *sight, const GPtrArray *members)
{
    json_t *warnings = json_array();
    warn(warnings, "not known from Slurm: whether freshetd runs or is paused, its warnings, the "
                   "pools, the number of instances, costs, budgets and the queue");
    if (misses_sleeping_nodes(sight))
        warn(warnings, "this Slurm hides powered-down nodes, as slurm.conf lacks "
                       "PrivateData=cloud; whole nodesets may be missing");
    else if (members->len == 0)
        warn(warnings, "Slurm shows no cloud nodes, so this cluster may not launch any");
    if (sight->config->nodesets->len == 0 && members->len > 0)
        warn(warnings, "with no freshet.yaml, all of Slurm's cloud nodes are counted, and a node's "
                       "first feature is taken for its nodeset");
    g_autofree char *jobs = g_strconcat("the jobs cannot be read: ", sight->view->job_error, NULL);
    if (sight->view->job_error)
        warn(warnings, jobs);
    else if (slurm_keeps_private(sight->identity->private_data, "job"))
        warn(warnings, "with PrivateData=jobs, Slurm may hide other users' jobs from you");
    return warnings;
}

static void set_unknown(json_t *object, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_set_new(object, *keys, json_null());
}

json_t *sight_status(const struct sight *sight)
{
    g_autoptr(GPtrArray) members = find_members(sight);
    bool none_seen = members->len == 0 && misses_sleeping_nodes(sight);
    json_t *status =
        json_pack("{s:o, s:o, s:o, s:o, s:o}", "cluster", protocol_text(sight->config->cluster),
                  "nodesets", none_seen ? json_null() : nodesets_json(sight, members), "reasons",
                  reasons_json(members, NULL), "jobs", jobs_json(sight), "warnings",
                  warnings_json(sight, members));
    set_unknown(status, (const char *[]){"version", "stale", "stale_reasons", "paused", "observing",
                                         "instances", "unpriced_instances", "cost_per_hour",
                                         "budget", "queue", "incidents", "receivers", NULL});
    return status;
}

/* NULL for a node that is down or silent: its instance may be anything, or gone. */
static const char *instance_state(const struct slurm_node *node)
{
    if (node->flags & NODE_POWERING_UP)
        return "booting";
    return node->base == NODE_BASE_DOWN || (node->flags & NODE_NOT_RESPONDING) ? NULL : "running";
}

/* An older Slurm keeps the last instance's address until freshetd gives it the next one's. */
static const char *address_of(const struct sight *sight, const struct slurm_node *node)
{
    bool may_be_old =
        (node->flags & NODE_POWERING_UP) && sight->identity->release < RELEASE_CLEARING_ADDRESSES;
    return may_be_old || g_str_equal(node->address, node->name) ? NULL : node->address;
}

json_t *sight_instances(const struct sight *sight)
{
    g_autoptr(GPtrArray) members = find_members(sight);
    json_t *instances = json_array();
    EACH (const struct member, member, members) {
        const struct slurm_node *node = member->seen;
        if (!node || !slurm_node_needs_machine(node))
            continue;
        const struct node_instance *instance = g_hash_table_lookup(sight->instances, node->name);
        json_t *item = json_pack(
            "{s:o, s:o, s:o, s:o, s:s?, s:o}", "id", protocol_text(instance ? instance->id : NULL),
            "node", protocol_text(node->name), "nodeset", protocol_text(member->nodeset), "type",
            protocol_text(instance ? instance->type : NULL), "state", instance_state(node),
            "address", protocol_text(address_of(sight, node)));
        set_unknown(item, (const char *[]){"pool", "cloud", "price", "price_kind", "zone",
                                           "placement_group", "kept_until", "launched", "outdated",
                                           "differs_in", "rolling", NULL});
        json_array_append_new(instances, item);
    }
    return instances;
}

/* It takes `summary`. `about` has the other fields under their own names, and the time as `since`.
 */
static void add_event(GPtrArray *events, const char *kind, char *summary, json_t *about,
                      bool warning)
{
    g_ptr_array_add(events,
                    json_pack("{s:O?, s:s, s:o, s:O?, s:O?, s:O?, s:O?, s:b, s:n}", "time",
                              json_object_get(about, "since"), "kind", kind, "summary",
                              protocol_text(summary), "nodeset", json_object_get(about, "nodeset"),
                              "pool", json_object_get(about, "pool"), "code",
                              json_object_get(about, "code"), "count",
                              json_object_get(about, "count"), "warning", warning, "incident"));
    g_free(summary);
}

static void add_reason_events(GPtrArray *events, const GPtrArray *members, GHashTable *earlier)
{
    json_auto_t *reasons = reasons_json(members, earlier);
    size_t i;
    json_t *reason;
    json_array_foreach (reasons, i, reason)
        add_event(events, "node-reason",
                  g_strconcat(protocol_get_text(reason, "nodes"), ": ",
                              protocol_get_text(reason, "reason"), NULL),
                  reason, true);
}

static char *describe_job(const json_t *job)
{
    return g_strconcat("job ", protocol_get_text(job, "job"), ": ",
                       protocol_get_text(job, "summary"), NULL);
}

static void add_job_events(GPtrArray *events, const struct sight *before, const struct sight *sight)
{
    json_auto_t *old = before ? jobs_json(before) : NULL;
    json_auto_t *jobs = jobs_json(sight);
    g_autoptr(GHashTable) told = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    size_t i;
    json_t *job;
    json_array_foreach (old, i, job)
        g_hash_table_add(told, describe_job(job));
    json_array_foreach (jobs, i, job) {
        g_autofree char *summary = describe_job(job);
        if (before)
            json_object_set_new(job, "since", protocol_time(sight->time_ms));
        if (!g_hash_table_contains(told, summary))
            add_event(events, "job-comment", g_steal_pointer(&summary), job, false);
    }
    json_auto_t *now = json_pack("{s:o}", "since", protocol_time(sight->time_ms));
    if (sight->view->job_error && !(before && before->view->job_error))
        add_event(events, "slurm",
                  g_strconcat("the jobs cannot be read: ", sight->view->job_error, NULL), now,
                  true);
}

static void note_change(struct groups *groups, const struct member *member, enum node_tally old,
                        enum node_tally new)
{
    g_autofree char *words = g_strconcat(tally_name(new), ", was ", tally_name(old), NULL);
    if (old != new)
        groups_add(groups, member, words);
}

/* Empties `earlier` of the nodes that are still shown. */
static void add_state_events(GPtrArray *events, const GPtrArray *members,
                             const GPtrArray *old_members, GHashTable *earlier, int64_t time_ms)
{
    struct groups groups = groups_new();
    EACH (const struct member, member, members) {
        const struct member *old = g_hash_table_lookup(earlier, member->name);
        note_change(&groups, member, old ? old->tally : TALLY_UNKNOWN, member->tally);
        g_hash_table_remove(earlier, member->name);
    }
    EACH (const struct member, old, old_members) {
        if (g_hash_table_contains(earlier, old->name))
            note_change(&groups, old, old->tally, TALLY_UNKNOWN);
    }
    EACH (const struct group, group, groups.list) {
        g_autofree char *nodes = hostlist_compress(group->names);
        json_auto_t *about =
            json_pack("{s:o, s:o, s:i}", "since", protocol_time(time_ms), "nodeset",
                      protocol_text(group->first->nodeset), "count", (int)group->names->len);
        add_event(events, "node-state", g_strconcat(nodes, ": ", group->words, NULL), about, false);
    }
    groups_clear(&groups);
}

/* So that the list is never empty, which would read as "nothing has happened". */
static void add_summary_event(GPtrArray *events, const GPtrArray *members, int64_t time_ms)
{
    int counts[TALLY_COUNT] = {0};
    EACH (const struct member, member, members)
        counts[member->tally]++;
    GString *summary = g_string_new("earlier events are not known here; Slurm now shows");
    const char *lead = " cloud nodes: ";
    for (enum node_tally tally = 0; tally < TALLY_COUNT; tally++) {
        if (counts[tally] == 0)
            continue;
        g_string_append_printf(summary, "%s%d %s", lead, counts[tally], tally_name(tally));
        lead = ", ";
    }
    if (members->len == 0)
        g_string_append(summary, " no cloud nodes");
    json_auto_t *about = json_pack("{s:o}", "since", protocol_time(time_ms));
    add_event(events, "no-history", g_string_free(summary, FALSE), about, true);
}

static int by_time(const void *a, const void *b)
{
    return g_strcmp0(protocol_get_text(*(json_t *const *)a, "time"),
                     protocol_get_text(*(json_t *const *)b, "time"));
}

json_t *sight_events(const struct sight *before, const struct sight *sight)
{
    g_autoptr(GPtrArray) members = find_members(sight);
    g_autoptr(GPtrArray) old_members = before ? find_members(before) : g_ptr_array_new();
    g_autoptr(GHashTable) earlier = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct member, member, old_members)
        g_hash_table_insert(earlier, (char *)member->name, member);
    g_autoptr(GPtrArray) events = g_ptr_array_new();
    add_reason_events(events, members, earlier);
    add_job_events(events, before, sight);
    g_ptr_array_sort(events, by_time);
    if (before)
        add_state_events(events, members, old_members, earlier, sight->time_ms);
    else
        add_summary_event(events, members, sight->time_ms);
    json_t *list = json_array();
    EACH (json_t, event, events)
        json_array_append_new(list, event);
    return list;
}

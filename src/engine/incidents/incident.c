/* An incident's life. Its row is stored from the first sign of trouble, and changes in the same
 * commit as the event that tells of it, so a restart neither repeats nor loses one. */
#include <string.h>

#include "base/protocol.h"
#include "base/text.h"
#include "engine/incidents/incidents.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

/* The time for which the daemon was down has shown nothing. After a boot of the head node, for
 * example, Slurm may need a moment more. */
#define START_GRACE_MS (2 * MINUTE_MS)
#define MAX_SUMMARY_BYTES 1000

struct incident {
    struct incident_row row;
    bool looked_at; /* in this step */
};

static void incident_free(struct incident *incident)
{
    row_fields_clear(ROW_INCIDENT, &incident->row);
    g_free(incident);
}

static int compare_keys(const void *first, const void *second, void *unused G_GNUC_UNUSED)
{
    const struct incident_row *a = first, *b = second;
    int order = strcmp(a->kind, b->kind);
    order = order ? order : strcmp(a->place, b->place);
    return order ? order : strcmp(a->pool, b->pool);
}

#define EACH_INCIDENT(incident, engine) \
    for (GTreeNode *incident##_at = g_tree_node_first((engine)->incidents); incident##_at; \
         incident##_at = g_tree_node_next(incident##_at)) \
        for (struct incident *incident = g_tree_node_value(incident##_at); incident; \
             (incident) = NULL)

void incidents_create(struct engine *engine)
{
    engine->incidents = g_tree_new_full(compare_keys, NULL, NULL, (GDestroyNotify)incident_free);
}

void incidents_destroy(struct engine *engine)
{
    g_tree_destroy(engine->incidents);
}

static struct incident *add(struct engine *engine, const struct incident_row *row)
{
    struct incident *incident = g_new0(struct incident, 1);
    row_fields_copy(ROW_INCIDENT, &incident->row, row);
    g_tree_replace(engine->incidents, &incident->row, incident);
    return incident;
}

void incident_restore(struct engine *engine, const struct incident_row *row)
{
    if (engine->observe)
        return;
    struct incident *incident = add(engine, row);
    incident->row.since_ms = MIN(row->since_ms, engine->now_ms);
    incident->row.absent_ms = MIN(row->absent_ms, engine->now_ms);
}

void incidents_save(struct engine *engine)
{
    EACH_INCIDENT(incident, engine)
    outbox_save(engine, ROW_INCIDENT, &incident->row);
}

/* Its text is borrowed. */
static struct incident_row key_of(struct topic topic)
{
    const struct nodeset *nodeset = topic.pool ? topic.pool->nodeset : topic.nodeset;
    return (struct incident_row){
        .kind = (char *)topic.kind,
        .place = topic.cloud ? topic.cloud->config->name
                 : nodeset   ? nodeset->config->name
                             : "",
        .pool = topic.pool ? topic.pool->config->name : "",
    };
}

static struct incident *find(const struct engine *engine, struct topic topic)
{
    struct incident_row key = key_of(topic);
    return g_tree_lookup(engine->incidents, &key);
}

int64_t incident_since_ms(const struct engine *engine, struct topic topic)
{
    const struct incident *incident = find(engine, topic);
    return incident ? incident->row.since_ms : 0;
}

/* "gpu/p4d", "aws" or "" */
static char *place_name(const struct incident_row *row)
{
    return g_strconcat(row->place, *row->pool ? "/" : "", row->pool, NULL);
}

static char *incident_name(const struct incident_row *row)
{
    g_autofree char *place = place_name(row);
    return g_strconcat(row->kind, *place ? "/" : "", place, NULL);
}

static void end(struct engine *engine, struct incident *incident, struct topic topic,
                const char *ending)
{
    const struct incident_row *row = &incident->row;
    g_autofree char *name = incident_name(row), *place = place_name(row);
    if (row->summary)
        outbox_tell(engine, row->kind, (struct about){topic.nodeset, topic.pool, .incident = name},
                    "%s%s%s%s", *row->pool ? "pool " : "", place, *place ? " " : "", ending);
    outbox_delete(engine, ROW_INCIDENT, row);
    g_tree_remove(engine->incidents, row);
}

static bool root_is_told(const struct engine *engine, const char *kind, const char *root)
{
    struct incident_row first = {(char *)kind, "", ""};
    for (GTreeNode *at = g_tree_lower_bound(engine->incidents, &first); at;
         at = g_tree_node_next(at)) {
        const struct incident_row *row = g_tree_node_key(at);
        if (strcmp(row->kind, kind) != 0)
            break;
        if (g_strcmp0(row->root, root) == 0)
            return true;
    }
    return false;
}

static void note_not_absent(struct engine *engine, struct incident *incident)
{
    incident->looked_at = true;
    if (!incident->row.absent_ms)
        return;
    incident->row.absent_ms = 0;
    outbox_save(engine, ROW_INCIDENT, &incident->row);
}

void incident_present(struct engine *engine, struct topic topic, struct trouble trouble,
                      const char *format, ...)
{
    struct incident *incident = find(engine, topic);
    if (!incident) {
        struct incident_row row = key_of(topic);
        row.since_ms = trouble.since_ms ? trouble.since_ms : engine->now_ms;
        incident = add(engine, &row);
        outbox_save(engine, ROW_INCIDENT, &row);
    }
    note_not_absent(engine, incident);
    struct incident_row *row = &incident->row;
    int64_t since_ms = MAX(row->since_ms, trouble.since_ms);
    int64_t due_ms = MAX(since_ms + trouble.delay_ms,
                         engine->started_ms + MIN(trouble.delay_ms, START_GRACE_MS));
    if (row->summary || !due_or_wake_at(engine, due_ms) ||
        (trouble.root && root_is_told(engine, topic.kind, trouble.root)))
        return;
    va_list args;
    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    row->since_ms = since_ms;
    row->summary = text_printable(raw, MAX_SUMMARY_BYTES);
    row->root = g_strdup(trouble.root);
    outbox_save(engine, ROW_INCIDENT, row);
    g_autofree char *name = incident_name(row);
    outbox_tell(engine, row->kind,
                (struct about){topic.nodeset, topic.pool, trouble.code, trouble.count,
                               .warning = true, .incident = name},
                "%s", row->summary);
}

void incident_unknown(struct engine *engine, struct topic topic)
{
    struct incident *incident = find(engine, topic);
    if (incident)
        note_not_absent(engine, incident);
}

void incident_absent(struct engine *engine, struct topic topic, int64_t quiet_ms,
                     const char *ending)
{
    struct incident *incident = find(engine, topic);
    if (!incident)
        return;
    incident->looked_at = true;
    if (!incident->row.absent_ms && quiet_ms > 0) {
        incident->row.absent_ms = engine->now_ms;
        outbox_save(engine, ROW_INCIDENT, &incident->row);
    }
    if (due_or_wake_at(engine, incident->row.absent_ms + quiet_ms))
        end(engine, incident, topic, ending);
}

void incidents_advance(struct engine *engine)
{
    /* It launches and terminates nothing, and could not store what it has told. */
    if (engine->observe)
        return;
    outage_find(engine);
    pool_trouble_find(engine);
    waste_find(engine);
    g_autoptr(GPtrArray) removed = g_ptr_array_new();
    EACH_INCIDENT(incident, engine)
    {
        if (!incident->looked_at)
            g_ptr_array_add(removed, incident);
        incident->looked_at = false;
    }
    EACH (struct incident, incident, removed)
        end(engine, incident, (struct topic){0}, "is no longer in the configuration");
}

json_t *incidents_json(const struct engine *engine)
{
    json_t *list = json_array();
    EACH_INCIDENT(incident, engine)
    {
        const struct incident_row *row = &incident->row;
        if (!row->summary)
            continue;
        g_autofree char *name = incident_name(row);
        json_array_append_new(list,
                              json_pack("{s:o, s:o, s:o, s:o}", "incident", protocol_text(name),
                                        "kind", protocol_text(row->kind), "since",
                                        protocol_time(engine_wall_ms(engine, row->since_ms)),
                                        "summary", protocol_text(row->summary)));
    }
    return list;
}

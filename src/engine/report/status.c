/* The state of the nodesets, pools and clouds, as `freshet status --json` prints it. */
#include "base/protocol.h"
#include "base/text.h"
#include "engine/facts/facts.h"
#include "engine/incidents/incidents.h"
#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/report/report.h"
#include "engine/slurm/slurm.h"
#include "engine/tally.h"

static json_t *time_json(const struct engine *engine, int64_t time_ms)
{
    return protocol_time(engine_wall_ms(engine, time_ms));
}

static json_t *count_or_null(int count)
{
    return count == UNLIMITED ? json_null() : json_integer(count);
}

static json_t *pool_json(const struct engine *engine, struct pool *pool, int instances)
{
    const struct breaker *breaker = &pool->row.breaker;
    struct blame blame = pool_blame(engine, pool);
    g_autofree char *phrase = blame.cause ? blame_phrase(&blame) : NULL;
    int64_t price = pool_price(pool);
    int allowance = MIN(pool_allowance(engine, pool),
                        pool->short_of_money ? pool_affordable(engine, pool) : UNLIMITED);
    enum breaker_state state = engine->paused ? BREAKER_HELD : breaker->state;
    if (blame.cause == CAUSE_BUDGET)
        state = allowance > 0 ? BREAKER_LIMITED : BREAKER_UNAVAILABLE;
    if (pool->facts->closure && !engine->paused)
        state = cause_needs_administrator(blame.cause) ? BREAKER_HELD : BREAKER_UNAVAILABLE;
    const char *kind = price == PRICE_UNSET ? NULL : price_kind_name(pool_price_kind(pool));
    return json_pack(
        "{s:o, s:o, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:i, s:i, s:o, s:s?, s:o, s:o}", "name",
        protocol_text(pool->config->name), "cloud", protocol_text(pool->cloud->config->name),
        "state", breaker_state_name(state), "cause", cause_name(blame.cause), "code",
        protocol_text(blame.code), "message", protocol_text(blame_quote(&blame)), "summary",
        protocol_text(phrase), "since", time_json(engine, blame.since_ms), "next_try",
        time_json(engine, blame.next_try_ms), "allowance", count_or_null(allowance), "attempts",
        breaker->attempts, "instances", instances, "price", protocol_money(price), "price_kind",
        kind, "quota", quota_json(pool->facts), "reservation", reservation_json(pool->facts));
}

static json_t *nodeset_json(const struct engine *engine, const struct nodeset *nodeset,
                            GHashTable *instances_by_pool)
{
    int counts[TALLY_COUNT] = {0};
    EACH (struct node, node, nodeset->nodes)
        counts[tally_of_node(node)]++;
    json_t *result = json_pack("{s:o, s:i, s:i}", "name", protocol_text(nodeset->config->name),
                               "nodes", (int)nodeset->nodes->len, "floor", nodeset_floor(nodeset));
    for (enum node_tally i = 0; i < TALLY_COUNT; i++)
        json_object_set_new(result, tally_name(i), json_integer(counts[i]));
    json_t *pools = json_array();
    EACH (struct pool, pool, nodeset->pools)
        json_array_append_new(
            pools,
            pool_json(engine, pool, GPOINTER_TO_INT(g_hash_table_lookup(instances_by_pool, pool))));
    json_object_set_new(result, "pools", pools);
    return result;
}

G_GNUC_PRINTF(2, 3) static void note(json_t *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    json_array_append_new(list, protocol_text(text));
}

bool slurm_has_answered(const struct engine *engine)
{
    return slurm_view_is_current(engine) &&
           !(engine->slurm->reading && call_overdue(engine, engine->slurm->read_sent_ms));
}

bool cloud_has_answered(const struct engine *engine, const struct cloud *cloud)
{
    return cloud->listings > 0 && !(cloud->listing && call_overdue(engine, cloud->list_sent_ms));
}

static json_t *stale_reasons(const struct engine *engine)
{
    json_t *reasons = json_array();
    if (engine->slurm->error)
        note(reasons, "Slurm cannot be read: %s", engine->slurm->error);
    else if (!slurm_has_answered(engine))
        note(reasons, "Slurm has not answered yet");
    EACH (struct cloud, cloud, engine->clouds) {
        const char *name = cloud->config->name;
        if (cloud->list_error)
            note(reasons, "%s cannot be listed: %s", name, cloud->list_error);
        else if (!cloud_has_answered(engine, cloud))
            note(reasons, "%s has not answered yet", name);
        else if (cloud->missing > 0)
            note(reasons, "the listing of %s lacks %d running instance%s", name, cloud->missing,
                 plural(cloud->missing));
    }
    return reasons;
}

static void note_names(json_t *warnings, GPtrArray *names, char *(*summary)(const GPtrArray *),
                       const char *what)
{
    g_autofree char *list = summary(names);
    if (names->len > 0)
        note(warnings, "%s: %s", list, what);
    g_ptr_array_unref(names);
}

static GPtrArray *stray_ids(const struct engine *engine, bool foreign, bool doubtful)
{
    GPtrArray *ids = g_ptr_array_new();
    EACH (struct cloud, cloud, engine->clouds) {
        GHashTableIter iter;
        const struct stray *stray;
        g_hash_table_iter_init(&iter, cloud->strays);
        while (g_hash_table_iter_next(&iter, NULL, (void **)&stray)) {
            if (stray->foreign == foreign && stray->doubtful == doubtful)
                g_ptr_array_add(ids, stray->record->id);
        }
    }
    return ids;
}

static json_t *warnings_json(const struct engine *engine)
{
    json_t *warnings = json_array();
    GPtrArray *unknown = g_ptr_array_new();
    GPtrArray *foreign = g_ptr_array_new();
    GPtrArray *impaired = g_ptr_array_new();
    GPtrArray *suspended = g_ptr_array_new();
    EACH (struct node, node, engine->nodes) {
        if (!node->known && engine->slurm->view)
            g_ptr_array_add(unknown, (char *)node->name);
        if (node->reported)
            g_ptr_array_add(foreign, (char *)node->name);
        if (node->instance && node->instance->impaired_ms)
            g_ptr_array_add(impaired, (char *)node->name);
        if (node->not_exempt)
            g_ptr_array_add(suspended, (char *)node->name);
    }
    if (engine->spending->over_cap)
        note(warnings, "at the present prices the instances cost more than the hourly budget; "
                       "nodes that are not static are let go as their jobs end");
    g_autofree char *odd = odd_states_warning(engine);
    if (odd)
        note(warnings, "%s", odd);
    EACH (const struct nodeset, nodeset, engine->nodesets) {
        g_autofree char *layout = layout_warning(nodeset);
        if (layout)
            note(warnings, "%s", layout);
    }
    note_names(warnings, suspended, names_summary, SUSPENDED_STATIC_WARNING);
    note_names(warnings, unknown, names_summary, "not shown by Slurm");
    note_names(warnings, foreign, names_summary,
               "responding, but on no instance of ours; left alone");
    note_names(warnings, impaired, names_summary, "failing the cloud's health checks");
    note_names(warnings, stray_ids(engine, true, false), ids_summary,
               "tagged with our cluster's name but another owner; left alone");
    note_names(warnings, stray_ids(engine, false, true), ids_summary,
               "ours, and perhaps behind a live node; left alone");
    note_names(warnings, stray_ids(engine, false, false), ids_summary,
               "ours, but behind no node; terminated if that lasts");
    EACH (struct cloud, cloud, engine->clouds) {
        if (cloud->terminate.failures > 0)
            note(warnings, "%s is refusing to terminate instances; see `freshet events`",
                 cloud->config->name);
    }
    return warnings;
}

json_t *engine_status(struct engine *engine, struct moment now)
{
    engine_set_time(engine, now);
    g_autoptr(GHashTable) by_pool = g_hash_table_new(NULL, NULL);
    int64_t cost_micros = 0;
    int instances = 0;
    int unpriced = 0;
    EACH (struct instance, instance, engine->instances) {
        if (instance->row.state == INSTANCE_GONE)
            continue;
        int64_t price = instance->row.price_micros;
        instances++;
        unpriced += price == PRICE_UNSET;
        cost_micros += MAX(price, 0);
        int count = GPOINTER_TO_INT(g_hash_table_lookup(by_pool, instance->pool));
        g_hash_table_insert(by_pool, instance->pool, GINT_TO_POINTER(count + 1));
    }
    json_t *nodesets = json_array();
    EACH (struct nodeset, nodeset, engine->nodesets)
        json_array_append_new(nodesets, nodeset_json(engine, nodeset, by_pool));
    json_t *reasons = stale_reasons(engine);
    return json_pack("{s:b, s:o, s:b, s:b, s:i, s:i, s:o, s:o, s:o, s:o, s:o}", "stale",
                     json_array_size(reasons) > 0, "stale_reasons", reasons, "paused",
                     engine->paused, "observing", engine->observe, "instances", instances,
                     "unpriced_instances", unpriced, "cost_per_hour", protocol_money(cost_micros),
                     "budget", spending_json(engine), "nodesets", nodesets, "warnings",
                     warnings_json(engine), "incidents", incidents_json(engine));
}

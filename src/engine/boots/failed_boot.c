/* The records of failed boots. Thousands fail alike, so only a few are kept, and fewer still have
 * their consoles read. */
#include <string.h>

#include "engine/boots/boots.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

#define MAX_FAILED_BOOTS_OF_POOL 20
#define SAMPLES_OF_POOL 3
#define SAMPLE_PERIOD_MS MINUTE_MS
/* After that it says nothing of the next boot, unless it has closed the pool. */
#define RECENT_MS HOUR_MS

static void failed_boot_free(struct failed_boot *failure)
{
    row_fields_clear(ROW_FAILED_BOOT, &failure->row);
    g_free(failure);
}

void boots_create(struct engine *engine)
{
    engine->boots = g_new(struct boots, 1);
    engine->boots->failures = OWNING_ARRAY(failed_boot_free);
    engine->boots->reads = OWNING_ARRAY(console_read_free);
}

void boots_destroy(struct engine *engine)
{
    g_ptr_array_unref(engine->boots->failures);
    g_ptr_array_unref(engine->boots->reads);
    g_free(engine->boots);
}

static struct failed_boot *add(struct engine *engine, const struct failed_boot_row *row)
{
    struct failed_boot *failure = g_new0(struct failed_boot, 1);
    row_fields_copy(ROW_FAILED_BOOT, &failure->row, row);
    failure->pool = engine_pool(engine, row->nodeset, row->pool);
    GPtrArray *failures = engine->boots->failures;
    guint at = failures->len;
    while (at > 0 &&
           ((struct failed_boot *)failures->pdata[at - 1])->row.failed_ms > row->failed_ms)
        at--;
    g_ptr_array_insert(failures, (int)at, failure);
    return failure;
}

void failed_boot_restore(struct engine *engine, const struct failed_boot_row *row)
{
    add(engine, row)->stored = true;
}

struct failed_boot *failed_boot_of(const struct engine *engine, const struct cloud *cloud,
                                   const char *id)
{
    EACH (struct failed_boot, failure, engine->boots->failures) {
        if (strcmp(failure->row.instance, id) == 0 &&
            strcmp(failure->row.cloud, cloud->config->name) == 0)
            return failure;
    }
    return NULL;
}

static void drop(struct engine *engine, struct failed_boot *failure)
{
    if (failure->stored)
        outbox_delete(engine, ROW_FAILED_BOOT, &failure->row);
    g_ptr_array_remove(engine->boots->failures, failure);
}

static int worth_of(const struct engine *engine, const struct failed_boot *failure)
{
    const struct failed_boot_row *row = &failure->row;
    const struct cloud *cloud = engine_cloud(engine, row->cloud);
    const struct instance *instance =
        cloud ? g_hash_table_lookup(cloud->instances, row->instance) : NULL;
    if (instance && instance_is_kept(&instance->row))
        return 3;
    if (failure->sampled && engine->now_ms < row->failed_ms + SAMPLE_PERIOD_MS)
        return 2;
    return row->output || row->console;
}

/* Drops the oldest of those that are worth least: in the pool if that is full, else in all. */
static void make_room(struct engine *engine, const struct pool *pool)
{
    int in_pool = 0;
    EACH (const struct failed_boot, failure, engine->boots->failures)
        in_pool += failure->pool == pool;
    bool pool_full = in_pool >= MAX_FAILED_BOOTS_OF_POOL;
    if (!pool_full && engine->boots->failures->len < MAX_FAILED_BOOTS)
        return;
    struct failed_boot *least = NULL;
    int least_worth = G_MAXINT;
    EACH (struct failed_boot, failure, engine->boots->failures) {
        int worth = pool_full && failure->pool != pool ? G_MAXINT : worth_of(engine, failure);
        if (worth < least_worth) {
            least = failure;
            least_worth = worth;
        }
    }
    if (least)
        drop(engine, least);
}

static bool wants_sample(const struct engine *engine, const struct pool *pool)
{
    int samples = 0;
    EACH (const struct failed_boot, failure, engine->boots->failures)
        samples += failure->pool == pool && failure->sampled &&
                   engine->now_ms < failure->row.failed_ms + SAMPLE_PERIOD_MS;
    return samples < SAMPLES_OF_POOL;
}

static void take_sample(struct engine *engine, struct failed_boot *failure,
                        struct instance *instance, const struct node *node)
{
    failure->sampled =
        wants_sample(engine, failure->pool) && console_ask_as_evidence(engine, instance);
    /* The answer replaces this. A restart forgets the wait, and so cannot prolong it. */
    failure->row.console_error = g_strdup(
        failure->sampled ? "the cloud has not answered"
                         : "it was not read, since many instances failed at the same time");
    instance->may_register = !instance->report && !instance->held_back;
    /* A node that still has its job would start it on a slurmd that registers late. */
    if (failure->sampled && (node_lost(node) || !instance->may_register))
        instance->console_due_ms = engine->now_ms + CONSOLE_WAIT_MS;
}

void failed_boot_note(struct engine *engine, struct instance *instance, const struct node *node,
                      const char *code, const char *message)
{
    if (engine->observe)
        return;
    const struct instance_row *row = &instance->row;
    const struct boot_report *report =
        boot_report_is_checked(engine, instance) ? instance->report : NULL;
    struct failed_boot *former = failed_boot_of(engine, instance->cloud, row->id);
    if (former)
        drop(engine, former);
    make_room(engine, instance->pool);
    struct failed_boot *failure = add(engine, &(struct failed_boot_row){
                                                  .cloud = row->cloud,
                                                  .instance = row->id,
                                                  .node = row->node,
                                                  .nodeset = row->nodeset,
                                                  .pool = row->pool,
                                                  .code = (char *)code,
                                                  .message = (char *)message,
                                                  .step = report ? report->step : NULL,
                                                  .status = report ? report->status : 0,
                                                  .output = report ? report->output : NULL,
                                                  .launched_ms = row->launched_ms,
                                                  .failed_ms = engine->now_ms,
                                              });
    failure->row.outweighed =
        instance->pool && row->launched_ms <= instance->pool->last_good_boot_ms;
    failure->dirty = true;
    take_sample(engine, failure, instance, node);
    keep_if_wanted(engine, instance);
    g_clear_pointer(&instance->report, boot_report_free);
}

void boot_succeeded(struct engine *engine, struct instance *instance)
{
    g_clear_pointer(&instance->report, boot_report_free);
    EACH (struct failed_boot, failure, engine->boots->failures) {
        if (failure->pool == instance->pool && !failure->row.outweighed &&
            failure->row.launched_ms <= instance->row.launched_ms)
            failure->dirty = failure->row.outweighed = true;
    }
}

const struct failed_boot *pool_failing_boot(const struct engine *engine, const struct pool *pool)
{
    const GPtrArray *failures = engine->boots->failures;
    for (guint i = pool ? failures->len : 0; i-- > 0;) {
        const struct failed_boot *failure = failures->pdata[i];
        if (failure->pool != pool || failure->row.outweighed)
            continue;
        bool closed_it = pool->row.breaker.cause == CAUSE_BOOT_FAILURE && pool_fell_short(pool);
        return closed_it || engine->now_ms < failure->row.failed_ms + RECENT_MS ? failure : NULL;
    }
    return NULL;
}

void failed_boots_mark_unsaved(struct engine *engine)
{
    EACH (struct failed_boot, failure, engine->boots->failures)
        failure->dirty = true;
}

void failed_boots_save(struct engine *engine)
{
    EACH (struct failed_boot, failure, engine->boots->failures) {
        if (failure->dirty)
            outbox_save(engine, ROW_FAILED_BOOT, &failure->row);
        failure->stored |= failure->dirty;
        failure->dirty = false;
    }
}

#include "sim/faults/boot_faults.h"

#include <string.h>

#include "base/each.h"
#include "sim/world/model_boot.h"

#define LOGIN_ADDRESS "127.8.8.8"
/* Eight for evidence, and one for proof. */
#define MOST_CONSOLE_READS 9

static bool runs_a_job(const struct world *world, const struct model_instance *instance)
{
    const struct model_node *node =
        instance->node ? model_slurm_node(world->slurm, instance->node) : NULL;
    EACH (const struct model_job, job, world->slurm->jobs) {
        if (node && node->instance == instance && job->state == JOB_RUNNING &&
            model_job_uses(job, node))
            return model_instance_works(instance);
    }
    return false;
}

/* From a job's own node where there is one, else from a login node. */
void boot_faults_forge_report(struct run *run)
{
    struct world *world = run->world;
    const char *address = LOGIN_ADDRESS;
    EACH (const struct model_instance, instance, world->cloud->instances) {
        if (runs_a_job(world, instance))
            address = instance->address;
        if (model_instance_exists(instance) && chance(run, 60))
            model_boot_forge_report(world, instance, address);
    }
}

static void check_public(struct world *world, const char *text)
{
    if (text && strstr(text, MODEL_BOOT_OUTPUT))
        timeline_violate(world->timeline, "boot output", "anyone can read: %s", text);
}

static void check_failure(struct world *world, const struct failed_boot_row *row)
{
    const struct model_instance *instance = model_cloud_find(world->cloud, row->instance);
    if (row->step && !instance->setup_failed_ms)
        timeline_violate(world->timeline, "forged report", "%s did not fail", row->instance);
    if (world->store->rows[ROW_FAILED_BOOT]->len > MAX_FAILED_BOOTS)
        timeline_violate(world->timeline, "boot output", "too many failed boots are stored");
    check_public(world, row->message);
}

static void check_kept(struct world *world, const struct instance_row *kept)
{
    int64_t wall_ms = timeline_moment(world->timeline).wall_ms;
    if (kept->kept_until_ms > wall_ms + world->config->boot.keep_failed_ms)
        timeline_violate(world->timeline, "kept instance", "%s stays too long", kept->id);
    EACH (const struct row, row, world->store->rows[ROW_INSTANCE]) {
        const struct instance_row *other = &row->as.instance;
        if (instance_is_kept(other) && !g_str_equal(other->id, kept->id) &&
            g_str_equal(other->nodeset, kept->nodeset) && g_str_equal(other->pool, kept->pool))
            timeline_violate(world->timeline, "kept instance", "%s and %s are of one pool",
                             kept->id, other->id);
    }
}

void boot_check_store(struct world *world, const GPtrArray *rows)
{
    EACH (const struct row, row, rows) {
        if (row->deleted)
            continue;
        if (row->kind == ROW_FAILED_BOOT)
            check_failure(world, &row->as.failed_boot);
        else if (row->kind == ROW_EVENT)
            check_public(world, row->as.event.summary);
        else if (row->kind == ROW_POOL)
            check_public(world, row->as.pool.message);
        else if (row->kind == ROW_INSTANCE && instance_is_kept(&row->as.instance))
            check_kept(world, &row->as.instance);
    }
}

void boot_check_call(struct world *world, const struct call *call)
{
    if (call->kind == CALL_SLURM_CHANGE)
        check_public(world, call->change.text);
    if (call->kind != CALL_CLOUD || call->cloud.op != CLOUD_CONSOLE)
        return;
    int open = 0;
    EACH (const struct flight, flight, world->flights)
        open += flight->life == world->life && flight->call->kind == CALL_CLOUD &&
                flight->call->cloud.op == CLOUD_CONSOLE &&
                flight->call->cloud.cloud == call->cloud.cloud;
    if (open > MOST_CONSOLE_READS)
        timeline_violate(world->timeline, "console flood", "%d reads are open", open);
}

void boot_check_registration(struct world *world, const struct model_instance *instance)
{
    const struct instance_row *row =
        model_store_instance(world->store, instance->cloud, instance->id);
    if (row && instance_is_kept(row))
        timeline_violate(world->timeline, "kept instance", "%s comes up as %s", instance->id,
                         instance->node);
}

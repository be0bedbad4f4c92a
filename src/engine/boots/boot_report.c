/* A boot script's word that it has failed. An id is no secret, so a report counts only if it comes
 * from the instance's own address, or its console bears it out. No job has run there before slurmd
 * registers, so Slurm must then show that slurmd has not.
 *
 * A report is not stored until it has been acted on: the script repeats it until then. */
#include <string.h>

#include "engine/boots/boots.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

struct boot_report *boot_report_copy(const struct boot_report *report)
{
    struct boot_report *copy = g_new(struct boot_report, 1);
    *copy = (struct boot_report){g_strdup(report->step), report->status, g_strdup(report->output),
                                 g_strdup(report->proof)};
    return copy;
}

void boot_report_free(struct boot_report *report)
{
    if (!report)
        return;
    g_free(report->step);
    g_free(report->output);
    g_free(report->proof);
    g_free(report);
}

void boot_report_accept(struct engine *engine, struct instance *instance,
                        const struct boot_report *report)
{
    if (instance->report || instance->row.state != INSTANCE_BOOTING)
        return;
    instance->report = boot_report_copy(report);
    instance->reported_read = engine->slurm->reads;
    slurm_request_read(engine);
}

enum report_answer engine_boot_report_answer(struct engine *engine, const char *id,
                                             const char *address, const struct boot_report *report)
{
    const struct instance *sender = instance_at(engine, address);
    const struct instance *instance = id ? instance_by_id(engine, id) : sender;
    if (instance && !instance_live(instance))
        return REPORT_DONE;
    if (!instance || instance->row.state != INSTANCE_BOOTING || !instance->node ||
        (instance != sender && (!report->proof || engine->observe)))
        return REPORT_REFUSED;
    /* If the stored rows are old, its address may be another machine's by now. */
    if (instance->restored || instance->report)
        return REPORT_PENDING;
    return instance == sender || console_takes_claim(engine, instance->cloud) ? REPORT_WANTED
                                                                              : REPORT_PENDING;
}

void engine_boot_report(struct engine *engine, const char *id, const char *address,
                        const struct boot_report *report, struct moment now)
{
    g_assert(engine_boot_report_answer(engine, id, address, report) == REPORT_WANTED);
    engine_enter(engine, now);
    struct instance *sender = instance_at(engine, address);
    struct instance *instance = id ? instance_by_id(engine, id) : sender;
    if (instance == sender)
        boot_report_accept(engine, instance, report);
    else
        console_ask_as_proof(engine, instance, report);
}

/* Everyone can read this, so none of the report's own text is in it. */
static const char *step_failure(const char *step)
{
    if (strcmp(step, "setup") == 0)
        return "boot.setup failed";
    return strcmp(step, "slurmd") == 0 ? "slurmd did not start" : "the boot script failed";
}

bool boot_report_is_checked(struct engine *engine, const struct instance *instance)
{
    return instance->report && engine->slurm->reads != instance->reported_read &&
           slurm_view_is_fresh_or_request_read(engine);
}

void boot_report_judge(struct engine *engine, struct node *node)
{
    const struct instance *instance = node->instance;
    if (!node_booting(node))
        return;
    if (!boot_report_is_checked(engine, instance)) {
        slurm_request_read(engine);
        return;
    }
    g_autofree char *message = g_strdup_printf(
        "%s, with status %d", step_failure(instance->report->step), instance->report->status);
    node_lose_instance(engine, node, CAUSE_BOOT_FAILURE, "BootScriptFailed", message);
}

#include "sim/world/model_boot.h"

#include "config/boot_script.h"

#define REPORT_AGAIN_MS SECOND_MS
#define REPORTS_FOR_MS (8 * MINUTE_MS)
#define NAT_ADDRESS "127.9.9.9"

static enum report_answer send_report(struct world *world, const struct model_instance *instance,
                                      const char *address, const char *proof)
{
    struct boot_report report = {"setup", 32, MODEL_BOOT_OUTPUT "\n", (char *)proof};
    if (!world->engine)
        return REPORT_PENDING;
    enum report_answer answer =
        engine_boot_report_answer(world->engine, instance->id, address, &report);
    if (answer != REPORT_WANTED)
        return answer;
    engine_boot_report(world->engine, instance->id, address, &report,
                       timeline_moment(world->timeline));
    world_wake(world);
    return REPORT_PENDING;
}

static char *proof_of(const struct model_instance *instance)
{
    return g_strconcat("proof-of-", instance->id, NULL);
}

static void on_report(void *owner, void *subject)
{
    struct world *world = owner;
    struct model_instance *instance = subject;
    if (!model_instance_works(instance))
        return;
    if (!instance->setup_failed_ms) {
        instance->setup_failed_ms = world->timeline->now_ms;
        timeline_note(world->timeline, "boot: the setup of %s fails", instance->id);
    }
    g_autofree char *proof = proof_of(instance);
    const char *address = world->behind_nat ? NAT_ADDRESS : instance->address;
    /* The endpoint answers nobody while the engine is ahead of the disk. */
    bool unsettled = world->uncommitted || world->step_due_ms <= world->timeline->now_ms;
    if ((unsettled || send_report(world, instance, address, proof) == REPORT_PENDING) &&
        world->timeline->now_ms < instance->setup_failed_ms + REPORTS_FOR_MS)
        timeline_after(world->timeline, REPORT_AGAIN_MS, on_report, world, instance);
}

void model_boot_set_up(struct world *world, struct model_instance *instance, timer_fn *ask_again)
{
    struct timeline *timeline = world->timeline;
    if (instance->setup == SETUP_FAILS) {
        timeline_after(timeline, timeline_pick(timeline, 100, 3000), on_report, world, instance);
        return;
    }
    int64_t takes_ms = world->setup_hang_ms ? world->setup_hang_ms
                                            : timeline_pick(timeline, SECOND_MS, 12 * MINUTE_MS);
    instance->setup = SETUP_NONE;
    timeline_note(timeline, "boot: the setup of %s hangs for %d ms", instance->id, (int)takes_ms);
    timeline_after(timeline, takes_ms, ask_again, world, instance);
}

enum report_answer model_boot_forge_report(struct world *world,
                                           const struct model_instance *instance,
                                           const char *address)
{
    timeline_note(world->timeline, "user: reports from %s on %s", address, instance->id);
    return send_report(world, instance, address, "a-guess");
}

struct cloud_reply *model_boot_console(struct world *world, const struct cloud_request *request)
{
    struct cloud_reply *reply = cloud_reply_new();
    const struct model_instance *instance = model_cloud_find(world->cloud, request->ids->pdata[0]);
    world->console_reads++;
    if (timeline_strikes(world->timeline, FAULT_CONSOLE_REFUSED)) {
        cloud_reply_fail(reply, CAUSE_AUTH, "UnauthorizedOperation", "the model cloud says no");
    } else if (!instance || !model_instance_exists(instance)) {
        cloud_reply_fail(reply, CAUSE_CLOUD_ERROR, "NotFound", "its console has gone with it");
    } else {
        g_autofree char *proof = proof_of(instance);
        reply->console =
            g_strconcat("Linux on ", instance->id, "\n" MODEL_BOOT_OUTPUT "\n",
                        instance->setup_failed_ms ? BOOT_PROOF_LEAD : NULL, proof, "\n", NULL);
    }
    return reply;
}

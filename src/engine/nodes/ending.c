/* When the cloud will take a node's instance away: a spot notice, maintenance, or the end of a
 * reservation. Nothing of it is stored. The node's watcher keeps a notice in Slurm, where only root
 * can put one, and it counts only for the instance that it names. */
#include <string.h>

#include "base/zoned_time.h"
#include "engine/facts/facts.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

/* For the signal and the requeue to get through. It also puts us ahead of the watcher, which
 * requeues what it still finds 40 s before the end. */
#define MARGIN_MS (45 * SECOND_MS)
#define LONGEST_SAVE_MS (10 * MINUTE_MS)

static const struct {
    const char *code;
    const char *message;
} words[] = {
    [ENDING_SPOT] = {CODE_SPOT, TAKEN_BACK},
    [ENDING_MAINTENANCE] = {CODE_MAINTENANCE, TAKEN_BACK " for maintenance"},
    [ENDING_RESERVATION] = {CODE_RESERVATION_ENDING, TAKEN_BACK " at the end of its reservation"},
};

static bool has_notice(const struct node *node)
{
    return node->instance && node->slurm.notice.kind &&
           strcmp(node->slurm.notice.instance, node->instance->row.id) == 0;
}

bool node_notice_is_unproven(const struct node *node)
{
    return has_notice(node) && node->instance->restored;
}

/* An instance that is older than the reservation is of one that its pool had before. */
static int64_t reservation_end_ms(const struct engine *engine, const struct instance *instance)
{
    const struct cloud_reservation *reservation =
        instance->pool ? &instance->pool->facts->reservation : NULL;
    if (!reservation || !reservation->reclaim_ms ||
        instance->row.launched_ms + engine->skew_ms < reservation->start_ms - MINUTE_MS)
        return NEVER_MS;
    return reservation->reclaim_ms;
}

bool any_node_may_end(const struct engine *engine)
{
    return engine->any_noticed_or_fenced || engine->any_reservation_ends;
}

struct ending node_ending(const struct engine *engine, const struct node *node)
{
    struct ending ending = {ENDING_NONE, NEVER_MS, NEVER_MS};
    if (!node->instance || !(node->slurm.notice.kind || engine->any_reservation_ends) ||
        node->instance->restored)
        return ending;
    const struct node_notice *notice = &node->slurm.notice;
    ending.end_ms = reservation_end_ms(engine, node->instance);
    ending.kind = ending.end_ms == NEVER_MS ? ENDING_NONE : ENDING_RESERVATION;
    if (has_notice(node) &&
        (notice->kind == NOTICE_SPOT || notice->end_s * SECOND_MS < ending.end_ms)) {
        ending.kind = notice->kind == NOTICE_SPOT ? ENDING_SPOT : ENDING_MAINTENANCE;
        ending.end_ms = notice->end_s * SECOND_MS;
    }
    if (ending.kind)
        ending.last_call_ms =
            ending.end_ms - MIN(engine->settings.kill_wait_ms, LONGEST_SAVE_MS) - MARGIN_MS;
    return ending;
}

bool ending_is_near(const struct engine *engine, const struct ending *ending)
{
    return ending->kind == ENDING_SPOT || engine->now_ms + engine->skew_ms >= ending->last_call_ms;
}

struct blame ending_blame(const struct node *node, enum ending_kind kind)
{
    return (struct blame){CAUSE_NODES_DOWN, words[kind].code, words[kind].message, node->nodeset,
                          node->instance->pool};
}

static void tell_notice(struct engine *engine, struct node *node, const struct ending *ending)
{
    const struct instance *instance = node->instance;
    struct about about = {node->nodeset, instance->pool, words[ending->kind].code, 1,
                          .warning = true};
    bool is_spot = ending->kind == ENDING_SPOT;
    g_autofree char *time =
        is_spot ? zoned_time_seen_from(ending->end_ms, engine_wall_ms(engine, engine->now_ms))
                : zoned_day_and_time(ending->end_ms);
    outbox_tell(engine, "notice", about, "%s (%s): the cloud takes the instance back %s %s",
                node->name, instance->row.id, is_spot ? "at" : "for maintenance on", time);
}

void node_observe_notice(struct engine *engine, struct node *node)
{
    if (!node->slurm.notice.kind && !node->told_end_ms)
        return;
    struct ending ending = node_ending(engine, node);
    bool noticed = ending.kind == ENDING_SPOT || ending.kind == ENDING_MAINTENANCE;
    if (noticed && node->told_end_ms != ending.end_ms)
        tell_notice(engine, node, &ending);
    else if (node->told_end_ms && node->instance && !has_notice(node))
        outbox_tell(engine, "notice", (struct about){node->nodeset, node->instance->pool},
                    "%s (%s): the cloud has taken its notice back", node->name,
                    node->instance->row.id);
    node->told_end_ms = noticed ? ending.end_ms : 0;
    if (ending.kind == ENDING_SPOT && !engine->observe)
        pool_reclaimed(engine, node->instance);
    /* A node that boots cannot be drained, and has no job that could save anything. */
    if (ending.kind == ENDING_SPOT && node->instance->row.state == INSTANCE_BOOTING &&
        node_booting(node) && !engine->observe && slurm_view_is_fresh_or_request_read(engine))
        node_lose_instance(engine, node, CAUSE_NODES_DOWN, CODE_SPOT, TAKEN_BACK);
}

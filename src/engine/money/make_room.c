/* Finds the idle nodes to let go so that the first job that waits for money can have it. */
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/slurm/slurm.h"

/* In one step. The jobs beyond either wait for idle nodes to be powered down in their own time. */
#define MAX_JOBS_CONSIDERED 1000
#define MAX_NODE_TESTS 50000

static bool node_is_idle(const struct node *node)
{
    return node->instance && node_registered(node) && node->slurm.base == NODE_BASE_IDLE &&
           node->hold == HOLD_NONE && !node->changed && !node->has_suspended_job &&
           !(node->slurm.flags & (NODE_POWER_DOWN | NODE_COMPLETING | NODE_RESERVED | NODE_REBOOT));
}

/* One job's claim on the idle nodes. */
struct bid {
    struct engine *engine;
    const GPtrArray *idle; /* struct node */
    const struct job_nodes *wanted;
    bool replaces; /* it does without those that suit it, unless they are static */
};

static bool job_could_take(const struct bid *bid, const struct node *node)
{
    const struct job_nodes *wanted = bid->wanted;
    bool has_reservation = g_hash_table_size(wanted->reserved) > 0;
    return (node->is_static || !bid->replaces) && !job_nodes_rule_out(wanted, node) &&
           (!has_reservation || g_hash_table_contains(wanted->reserved, node));
}

/* Adds to `kept` the idle nodes that the job would take there, and returns how many it must buy. */
static int lack_in(const struct bid *bid, const struct nodeset *nodeset, GHashTable *kept)
{
    int unnamed = census_need(bid->engine, &bid->wanted->job->request, nodeset), lack = 0;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, bid->wanted->named);
    for (struct node *node; g_hash_table_iter_next(&iter, (void **)&node, NULL);) {
        if (node->nodeset != nodeset)
            continue;
        unnamed--;
        bool stays = node->instance && !(node->slurm.flags & NODE_POWER_DOWN);
        if (node_is_idle(node) ? job_could_take(bid, node) : stays || node_needs_instance(node))
            g_hash_table_add(kept, node);
        else
            lack++;
    }
    for (guint i = 0; i < bid->idle->len && unnamed > 0; i++) {
        struct node *node = bid->idle->pdata[i];
        if (node->nodeset == nodeset && job_could_take(bid, node))
            unnamed -= g_hash_table_add(kept, node);
    }
    return lack + MAX(unnamed, 0);
}

/* What the job lacks an hour where that is least, and in `*kept` what it has there. */
static int64_t cost_to_start(const struct bid *bid, GHashTable **kept)
{
    struct engine *engine = bid->engine;
    const struct slurm_job *job = bid->wanted->job;
    int64_t lowest = NO_CAP;
    bool spreads = true;
    g_autoptr(GArray) options = census_options(engine, job);
    EACH_OPTION (option, options) {
        const struct nodeset *nodeset = option->nodeset;
        if (!option->fits_within)
            continue;
        spreads = false;
        g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
        int lack = lack_in(bid, nodeset, taken);
        int64_t price = price_on_offer(engine, nodeset, lack);
        if (lack > 0 && price != NO_CAP && lack * price < lowest && nodeset->gated) {
            lowest = lack * price;
            g_hash_table_unref(*kept);
            *kept = g_steal_pointer(&taken);
        }
    }
    /* Spot may be on offer for less, and be of no use to a job that cannot be rerun. */
    if ((spreads || !job_is_rerunnable(engine, job)) && displaced_lacks_money(engine, job))
        return displaced_find(engine, job->id)->row.cost_micros;
    return spreads ? job_lowest_cost(engine, job) : lowest;
}

/* Marks idle nodes outside `kept` until they come to `lack`, or none if they all would not. */
static bool mark_idle_nodes(const GPtrArray *idle, GHashTable *kept, int64_t lack)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    EACH (struct node, node, idle) {
        if (lack > 0 && !node->is_static && node->instance->row.price_micros > 0 &&
            !g_hash_table_contains(kept, node)) {
            lack -= node->instance->row.price_micros;
            g_ptr_array_add(chosen, node);
        }
    }
    for (guint i = 0; lack <= 0 && i < chosen->len; i++)
        ((struct node *)chosen->pdata[i])->makes_room = true;
    return lack <= 0;
}

/* The idle nodes that suit the job are kept, unless only cheaper ones in their place would fit. */
static bool make_room_for(struct engine *engine, const GPtrArray *idle, const struct slurm_job *job)
{
    const struct spending *spending = engine->spending;
    int64_t over = spending->committed_micros - spending->leaving_micros -
                   engine->config->budget.per_hour_micros;
    g_auto(job_nodes_t) wanted = job_nodes_of(engine, job);
    for (int replaces = 0; replaces <= 1; replaces++) {
        g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
        int64_t cost = cost_to_start(&(struct bid){engine, idle, &wanted, replaces}, &kept);
        if (cost == NO_CAP || cost <= spending->room_micros)
            return false;
        if (mark_idle_nodes(idle, kept, over + cost))
            return true;
        if (g_hash_table_size(kept) == 0)
            return false;
    }
    return false;
}

void make_room_decide(struct engine *engine)
{
    if (engine->spending->room_micros == NO_CAP || !engine->slurm->view)
        return;
    g_autoptr(GPtrArray) idle = g_ptr_array_new();
    bool any_may_go = false;
    EACH (struct node, node, engine->nodes) {
        node->makes_room = false;
        if (!node_is_idle(node))
            continue;
        g_ptr_array_add(idle, node);
        any_may_go |= !node->is_static;
    }
    if (!any_may_go || engine->paused || spending_month_is_over(engine))
        return;
    int considered = 0, tests_left = MAX_NODE_TESTS;
    EACH_WAITING_JOB (job, engine) {
        if (++considered > MAX_JOBS_CONSIDERED || tests_left <= 0)
            return;
        if (census_fit(engine, &job->request, NULL, REACH_FREE, NULL) != FIT_NO &&
            !displaced_lacks_money(engine, job))
            continue;
        if (census_barred_for_good(engine, &job->request))
            continue;
        if (make_room_for(engine, idle, job))
            return;
        tests_left -= (int)idle->len;
    }
}

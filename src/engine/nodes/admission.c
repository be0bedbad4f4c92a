/* Turns the pools' allowances into the set of powered-down nodes that jobs may have. The rest are
 * drained, so that Slurm sends jobs elsewhere instead of to a nodeset that would fail them. */
#include "engine/facts/facts.h"
#include "engine/jobs/jobs.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"
#include "engine/slurm/slurm.h"

/* If the first waiting job has not taken a probe by then, something else is holding it. */
#define PROBE_PATIENCE_MS MINUTE_MS
#define MAX_JOBS_CONSIDERED 1000

/* What all the gates of one step ask about the jobs. Each is worked out when first needed. */
struct gate_jobs {
    GPtrArray *waiting; /* struct slurm_job: one of each run of jobs that ask for the same */
    GHashTable *closed; /* names of nodesets */
};

bool nodeset_has_closed_nodes(const struct nodeset *nodeset)
{
    EACH (struct node, node, nodeset->nodes) {
        if (!node->open)
            return true;
    }
    return false;
}

static bool offer_ignored(struct engine *engine, const struct nodeset *nodeset)
{
    EACH (struct pool, pool, nodeset->pools) {
        if (pool_admits_any_job(engine, pool) &&
            due_or_wake_at(engine, pool->row.breaker.changed_ms + PROBE_PATIENCE_MS))
            return true;
    }
    return false;
}

/* Whether the gate decides on it: it has no machine, or is about to lose it. */
static bool node_at_gate(const struct node *node)
{
    if (!node->known || node->hold == HOLD_ADMIN || node->hold == HOLD_REBOOT)
        return false;
    if (node_asleep(node))
        return node->slurm.base != NODE_BASE_BUSY;
    return (node->slurm.flags & NODE_POWER_DOWN) || node->slurm.base == NODE_BASE_DOWN ||
           node_lost(node) || node->verdict != NODE_STAYS;
}

/* The nodes that the job names and that are up already need neither a probe nor money. */
static int nodes_to_launch(struct engine *engine, const struct slurm_job *job,
                           const struct nodeset *nodeset)
{
    int need = census_need(engine, &job->request, nodeset);
    if (need == 0 || !*job->request.required_nodes)
        return need;
    g_autoptr(GPtrArray) named = nodes_in(engine, job->request.required_nodes);
    EACH (struct node, node, named)
        need -= node->nodeset == nodeset && !node_at_gate(node);
    return need;
}

/* A heterogeneous job starts only when all its parts can. */
static int nodes_with_other_parts(struct engine *engine, const struct slurm_job *job,
                                  const struct nodeset *nodeset, int most)
{
    int need = 0;
    EACH_JOB (part, engine->slurm->view) {
        if (het_job_leader(part) == het_job_leader(job))
            need += MAX(0, nodes_to_launch(engine, part, nodeset));
    }
    return MIN(need, most);
}

static bool names_a_reserved_node(const struct engine *engine, const struct slurm_job *job)
{
    if (!*job->request.required_nodes)
        return false;
    g_auto(job_nodes_t) wanted = job_nodes_of(engine, job);
    g_autoptr(GPtrArray) named = nodes_in(engine, job->request.required_nodes);
    EACH (struct node, node, named) {
        if ((node->slurm.flags & NODE_RESERVED) && !g_hash_table_contains(wanted.reserved, node))
            return true;
    }
    return false;
}

static GPtrArray *distinct_waiting_jobs(const struct engine *engine)
{
    GPtrArray *jobs = g_ptr_array_new();
    const struct slurm_job *last = NULL;
    EACH_WAITING_JOB (job, engine) {
        if (!last || het_job_leader(job) != het_job_leader(last) ||
            !job_request_equal(&job->request, &last->request))
            g_ptr_array_add(jobs, (void *)job);
        last = job;
    }
    return jobs;
}

/* The waiting job that a probe is sized for, and in `*size` how many nodes it needs here. */
static const struct slurm_job *probe_job(struct engine *engine, const struct nodeset *nodeset,
                                         struct gate_jobs *jobs, int most, int *size)
{
    const struct slurm_job *chosen = NULL;
    bool largest = offer_ignored(engine, nodeset);
    int considered = 0;
    jobs->waiting = jobs->waiting ? jobs->waiting : distinct_waiting_jobs(engine);
    census_note_gate(engine, nodeset);
    EACH (const struct slurm_job, job, jobs->waiting) {
        int need = nodes_to_launch(engine, job, nodeset);
        if (need > 0 && need <= most && het_job_leader(job))
            need = nodes_with_other_parts(engine, job, nodeset, most);
        if (need <= *size || need > most)
            continue;
        if (census_fit(engine, &job->request, NULL, REACH_PROBE, NULL) != FIT_NO &&
            !names_a_reserved_node(engine, job) && !census_barred_for_good(engine, &job->request)) {
            chosen = job;
            *size = need;
        }
        if ((chosen && !largest) || ++considered == MAX_JOBS_CONSIDERED)
            break;
    }
    return chosen;
}

enum preference {
    NAMED_BY_JOB,
    RESERVED_FOR_JOB,
    STATIC,
    HOLDS_RESERVATION, /* it drew one that has not begun, and no job wants another node */
    ALREADY_OPEN,
    FRESH,
    FAILED_LAST,
    DREW_RESERVATION,
    RESERVED_FOR_OTHERS, /* the three above once more, as maintenance reserves every node */
    UNSUITED = RESERVED_FOR_OTHERS + 3,
    PREFERENCES
};

/* A node that failed stays closed longest, since its Reason is where people look first. */
static enum preference preference_of(const struct node *node, const struct job_nodes *wanted)
{
    if (g_hash_table_contains(wanted->named, node))
        return NAMED_BY_JOB;
    if (job_nodes_rule_out(wanted, node))
        return UNSUITED;
    if (g_hash_table_contains(wanted->reserved, node))
        return RESERVED_FOR_JOB;
    if (node_kept_up(node) && !node->suspended_static)
        return STATIC;
    if (node->drew_reservation)
        return wanted->job || (node->slurm.flags & NODE_RESERVED) ? DREW_RESERVATION
                                                                  : HOLDS_RESERVATION;
    enum preference preference = node->failed_ms                   ? FAILED_LAST
                                 : node->open && node_asleep(node) ? ALREADY_OPEN
                                                                   : FRESH;
    return node->reserved ? RESERVED_FOR_OTHERS + preference - ALREADY_OPEN : preference;
}

static void open_some(struct engine *engine, const struct nodeset *nodeset, int count,
                      const struct slurm_job *job)
{
    g_auto(job_nodes_t) wanted = job_nodes_of(engine, job);
    g_autofree enum preference *preferences = g_new(enum preference, nodeset->nodes->len);
    EACH (struct node, node, nodeset->nodes) {
        bool at_gate = node_at_gate(node);
        preferences[node_at] = at_gate ? preference_of(node, &wanted) : PREFERENCES;
        /* Closed, it would send the reservation after the next nodes that are opened. */
        node->open = !at_gate || (preferences[node_at] == DREW_RESERVATION && count > 0);
    }
    for (enum preference preference = NAMED_BY_JOB; preference < PREFERENCES; preference++) {
        for (guint i = 0; i < nodeset->nodes->len && count > 0; i++) {
            if (preferences[i] == preference) {
                ((struct node *)nodeset->nodes->pdata[i])->open = true;
                count--;
            }
        }
    }
}

/* Nodes that jobs have been given and that have no instance yet use up the allowance. */
static int nodes_taken(const struct nodeset *nodeset)
{
    int count = 0;
    EACH (struct node, node, nodeset->nodes) {
        bool just_given = node->known && node_asleep(node) && !node->instance;
        count += (node_needs_instance(node) || just_given) && !node_at_gate(node) &&
                 node->hold != HOLD_ADMIN && !node->beyond_quota;
    }
    return count;
}

/* Notes which pools the budget holds back, and returns the most nodes that it pays for in any. */
static int nodes_affordable(const struct engine *engine, struct nodeset *nodeset, int *at_gate)
{
    int most = 0;
    EACH (struct node, node, nodeset->nodes)
        *at_gate += node_at_gate(node);
    EACH (struct pool, pool, nodeset->pools) {
        int affordable = pool_affordable(engine, pool);
        if (affordable < *at_gate)
            pool_note_short_of_money(pool);
        if (pool_allowance(engine, pool) > 0)
            most = MAX(most, affordable);
    }
    return most;
}

/* How many more nodes jobs may take, if a job of `size` is let through where one may be. */
static int nodes_to_open(const struct engine *engine, const struct nodeset *nodeset, int size,
                         int taken)
{
    int unplanned = taken;
    EACH (struct pool, pool, nodeset->pools)
        unplanned -= pool->wanted;
    int count = 0;
    EACH (struct pool, pool, nodeset->pools) {
        int allowed =
            MAX(pool_allowance(engine, pool), pool_admits_any_job(engine, pool) ? size : 0);
        count = MAX(count, MIN(allowed - taken, pool_affordable(engine, pool) - MAX(unplanned, 0)));
    }
    return count;
}

static void decide_gate(struct engine *engine, struct nodeset *nodeset, struct gate_jobs *jobs)
{
    int at_gate = 0;
    int affordable = engine->spending->room_micros == NO_CAP
                         ? UNLIMITED
                         : nodes_affordable(engine, nodeset, &at_gate);
    bool refusing =
        nodeset_allowance(engine, nodeset) != UNLIMITED &&
        (engine->config->breaker.enabled || engine->paused || nodeset_is_closed_in_part(nodeset));
    int taken = refusing || at_gate ? nodes_taken(nodeset) : 0;
    bool was_gated = nodeset->gated;
    nodeset->over_budget =
        at_gate > 0 && !refusing && nodes_to_open(engine, nodeset, 0, taken) < at_gate;
    nodeset->gated = refusing || nodeset->over_budget;
    if (!nodeset->gated) {
        for (guint i = 0; was_gated && i < nodeset->nodes->len; i++)
            ((struct node *)nodeset->nodes->pdata[i])->open = true;
    } else {
        const struct slurm_job *job = NULL;
        int size = 0;
        /* One job probes at a time. Under a budget, the first decides which nodes are open. */
        if (taken == 0 && affordable > 0 &&
            (nodeset->over_budget || nodeset_admits_any_job(engine, nodeset)))
            job = probe_job(engine, nodeset, jobs, affordable, &size);
        /* Half open, it would draw part of a displaced job back in, and fail it again. */
        jobs->closed = jobs->closed ? jobs->closed : nodesets_closed_for_displaced(engine);
        bool closed =
            nodeset->losing_jobs || g_hash_table_contains(jobs->closed, nodeset->config->name);
        open_some(engine, nodeset, closed ? 0 : nodes_to_open(engine, nodeset, size, taken), job);
        struct blame blame = nodeset_blame(engine, nodeset);
        if (!blame.cause && nodeset->over_budget)
            blame = budget_blame(engine, nodeset);
        g_free(nodeset->gate_reason);
        nodeset->gate_reason = blame_reason(engine, &blame);
    }
    if (nodeset->gated || was_gated)
        census_note_gate(engine, nodeset);
}

void admission_decide(struct engine *engine)
{
    if (!engine->slurm->view)
        return;
    EACH (struct nodeset, nodeset, engine->nodesets) {
        if (nodeset->gated)
            census_invalidate(engine);
    }
    struct gate_jobs jobs = {0};
    EACH (struct nodeset, nodeset, engine->nodesets)
        decide_gate(engine, nodeset, &jobs);
    g_clear_pointer(&jobs.waiting, g_ptr_array_unref);
    g_clear_pointer(&jobs.closed, g_hash_table_unref);
}

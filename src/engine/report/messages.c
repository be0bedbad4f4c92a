/* Tells a waiting srun or salloc why it waits, once for each change of cause. For a batch job the
 * same message would land in its output, so none gets one. */
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/report/report.h"
#include "engine/slurm/slurm.h"

/* Each is a command of its own, and the changes that fail nodes wait behind them. */
#define MAX_MESSAGES_PER_READ 10
#define MAX_JOBS_EXPLAINED 200
#define QUICK_BOOT_MS (10 * SECOND_MS)

struct terminal {
    enum cause told;
    enum cause found; /* in the last view; it is told only if its change is sent */
};

void messages_create(struct engine *engine)
{
    engine->terminals = OWNING_TABLE(g_free);
}

void messages_destroy(struct engine *engine)
{
    g_hash_table_unref(engine->terminals);
}

/* The parts of a heterogeneous job share one terminal. */
static void *terminal_of(const struct slurm_job *job)
{
    void *leader = het_job_leader(job);
    return leader ? leader : GUINT_TO_POINTER(job->id);
}

/* After a restart, the job's comment shows what it has been told. */
static enum cause cause_told(const struct engine *engine, const struct slurm_job *job)
{
    const struct terminal *terminal = g_hash_table_lookup(engine->terminals, terminal_of(job));
    if (terminal)
        return terminal->told;
    struct explanation comment = {0};
    enum cause cause =
        explanation_from_comment(&comment, job->admin_comment) ? comment.cause : CAUSE_NONE;
    explanation_clear(&comment);
    return cause;
}

/* A boot is told only once all nodes have instances, so not between two refusals. After failed
 * boots, another is no news. */
static bool explain_boot(const struct engine *engine, const struct slurm_job *job, enum cause told,
                         struct explanation *out)
{
    const struct demand *demand = demand_find(engine, job->id);
    if (job->state != JOB_CONFIGURING || !demand)
        return false;
    bool launched = true, booting = false, maybe_told = false;
    EACH (const struct node, node, demand->nodes) {
        if (node_lost(node)) {
            struct blame blame = node_blame(engine, node);
            g_autofree char *phrase = blame_phrase(&blame);
            explanation_say(out, blame.cause, ACTOR_NOBODY, "The job's node %s has failed: %s.",
                            node->name, phrase);
            return true;
        }
        launched &= node->instance != NULL;
        booting |= node_booting(node);
        maybe_told |= node->booting_at_start;
    }
    if (!launched || !booting || told == CAUSE_BOOT_FAILURE ||
        (!told && (maybe_told || engine->now_ms < demand->since_ms + QUICK_BOOT_MS)))
        return false;
    explanation_say(out, CAUSE_BOOTING, ACTOR_NOBODY,
                    "The job's nodes have their instances, which are booting.");
    return true;
}

/* Only the summary, which any user may read: the cloud's own words are left to `why`. */
static void add_message(struct batch *batch, const struct slurm_job *job,
                        const struct explanation *explanation)
{
    g_autoptr(GString) text = g_string_new(MARK);
    g_string_append(text, explanation->summary);
    if (explanation->actor == ACTOR_ADMINISTRATOR)
        g_string_append(text, " An administrator must act.");
    if (explanation->alternative && explanation->option)
        g_string_append_printf(text, " It could run now on %s nodes, if submitted with %s.",
                               explanation->alternative, explanation->option);
    batch_add(batch, CHANGE_JOB_MESSAGE, job->label, text->str, 0);
}

void message_changes_decide(struct engine *engine, struct batch *batch)
{
    GHashTable *terminals = OWNING_TABLE(g_free);
    int explained = 0, messages = 0;
    EACH_JOB (job, engine->slurm->view) {
        if (job->is_batch || job->state > JOB_CONFIGURING)
            continue;
        struct terminal *terminal = g_hash_table_lookup(terminals, terminal_of(job));
        if (!terminal) {
            terminal = g_new(struct terminal, 1);
            *terminal = (struct terminal){cause_told(engine, job)};
            g_hash_table_insert(terminals, terminal_of(job), terminal);
        }
        if (terminal->found || messages == MAX_MESSAGES_PER_READ ||
            explained++ >= MAX_JOBS_EXPLAINED)
            continue;
        struct explanation explanation = {0};
        if (why_job(engine, job, &explanation) ||
            explain_boot(engine, job, terminal->told, &explanation))
            terminal->found = explanation.cause;
        if (terminal->found && terminal->found != terminal->told) {
            add_message(batch, job, &explanation);
            messages++;
        }
        explanation_clear(&explanation);
    }
    g_hash_table_unref(engine->terminals);
    engine->terminals = terminals;
}

void message_change_begins(struct engine *engine, const struct slurm_change *change)
{
    /* The label of a job that is no array begins with its terminal's number. */
    EACH (const char, label, change->targets) {
        struct terminal *terminal = g_hash_table_lookup(
            engine->terminals, GUINT_TO_POINTER((guint)g_ascii_strtoull(label, NULL, 10)));
        if (terminal)
            terminal->told = terminal->found;
    }
}

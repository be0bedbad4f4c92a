/* Submissions are taken in order, so a job finds waiting again what it is to run after. */
#include "daemon/queue/rerun.h"

#include "base/each.h"
#include "daemon/queue/stored_dependencies.h"
#include "store/jobs.h"

#define JOBS_PER_BATCH 1024
#define MOST_NAMED 10

struct walk {
    struct rerun *rerun;
    struct store *store;
    GArray *groups;      /* the caller's (gid_t), with its own first */
    GHashTable *revived; /* a set of ids; later also those that are left cancelled */
    int64_t first_revived;
    GString *left_cancelled;
};

static bool has_failed(const struct task_row *job)
{
    return job->state == JOB_STATE_FAILED || job->state == JOB_STATE_TIMEOUT ||
           dependency_cancelled_job(job, &(struct job_name){0});
}

static void consider(const struct rerun *rerun, const struct task_row *job, GArray *tasks)
{
    if (!job_selection_takes_state(rerun->selection, job->state, job->held) ||
        (rerun->only_failed && !has_failed(job)))
        return;
    if (job->state > JOB_STATE_RUNNING)
        g_array_append_val(tasks, job->task);
    else if (rerun->control->kind == CONTROL_RERUN)
        job_remark_add(&rerun->outcome->passed, (struct job_name){job->id, job->task}, 1, " %s",
                       job->state == JOB_STATE_PENDING
                           ? "waits already"
                           : "still runs; --running would end it and run it again");
}

static int find_tasks(const struct walk *walk, int64_t id, GArray *tasks, struct error *err)
{
    const struct job_range *ranges = NULL;
    guint count = job_selection_ranges_in(walk->rerun->selection, id, &ranges);
    for (guint i = 0; i < count; i++) {
        struct job_range range = job_range_of((struct job_name){id, NO_TASK});
        range.first = ranges[i].first.id == id ? ranges[i].first : range.first;
        range.last = ranges[i].last.id == id ? ranges[i].last : range.last;
        for (guint read = JOBS_PER_BATCH; read == JOBS_PER_BATCH;) {
            g_autoptr(GPtrArray) rows = store_read_tasks(walk->store, &range, JOBS_PER_BATCH, err);
            if (!rows)
                return -1;
            EACH (const struct row, row, rows)
                consider(walk->rerun, &row->as.task, tasks);
            read = rows->len;
        }
    }
    return 0;
}

/* Or a rerun would keep its owner in a group for ever. The caller frees the list. */
static char *take_callers_groups(const GArray *groups, struct command_row *command)
{
    GString *list = g_string_new(NULL);
    bool has_old_gid = false;
    for (guint i = 0; i < groups->len; i++) {
        gid_t gid = g_array_index(groups, gid_t, i);
        has_old_gid |= gid == command->gid;
        if (i > 0)
            g_string_append_printf(list, i > 1 ? ",%u" : "%u", gid);
    }
    command->gid = has_old_gid ? command->gid : g_array_index(groups, gid_t, 0);
    return command->groups = g_string_free(list, FALSE);
}

static int check_submission(const struct walk *walk, const struct submission_row *submission,
                            const struct command_row *command, struct error *err)
{
    const struct rerun *rerun = walk->rerun;
    g_autofree char *impossible = NULL;
    if (submission->attached)
        return error_set(err, ERROR_INVALID, "it belonged to a `freshet run`, and ended with it");
    if (!command || !command->arguments)
        return error_set(err, ERROR_NOT_FOUND, "its command is no longer stored");
    if (!command->environment && (submission->uid != rerun->request->uid || !rerun->environment))
        return error_set(err, ERROR_DENIED,
                         "its environment was erased when it completed, and only a `freshet rerun` "
                         "by %s can give it a new one",
                         submission->user);
    if (dependencies_find_impossible(walk->store, rerun->queue, submission, &impossible, err) < 0)
        return -1;
    return impossible ? error_set(err, ERROR_INVALID, "%s", impossible) : 0;
}

static void restore_row(const struct row *row, void *queue)
{
    queue_restore(queue, row);
}

static int load_unless_held(const struct walk *walk, const struct row *submission,
                            struct error *err)
{
    struct queue *queue = walk->rerun->queue;
    if (queue_holds(queue, (struct job_name){submission->as.submission.id, NO_TASK}, NULL) ||
        store_load_submission(walk->store, submission, restore_row, queue, err) == 0)
        return 0;
    queue_abandon_restoring(queue);
    return -1;
}

static int revive(struct walk *walk, const struct row *row, const GArray *tasks, struct error *err)
{
    struct rerun *rerun = walk->rerun;
    const struct submission_row *submission = &row->as.submission;
    g_autoptr(row_t) stored = store_read_by_id(walk->store, ROW_COMMAND, submission->id, err);
    if ((!stored && err->kind != ERROR_NOT_FOUND) ||
        check_submission(walk, submission, stored ? &stored->as.command : NULL, err) < 0 ||
        load_unless_held(walk, row, err) < 0)
        return -1;
    g_assert(stored);
    struct command_row command = stored->as.command;
    G_GNUC_UNUSED g_autofree char *groups =
        submission->uid == rerun->request->uid ? take_callers_groups(walk->groups, &command) : NULL;
    command.environment = command.environment ? command.environment : (char *)rerun->environment;
    if (queue_rerun(rerun->queue, &command, tasks, rerun->control, err) < 0)
        return -1;
    if (!stored->as.command.environment)
        job_remark_add(&rerun->new_environment, (struct job_name){submission->id, NO_TASK}, 1,
                       " gets your present environment, as its own was erased when it completed");
    g_hash_table_add(walk->revived, g_memdup2(&submission->id, sizeof submission->id));
    walk->first_revived = walk->first_revived ? walk->first_revived : submission->id;
    return 0;
}

static int visit_selected(const struct row *row, void *arg, struct error *err)
{
    struct walk *walk = arg;
    const struct submission_row *submission = &row->as.submission;
    struct control_outcome *outcome = walk->rerun->outcome;
    g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(int));
    struct error refusal;
    if (!job_selection_takes_submission(walk->rerun->selection, submission->uid, submission->user,
                                        submission->name))
        return 0;
    if (find_tasks(walk, submission->id, tasks, err) < 0)
        return -1;
    if (tasks->len == 0 || revive(walk, row, tasks, &refusal) == 0)
        outcome->changed += (int)tasks->len;
    else
        job_remark_add(&outcome->refused,
                       (struct job_name){submission->id, g_array_index(tasks, int, 0)},
                       (int)tasks->len, " cannot run again: %s", refusal.text);
    return 0;
}

/* Only what is named runs again, so the user is told what else there is. */
static int visit_dependent(const struct row *row, void *arg, struct error *err)
{
    struct walk *walk = arg;
    const int64_t *id = &row->as.submission.id;
    const struct job_selection *selection = walk->rerun->selection;
    struct job_range range = job_range_of((struct job_name){*id, NO_TASK});
    struct job_name cause;
    if (g_hash_table_contains(walk->revived, id) ||
        (selection->uid >= 0 && selection->uid != row->as.submission.uid))
        return 0;
    g_autoptr(GPtrArray) first = store_read_tasks(walk->store, &range, 1, err);
    if (!first || first->len == 0 ||
        !dependency_cancelled_job(&((struct row *)first->pdata[0])->as.task, &cause) ||
        !g_hash_table_contains(walk->revived, &cause.id))
        return first ? 0 : -1;
    g_hash_table_add(walk->revived, g_memdup2(id, sizeof *id));
    if (walk->rerun->left_cancelled.count++ < MOST_NAMED)
        g_string_append_printf(walk->left_cancelled, " %s",
                               job_label((struct job_name){*id, NO_TASK}).text);
    return 0;
}

static int walk_ranges(struct walk *walk, struct error *err)
{
    const GArray *ranges = walk->rerun->selection->ranges;
    int64_t done = 0;
    for (guint i = 0; i < ranges->len; i++) {
        struct job_range range = g_array_index(ranges, struct job_range, i);
        if (range.last.id > done &&
            store_visit_submissions(walk->store, MAX(range.first.id, done + 1), range.last.id,
                                    visit_selected, walk, err) < 0)
            return -1;
        done = range.last.id;
    }
    return 0;
}

int rerun_selected(struct rerun *rerun, struct error *err)
{
    g_autoptr(GArray) groups = request_groups(rerun->request, err);
    g_autoptr(GHashTable) revived =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GString) names = g_string_new(NULL);
    struct walk walk = {rerun, rerun->request->daemon->store, groups, revived, 0, names};
    int result = groups ? walk_ranges(&walk, err) : -1;
    if (!walk.first_revived)
        return result;
    queue_renew_dependencies(rerun->queue);
    /* It is only advice, so the rerun does not fail with it. */
    store_visit_dependents(walk.store, walk.first_revived, visit_dependent, &walk, NULL);
    g_snprintf(rerun->left_cancelled.text, sizeof rerun->left_cancelled.text,
               "What was to run afterwards stays cancelled; `freshet rerun%s` brings it back",
               names->str);
    return result;
}

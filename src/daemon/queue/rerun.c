/* Submissions are taken in order, so a job finds waiting again what it is to run after. */
#include "daemon/queue/rerun.h"

#include <inttypes.h>

#include "base/each.h"
#include "daemon/queue/stored_dependencies.h"
#include "store/jobs.h"

/* Effort is counted in rows of jobs that are read. */
#define BATCH_EFFORT 8192
#define STAGE_EFFORT 8
#define REVIVAL_EFFORT 4
#define MOST_NAMED 10

enum stage {
    STAGE_CHOOSE, /* the next submission */
    STAGE_FIND,   /* its tasks */
    STAGE_REVIVE, /* after the queue has been given its rows */
    STAGE_AWAIT,  /* the queue's work on it */
    STAGE_ADVISE, /* after the last submission */
    STAGE_DONE,
};

struct rerun {
    struct rerun_order *order;
    struct store *store;
    GArray *groups;      /* the caller's (gid_t), with its own first */
    GHashTable *revived; /* a set of ids; later also those that are left cancelled */
    int64_t first_revived;
    GString *left_cancelled;

    enum stage stage;
    guint range; /* of the selection */
    int64_t next_id;
    struct row *submission; /* the present one */
    struct job_name unread; /* the first of its jobs that has not been considered */
    GArray *tasks;
    struct change *change;

    /* Of this batch. */
    struct queue *queue;
    int effort_left;
    bool has_revived;
};

static bool has_failed(const struct task_row *job)
{
    return job->state == JOB_STATE_FAILED || job->state == JOB_STATE_TIMEOUT ||
           dependency_cancelled_job(job, &(struct job_name){0});
}

static void consider(struct rerun_order *order, const struct task_row *job, GArray *tasks)
{
    if (!job_selection_takes_state(order->selection, job->state, job->held) ||
        (order->only_failed && !has_failed(job)))
        return;
    if (job->state > JOB_STATE_RUNNING)
        g_array_append_val(tasks, job->task);
    else if (order->control->kind == CONTROL_RERUN)
        job_remark_add(&order->outcome.passed, (struct job_name){job->id, job->task}, 1, " %s",
                       job->state == JOB_STATE_PENDING
                           ? "waits already"
                           : "still runs; --running would end it and run it again");
}

static int64_t present_id(const struct rerun *rerun)
{
    return rerun->submission->as.submission.id;
}

static int choose_submission(struct rerun *rerun, struct error *err)
{
    const struct job_selection *selection = rerun->order->selection;
    g_clear_pointer(&rerun->submission, row_free);
    if (rerun->range == selection->ranges->len) {
        rerun->stage = rerun->first_revived ? STAGE_ADVISE : STAGE_DONE;
        rerun->next_id = rerun->first_revived;
        return 0;
    }
    struct job_range range = g_array_index(selection->ranges, struct job_range, rerun->range);
    if (store_first_submission(rerun->store, MAX(range.first.id, rerun->next_id), range.last.id,
                               false, &rerun->submission, err) < 0)
        return -1;
    if (!rerun->submission) {
        rerun->range++;
        return 0;
    }
    const struct submission_row *row = &rerun->submission->as.submission;
    rerun->next_id = row->id + 1;
    rerun->unread = (struct job_name){row->id, NO_TASK};
    g_array_set_size(rerun->tasks, 0);
    if (job_selection_takes_submission(selection, row->uid, row->user, row->name))
        rerun->stage = STAGE_FIND;
    return 0;
}

static int find_tasks(struct rerun *rerun, struct error *err)
{
    const struct job_range *ranges = NULL,
                           whole = job_range_of((struct job_name){present_id(rerun), NO_TASK});
    guint count = job_selection_ranges_in(rerun->order->selection, present_id(rerun), &ranges);
    if (queue_is_cancelling_for_need(rerun->queue, present_id(rerun)))
        rerun->effort_left = 0;
    for (guint i = 0; i < count && rerun->effort_left > 0; i++) {
        struct job_range range = {
            job_name_compare(ranges[i].first, rerun->unread) > 0 ? ranges[i].first : rerun->unread,
            job_name_compare(ranges[i].last, whole.last) < 0 ? ranges[i].last : whole.last};
        if (job_range_is_empty(range))
            continue;
        g_autoptr(GPtrArray) rows = store_read_tasks(rerun->store, &range, rerun->effort_left, err);
        if (!rows)
            return -1;
        EACH (const struct row, row, rows)
            consider(rerun->order, &row->as.task, rerun->tasks);
        if ((int)rows->len < rerun->effort_left)
            job_range_skip(&range, range.last);
        rerun->unread = range.first;
        rerun->effort_left -= MAX((int)rows->len, 1);
    }
    if (rerun->effort_left > 0)
        rerun->stage = rerun->tasks->len > 0 ? STAGE_REVIVE : STAGE_CHOOSE;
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

static int check_submission(const struct rerun *rerun, const struct submission_row *submission,
                            const struct command_row *command, struct error *err)
{
    const struct rerun_order *order = rerun->order;
    g_autofree char *impossible = NULL;
    if (submission->attached)
        return error_set(err, ERROR_INVALID, "it belonged to a `freshet run`, and ended with it");
    if (!command || !command->arguments)
        return error_set(err, ERROR_NOT_FOUND, "its command is no longer stored");
    if (!command->environment && (submission->uid != order->request->uid || !order->environment))
        return error_set(err, ERROR_DENIED,
                         "its environment was erased when it completed, and only a `freshet rerun` "
                         "by %s can give it a new one",
                         submission->user);
    if (dependencies_find_impossible(rerun->store, rerun->queue, submission, &impossible, err) < 0)
        return -1;
    return impossible ? error_set(err, ERROR_INVALID, "%s", impossible) : 0;
}

/* Gives the queue more of the submission's rows, until it has all. */
static int restore_part(struct rerun *rerun, struct error *err)
{
    struct job_range missing;
    if (!queue_is_restoring(rerun->queue, present_id(rerun), NULL))
        queue_restore(rerun->queue, rerun->submission);
    queue_is_restoring(rerun->queue, present_id(rerun), &missing);
    int most = MAX(rerun->effort_left, 1);
    g_autoptr(GPtrArray) rows = store_read_tasks(rerun->store, &missing, most, err);
    if (!rows)
        return -1;
    rerun->effort_left -= (int)rows->len;
    for (guint i = 0; i < rows->len && queue_is_restoring(rerun->queue, present_id(rerun), NULL);
         i++)
        queue_restore(rerun->queue, rows->pdata[i]);
    if ((int)rows->len == most || queue_has_submission(rerun->queue, present_id(rerun)))
        return 0;
    return error_set(err, ERROR_STORAGE,
                     "the database is corrupt: jobs of f%" PRId64 " are missing",
                     present_id(rerun));
}

/* It sets `change` unless more rows are to be restored first. */
static int try_to_revive(struct rerun *rerun, struct error *err)
{
    struct rerun_order *order = rerun->order;
    const struct submission_row *submission = &rerun->submission->as.submission;
    g_autoptr(row_t) stored = store_read_by_id(rerun->store, ROW_COMMAND, submission->id, err);
    if ((!stored && err->kind != ERROR_NOT_FOUND) ||
        check_submission(rerun, submission, stored ? &stored->as.command : NULL, err) < 0 ||
        (!queue_has_submission(rerun->queue, submission->id) && restore_part(rerun, err) < 0))
        return -1;
    if (!queue_has_submission(rerun->queue, submission->id))
        return 0;
    g_assert(stored);
    struct command_row command = stored->as.command;
    G_GNUC_UNUSED g_autofree char *groups = submission->uid == order->request->uid
                                                ? take_callers_groups(rerun->groups, &command)
                                                : NULL;
    command.environment = command.environment ? command.environment : (char *)order->environment;
    rerun->change =
        queue_rerun(rerun->queue, &command, rerun->tasks, order->control, clock_now(), err);
    if (!rerun->change)
        return -1;
    if (!stored->as.command.environment)
        job_remark_add(&order->new_environment, (struct job_name){submission->id, NO_TASK}, 1,
                       " gets your present environment, as its own was erased when it completed");
    return 0;
}

static void revive(struct rerun *rerun)
{
    int64_t id = present_id(rerun);
    struct error refusal;
    if (try_to_revive(rerun, &refusal) < 0) {
        queue_abandon_restoring(rerun->queue, id);
        job_remark_add(&rerun->order->outcome.refused,
                       (struct job_name){id, g_array_index(rerun->tasks, int, 0)},
                       (int)rerun->tasks->len, " cannot run again: %s", refusal.text);
        rerun->stage = STAGE_CHOOSE;
    } else if (rerun->change) {
        g_hash_table_add(rerun->revived, g_memdup2(&id, sizeof id));
        rerun->first_revived = rerun->first_revived ? rerun->first_revived : id;
        rerun->has_revived = true;
        rerun->effort_left -= REVIVAL_EFFORT * (int)rerun->tasks->len;
        rerun->stage = STAGE_AWAIT;
    }
}

static void await_change(struct rerun *rerun)
{
    const struct control_outcome *outcome = change_outcome(rerun->change);
    if (!outcome) {
        rerun->effort_left = 0;
        return;
    }
    rerun->order->outcome.changed += outcome->changed;
    g_clear_pointer(&rerun->change, change_free);
    rerun->stage = STAGE_CHOOSE;
}

static bool stays_cancelled(const struct rerun *rerun, const struct submission_row *row)
{
    const struct job_selection *selection = rerun->order->selection;
    struct job_range range = job_range_of((struct job_name){row->id, NO_TASK});
    struct job_name cause;
    if (g_hash_table_contains(rerun->revived, &row->id) ||
        (selection->uid >= 0 && selection->uid != row->uid))
        return false;
    g_autoptr(GPtrArray) first = store_read_tasks(rerun->store, &range, 1, NULL);
    return first && first->len > 0 &&
           dependency_cancelled_job(&((struct row *)first->pdata[0])->as.task, &cause) &&
           g_hash_table_contains(rerun->revived, &cause.id);
}

/* Only what is named runs again, so the user is told what else there is. It is only advice, so the
 * rerun does not fail with it. */
static void advise(struct rerun *rerun)
{
    struct job_remark *remark = &rerun->order->left_cancelled;
    g_autoptr(row_t) row = NULL;
    store_first_submission(rerun->store, rerun->next_id, INT64_MAX, true, &row, NULL);
    if (!row) {
        g_snprintf(remark->text, sizeof remark->text,
                   "What was to run afterwards stays cancelled; `freshet rerun%s` brings it back",
                   rerun->left_cancelled->str);
        rerun->stage = STAGE_DONE;
        return;
    }
    const int64_t *id = &row->as.submission.id;
    rerun->next_id = *id + 1;
    if (!stays_cancelled(rerun, &row->as.submission))
        return;
    g_hash_table_add(rerun->revived, g_memdup2(id, sizeof *id));
    if (remark->count++ < MOST_NAMED)
        g_string_append_printf(rerun->left_cancelled, " %s",
                               job_label((struct job_name){*id, NO_TASK}).text);
}

static int take_stage(struct rerun *rerun, struct error *err)
{
    switch (rerun->stage) {
    case STAGE_CHOOSE:
        return choose_submission(rerun, err);
    case STAGE_FIND:
        return find_tasks(rerun, err);
    case STAGE_REVIVE:
        revive(rerun);
        break;
    case STAGE_AWAIT:
        await_change(rerun);
        break;
    case STAGE_ADVISE:
        advise(rerun);
        break;
    case STAGE_DONE:
        break;
    }
    return 0;
}

int rerun_proceed(struct rerun *rerun, struct queue *queue, struct error *err)
{
    int result = 0;
    rerun->queue = queue;
    rerun->has_revived = false;
    for (rerun->effort_left = BATCH_EFFORT;
         result == 0 && rerun->stage != STAGE_DONE && rerun->effort_left > 0;
         rerun->effort_left -= STAGE_EFFORT)
        result = take_stage(rerun, err);
    if (rerun->has_revived)
        queue_renew_dependencies(queue);
    return result < 0 ? -1 : rerun->stage != STAGE_DONE;
}

struct rerun *rerun_new(struct rerun_order *order, struct error *err)
{
    GArray *groups = request_groups(order->request, err);
    if (!groups)
        return NULL;
    struct rerun *rerun = g_new(struct rerun, 1);
    *rerun = (struct rerun){order,
                            order->request->daemon->store,
                            groups,
                            g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
                            .left_cancelled = g_string_new(NULL),
                            .tasks = g_array_new(FALSE, FALSE, sizeof(int))};
    return rerun;
}

void rerun_free(struct rerun *rerun)
{
    if (!rerun)
        return;
    const struct queue_io *queue_io = driver_queue_io(rerun->order->request->daemon->driver);
    if (queue_io && rerun->stage == STAGE_REVIVE)
        queue_abandon_restoring(queue_io->queue, present_id(rerun));
    g_array_unref(rerun->groups);
    g_hash_table_unref(rerun->revived);
    g_string_free(rerun->left_cancelled, TRUE);
    row_free(rerun->submission);
    g_array_unref(rerun->tasks);
    change_free(rerun->change);
    g_free(rerun);
}

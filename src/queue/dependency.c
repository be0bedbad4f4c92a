/* A submission's waiting jobs are not admitted while one of its dependencies is open, and are
 * cancelled once one is impossible. Jobs that have started are left alone. */
#include "base/span.h"
#include "queue/control.h"
#include "queue/life.h"

#define AFTER_FAILED_LEAD "it was to run after "
#define AFTER_FAILED_END ", which did not succeed"
#define MOST_NAMED 5

struct dependent {
    int64_t id;
    guint position; /* among its dependencies */
};

/* What waits for one dependency. Very many learn of its outcome in several steps. */
struct dependents {
    GArray *list; /* struct dependent */
    guint told;
    enum dependency_state outcome; /* open unless there is work that tells them */
    struct job_name cause;         /* if it is impossible */
};

struct telling {
    struct work work;
    struct dependency dependency;
};

GArray *dependencies_parse(const struct submission_row *row, struct error *err)
{
    const char *lists[DEPENDENCY_KINDS] = {row->after, row->after_any, row->after_not_ok};
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct dependency));
    for (enum dependency_kind kind = 0; kind < DEPENDENCY_KINDS; kind++) {
        if (!lists[kind])
            continue;
        g_autoptr(GArray) names = job_names_parse(lists[kind], err);
        if (!names)
            return NULL;
        for (guint i = 0; i < names->len; i++) {
            struct dependency dependency = {g_array_index(names, struct job_name, i), kind};
            g_array_append_val(all, dependency);
        }
    }
    return g_steal_pointer(&all);
}

enum dependency_state dependency_judge(enum dependency_kind kind, int unfinished, int unsuccessful)
{
    if (kind == AFTER_OK && unsuccessful > 0)
        return DEPENDENCY_IMPOSSIBLE;
    if (unfinished > 0)
        return DEPENDENCY_OPEN;
    return kind == AFTER_NOT_OK && unsuccessful == 0 ? DEPENDENCY_IMPOSSIBLE : DEPENDENCY_MET;
}

enum dependency_state dependency_state(const struct queue *queue, struct dependency dependency)
{
    struct queued_job *job = NULL;
    if (!queue_find(queue, dependency.name, &job) || submission_of(job)->unstored)
        return DEPENDENCY_UNKNOWN;
    if (dependency.name.task != NO_TASK)
        return dependency_judge(dependency.kind, job->state <= JOB_STATE_RUNNING,
                                job->state > JOB_STATE_COMPLETED);
    const struct submission *submission = submission_of(job);
    return dependency_judge(dependency.kind, submission->unfinished,
                            submission->count - submission->unfinished -
                                submission->in_state[JOB_STATE_COMPLETED]);
}

char *dependency_describe_impossible(struct dependency dependency)
{
    struct job_label label = job_label(dependency.name);
    if (dependency.kind == AFTER_OK)
        return g_strconcat(AFTER_FAILED_LEAD, label.text, AFTER_FAILED_END, NULL);
    return g_strdup_printf(DETAIL_NOT_NEEDED "%s failed, and that succeeded", label.text);
}

bool dependency_cancelled_job(const struct task_row *job, struct job_name *cause)
{
    struct span rest = span_of(job->detail ? job->detail : ""), name;
    if (job->state != JOB_STATE_CANCELLED || !span_skip(&rest, AFTER_FAILED_LEAD) ||
        !span_cut(&rest, AFTER_FAILED_END, &name))
        return false;
    g_autofree char *label = g_strndup(name.start, span_length(name));
    return job_name_parse(label, cause, NULL) == 0;
}

static guint dependency_hash(const void *key)
{
    const struct dependency *dependency = key;
    return (guint)((dependency->name.id * 1000003 + dependency->name.task) * DEPENDENCY_KINDS +
                   dependency->kind);
}

static gboolean dependency_equal(const void *a, const void *b)
{
    const struct dependency *first = a, *second = b;
    return job_name_compare(first->name, second->name) == 0 && first->kind == second->kind;
}

static void dependents_free(void *data)
{
    struct dependents *dependents = data;
    g_array_unref(dependents->list);
    g_free(dependents);
}

void dependencies_init(struct queue *queue)
{
    queue->dependents =
        g_hash_table_new_full(dependency_hash, dependency_equal, g_free, dependents_free);
    queue->impossibilities = g_array_new(FALSE, FALSE, sizeof(int64_t));
}

void dependencies_clear(struct queue *queue)
{
    g_hash_table_unref(queue->dependents);
    g_array_unref(queue->impossibilities);
}

static void add_dependent(struct queue *queue, struct dependency dependency,
                          struct dependent dependent)
{
    struct dependents *dependents = g_hash_table_lookup(queue->dependents, &dependency);
    if (!dependents) {
        dependents = g_new(struct dependents, 1);
        *dependents = (struct dependents){g_array_new(FALSE, FALSE, sizeof dependent),
                                          .outcome = DEPENDENCY_OPEN};
        g_hash_table_insert(queue->dependents, g_memdup2(&dependency, sizeof dependency),
                            dependents);
    }
    g_array_append_val(dependents->list, dependent);
}

void dependencies_note_impossible(struct queue *queue, struct submission *submission,
                                  const char *why)
{
    if (submission->impossible)
        return;
    submission->impossible = g_strdup(why);
    submission->passed = 0;
    g_array_append_val(queue->impossibilities, submission->id);
}

static void note_impossible(struct queue *queue, struct submission *submission,
                            struct dependency cause)
{
    g_autofree char *why = dependency_describe_impossible(cause);
    dependencies_note_impossible(queue, submission, why);
}

void dependencies_await(struct queue *queue, struct submission *submission)
{
    for (guint i = 0; i < submission->after_count; i++) {
        struct dependency *dependency = &submission->after[i];
        enum dependency_state state = dependency_state(queue, *dependency);
        if (dependency->awaited || state == DEPENDENCY_UNKNOWN || state == DEPENDENCY_MET)
            continue;
        dependency->awaited = true;
        submission->awaited++;
        if (state == DEPENDENCY_OPEN)
            add_dependent(queue, *dependency, (struct dependent){submission->id, i});
        else
            note_impossible(queue, submission, *dependency);
    }
}

void queue_renew_dependencies(struct queue *queue)
{
    struct submission *each;
    for (int at = 0; (each = queue_submission_at(queue, at)); at++) {
        dependencies_await(queue, each);
        if (each->awaited && each->admitted)
            queue_withdraw_waiting(queue, each);
    }
}

/* Returns the submission if it now awaits nothing. One that was cancelled and rerun is in the list
 * twice. */
static struct submission *tell_next(struct queue *queue, struct dependents *dependents)
{
    struct dependent next = g_array_index(dependents->list, struct dependent, dependents->told++);
    struct submission *waiting = submission_find(queue, next.id);
    struct dependency *dependency = waiting ? &waiting->after[next.position] : NULL;
    if (!dependency || !dependency->awaited)
        return NULL;
    if (dependents->outcome == DEPENDENCY_IMPOSSIBLE) {
        note_impossible(queue, waiting, (struct dependency){dependents->cause, dependency->kind});
        return NULL;
    }
    dependency->awaited = false;
    return --waiting->awaited == 0 ? waiting : NULL;
}

/* No job starts meanwhile, since one that is told later may be ahead of it in line. */
static bool tell_part(struct queue *queue, struct work *work, struct moment now G_GNUC_UNUSED)
{
    struct dependency dependency = ((struct telling *)work)->dependency;
    struct dependents *dependents = g_hash_table_lookup(queue->dependents, &dependency);
    /* After a rerun, the rest wait for the new outcome. */
    if (dependency_state(queue, dependency) == DEPENDENCY_OPEN) {
        dependents->outcome = DEPENDENCY_OPEN;
        queue->withdrawals--;
        return true;
    }
    while (dependents->told < dependents->list->len) {
        if (!work_has_room(queue))
            return false;
        struct submission *ready = tell_next(queue, dependents);
        if (ready)
            submission_admit_in_work(queue, ready);
    }
    g_hash_table_remove(queue->dependents, &dependency);
    queue->withdrawals--;
    return true;
}

static void settle(struct queue *queue, struct dependency dependency,
                   const struct queued_job *ended)
{
    struct dependents *dependents = g_hash_table_lookup(queue->dependents, &dependency);
    enum dependency_state state =
        dependents ? dependency_state(queue, dependency) : DEPENDENCY_OPEN;
    if (state == DEPENDENCY_OPEN || state == dependents->outcome)
        return;
    bool is_under_way = dependents->outcome != DEPENDENCY_OPEN;
    dependents->outcome = state;
    dependents->cause = dependency.kind == AFTER_OK ? name_of(ended) : dependency.name;
    if (is_under_way)
        return;
    if (dependents->list->len - dependents->told > FEW_JOBS) {
        struct telling telling = {{tell_part}, dependency};
        queue->withdrawals++;
        work_add(queue, work_new(&telling.work, sizeof telling));
        return;
    }
    while (dependents->told < dependents->list->len) {
        struct submission *ready = tell_next(queue, dependents);
        if (ready)
            queue_admit(queue, ready);
    }
    g_hash_table_remove(queue->dependents, &dependency);
}

void dependencies_note_end(struct queue *queue, const struct queued_job *job)
{
    struct job_name whole = {submission_of(job)->id, NO_TASK};
    for (enum dependency_kind kind = 0; kind < DEPENDENCY_KINDS; kind++) {
        if (job->task != NO_TASK)
            settle(queue, (struct dependency){name_of(job), kind}, job);
        settle(queue, (struct dependency){whole, kind}, job);
    }
}

/* False if some are left. */
static bool cancel_waiting(struct queue *queue, struct submission *submission, struct moment now)
{
    /* A rerun could bring back jobs that this has passed. */
    if (submission->pauses)
        return false;
    for (; submission->passed < submission->count; submission->passed++) {
        struct queued_job *job = &submission->jobs[submission->passed];
        if (!work_has_room(queue))
            return false;
        if (!job->running)
            job_cancel(queue, job, submission->impossible, now);
    }
    for (guint i = 0; i < submission->after_count; i++)
        submission->after[i].awaited = false;
    submission->awaited = 0;
    g_clear_pointer(&submission->impossible, g_free);
    submission_admit_or_remove(queue, submission);
    return true;
}

static bool cancel_part(struct queue *queue, struct work *work G_GNUC_UNUSED, struct moment now)
{
    GArray *ids = queue->impossibilities;
    while (queue->next_impossibility < ids->len) {
        int64_t id = g_array_index(ids, int64_t, queue->next_impossibility++);
        struct submission *submission = submission_find(queue, id);
        if (submission && submission->impossible && !cancel_waiting(queue, submission, now)) {
            g_array_append_val(ids, id);
            return false;
        }
    }
    g_free(g_array_steal(ids, NULL));
    queue->next_impossibility = 0;
    queue->cancels_impossible = false;
    return true;
}

void dependencies_cancel_impossible(struct queue *queue, struct moment now)
{
    if (queue->cancels_impossible || queue->impossibilities->len == 0)
        return;
    queue->cancels_impossible = true;
    work_begin(queue, work_new(&(struct work){cancel_part}, sizeof(struct work)), now);
}

void queue_cancel_for_need(struct queue *queue, int64_t id, const char *detail, struct moment now)
{
    struct submission *submission = submission_find(queue, id);
    if (!submission)
        return;
    dependencies_note_impossible(queue, submission, detail);
    queue_withdraw_waiting(queue, submission);
    dependencies_cancel_impossible(queue, now);
}

bool queue_is_cancelling_for_need(const struct queue *queue, int64_t id)
{
    const struct submission *submission = submission_find(queue, id);
    return submission && submission->impossible;
}

/* "f1, f2 and 7 more to end", if it waits for any of that kind. */
static void name_awaited(const struct submission *submission, enum dependency_kind kind,
                         GString *text)
{
    static const char *const verbs[DEPENDENCY_KINDS] = {"succeed", "end", "fail"};
    int count = 0;
    for (guint i = 0; i < submission->after_count; i++) {
        struct dependency dependency = submission->after[i];
        if (!dependency.awaited || dependency.kind != kind || count++ >= MOST_NAMED)
            continue;
        g_string_append(text, count > 1 ? ", " : text->len ? ", and for " : "");
        g_string_append(text, job_label(dependency.name).text);
    }
    if (count > MOST_NAMED)
        g_string_append_printf(text, " and %d more", count - MOST_NAMED);
    if (count > 0)
        g_string_append_printf(text, " to %s", verbs[kind]);
}

void dependencies_explain(const struct submission *submission, struct explanation *out)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (enum dependency_kind kind = 0; kind < DEPENDENCY_KINDS; kind++)
        name_awaited(submission, kind, text);
    explanation_say(out, CAUSE_DEPENDENCY, ACTOR_NOBODY, "The job waits for %s.", text->str);
}

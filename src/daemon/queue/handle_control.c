/* The requests that change jobs after their submission. Who asks is known from the socket alone. */
#include <signal.h>

#include "base/words.h"
#include "daemon/handlers.h"
#include "daemon/queue/local_jobs.h"
#include "daemon/queue/queue_request.h"
#include "daemon/queue/rerun.h"

static const struct {
    const char *request;
    const char *verb; /* after "you may not" */
} kinds[] = {
    [CONTROL_CANCEL] = {"cancel", "cancel it"}, [CONTROL_SIGNAL] = {"signal", "signal it"},
    [CONTROL_HOLD] = {"hold", "hold it"},       [CONTROL_RELEASE] = {"release", "release it"},
    [CONTROL_UPDATE] = {"update", "change it"}, [CONTROL_REQUEUE] = {"requeue", "rerun it"},
    [CONTROL_RERUN] = {"rerun", "rerun it"},
};

static enum control_kind kind_of(const struct request *request)
{
    enum control_kind kind = 0;
    while (!g_str_has_prefix(request->handler->name, kinds[kind].request))
        kind++;
    return kind;
}

static bool reruns(const struct control *control)
{
    return control->kind == CONTROL_REQUEUE || control->kind == CONTROL_RERUN;
}

static int unpack_control(const struct request *request, struct control *control, struct error *err)
{
    json_error_t problem;
    json_int_t priority = 0, time_ms = 0, signal = 0;
    int hold = 0, leader_only = 0;
    if (json_unpack_ex(request->body, &problem, 0, "{s?I, s?I, s?b, s?I, s?b}", "priority",
                       &priority, "time_ms", &time_ms, "hold", &hold, "signal", &signal,
                       "leader_only", &leader_only) < 0)
        return error_set(err, ERROR_INVALID, "the request is malformed: %s", problem.text);
    *control = (struct control){kind_of(request), request->uid, request->access == ACCESS_ADMIN};
    if (control->kind == CONTROL_UPDATE || reruns(control)) {
        control->sets_priority = json_object_get(request->body, "priority") != NULL;
        control->priority = (int)CLAMP(priority, INT_MIN, INT_MAX);
        control->time_ms = time_ms;
        control->hold = hold && reruns(control);
    }
    if (control->kind == CONTROL_UPDATE && !control->sets_priority && !time_ms)
        return error_set(err, ERROR_INVALID, "give --priority or --time");
    if (control->kind == CONTROL_SIGNAL && (signal < 1 || signal >= NSIG))
        return error_set(err, ERROR_INVALID, "the signal must be from 1 to %d", NSIG - 1);
    control->signal = (int)signal;
    control->leader_only = leader_only;
    control->steps_only = json_is_true(json_object_get(request->body, "steps_only"));
    return 0;
}

/* Nothing is changed unless every job that is named exists, and is the caller's to change. */
static int check_named(const struct request *request, const struct queue *queue,
                       const GArray *names, const char *verb, struct error *err)
{
    struct store *store = request->daemon->store;
    for (guint i = 0; i < names->len; i++) {
        struct job_name name = g_array_index(names, struct job_name, i);
        uint32_t owner;
        if (queue_holds(queue, name, &owner) && owner == request->uid)
            continue;
        g_autoptr(row_t) job = queue_first_job(store, name, err);
        g_autoptr(row_t) row = job ? store_read_by_id(store, ROW_SUBMISSION, name.id, err) : NULL;
        if (!row)
            return -1;
        if (row->as.submission.uid != request->uid && request->access != ACCESS_ADMIN)
            return error_set(err, ERROR_DENIED, "%s belongs to %s, so you may not %s",
                             job_label(name).text, row->as.submission.user, verb);
    }
    return 0;
}

static int unpack_selection(const struct request *request, struct job_selection *selection,
                            struct error *err)
{
    const char *jobs = NULL, *states = NULL;
    json_error_t problem;
    if (json_unpack_ex(request->body, &problem, 0, "{s?s, s?s, s?s, s?s}", "jobs", &jobs, "states",
                       &states, "name", &selection->name, "user", &selection->user) < 0)
        return error_set(err, ERROR_INVALID, "`jobs`, `states`, `name` and `user` must be text: %s",
                         problem.text);
    if (!(jobs && *jobs) && !(states && *states) && !selection->name && !selection->user)
        return error_set(err, ERROR_INVALID, "name a job, or give --name, --user or --state");
    selection->uid = request->access == ACCESS_ADMIN ? ANY_USER : request->uid;
    return job_selection_parse(selection, jobs, states, err);
}

static int explain_nothing_done(const struct request *request,
                                const struct job_selection *selection,
                                const struct control *control, struct error *err)
{
    const char *whose = selection->uid < 0 ? "" : " of yours";
    if (json_is_true(json_object_get(request->body, "failed")))
        return error_set(err, ERROR_NOT_FOUND, "no such job%s has failed", whose);
    if (reruns(control))
        return error_set(err, ERROR_NOT_FOUND, "there is no such job%s", whose);
    return error_set(err, ERROR_NOT_FOUND, "no such job%s is waiting or running", whose);
}

static json_t *remark_text(const struct job_remark *remark)
{
    g_autofree char *text =
        remark->count > 1 ? g_strdup_printf("%s (and %d more)", remark->text, remark->count - 1)
                          : g_strdup(remark->text);
    return protocol_text(text);
}

static void add_note(json_t *notes, const struct job_remark *remark)
{
    if (remark->count > 0)
        json_array_append_new(notes, remark_text(remark));
}

static void reply_committed(struct request *request, const struct error *failure)
{
    if (!failure) {
        request_reply(request, json_incref(request->state));
        return;
    }
    struct error err = *failure;
    error_wrap(&err, "freshetd cannot record this, and acts on it only once it can");
    request_fail(request, &err);
}

static void free_result(struct request *request)
{
    json_decref(request->state);
}

static void reply_after_commit(struct request *request, const struct rerun *rerun)
{
    const struct control_outcome *outcome = rerun->outcome;
    struct job_remark left_cancelled = rerun->left_cancelled;
    left_cancelled.count = MIN(left_cancelled.count, 1);
    json_t *notes = json_array();
    add_note(notes, &outcome->passed);
    add_note(notes, &outcome->in_doubt);
    add_note(notes, &rerun->new_environment);
    add_note(notes, &left_cancelled);
    if (outcome->changed == 0 && rerun->selection->user && rerun->selection->uid >= 0)
        json_array_append_new(notes, json_string("Only an administrator may cancel others' jobs"));
    request->state = json_pack(
        "{s:i, s:i, s:o, s:o}", "changed", outcome->changed, "refused", outcome->refused.count,
        "refusal", outcome->refused.count ? remark_text(&outcome->refused) : json_null(), "notes",
        notes);
    request_defer(request, &(struct deferral){.turned = reply_committed, .ended = free_result});
}

/* To cancel what has ended is no failure: the caller has what they wanted. */
static int conclude(struct request *request, const struct rerun *rerun, struct error *err)
{
    const struct control_outcome *outcome = rerun->outcome;
    const struct job_remark *obstacle =
        outcome->refused.count ? &outcome->refused : &outcome->passed;
    if (outcome->changed > 0 || rerun->control->kind == CONTROL_CANCEL) {
        reply_after_commit(request, rerun);
        return 0;
    }
    if (obstacle->count == 0)
        return explain_nothing_done(request, rerun->selection, rerun->control, err);
    json_auto_t *text = remark_text(obstacle);
    return error_set(err, ERROR_INVALID, "%s", json_string_value(text));
}

static int carry_out(struct rerun *rerun, struct error *err)
{
    const json_t *body = rerun->request->body;
    rerun->only_failed = json_is_true(json_object_get(body, "failed"));
    rerun->environment = protocol_get_text(body, "environment");
    g_auto(GStrv) environment = words_unpack(rerun->environment);
    if (rerun->environment && !environment)
        return error_set(err, ERROR_INVALID, "the environment is malformed");
    driver_wake(rerun->request->daemon->driver);
    /* A requeue comes first, and ends no job at once, so the stored rows still tell which have. */
    if (rerun->control->kind != CONTROL_RERUN)
        queue_control(rerun->queue, rerun->selection, rerun->control, rerun->outcome, clock_now());
    return reruns(rerun->control) ? rerun_selected(rerun, err) : 0;
}

static int check_steerable(const void *local_jobs, struct job_name name, struct error *err)
{
    return local_jobs_check_steerable(local_jobs, name, err);
}

int handle_control(struct request *request, struct error *err)
{
    struct queue_io *queue_io = queue_for(request, err);
    g_auto(job_selection_t) selection = {0};
    struct control control = {0};
    if (!queue_io || unpack_control(request, &control, err) < 0 ||
        unpack_selection(request, &selection, err) < 0)
        return -1;
    if ((reruns(&control) || control.time_ms) && queue_defer_until_open(request))
        return 0;
    if (reruns(&control) && !driver_is_settled(request->daemon->driver)) {
        queue_defer(request);
        return 0;
    }
    control.check_steerable = queue_io->local_jobs ? check_steerable : NULL;
    control.arg = queue_io->local_jobs;
    struct control_outcome outcome = {0};
    struct rerun rerun = {request, queue_io->queue, &selection, &control, .outcome = &outcome};
    if (check_named(request, queue_io->queue, selection.named, kinds[control.kind].verb, err) < 0 ||
        queue_check_control(queue_io->queue, &control, err) < 0 || carry_out(&rerun, err) < 0)
        return -1;
    return conclude(request, &rerun, err);
}

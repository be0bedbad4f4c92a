/* Waiting for jobs. A cursor passes each name once, so a long wait costs no more than its jobs. */
#include "daemon/handlers.h"
#include "daemon/queue/queue_request.h"

struct vigil {
    GArray *names; /* if empty, it is for the caller's submissions from `first` to `last` */
    json_int_t first, last;
    json_int_t since_ms; /* what the caller knew by then of those does not count again */
    int64_t passed;
    int64_t reruns; /* the queue's count when the cursor set out */
};

static bool is_over(struct vigil *vigil, const struct queue *queue, uid_t uid)
{
    if (vigil->reruns != queue_rerun_count(queue))
        vigil->passed = 0;
    vigil->reruns = queue_rerun_count(queue);
    for (; vigil->passed < vigil->names->len; vigil->passed++) {
        if (queue_holds(queue, g_array_index(vigil->names, struct job_name, vigil->passed), NULL))
            return false;
    }
    for (; vigil->first && vigil->first + vigil->passed <= vigil->last; vigil->passed++) {
        uint32_t owner;
        struct job_name name = {vigil->first + vigil->passed, NO_TASK};
        if (queue_holds(queue, name, &owner) && owner == uid)
            return false;
    }
    return true;
}

static int add_outcomes(const struct request *request, struct job_range range, int64_t uid,
                        struct job_tally *total, struct error *err)
{
    struct store *store = request->daemon->store;
    const struct vigil *vigil = request->state;
    struct job_tally tally;
    if (store_tally_news(store, range, uid, vigil->since_ms, &tally, err) < 0)
        return -1;
    /* If this fails, the next wait only tells of them again. */
    if (tally.unsuccessful > 0)
        store_mark_reported(store, range, request->uid, clock_now().wall_ms, NULL);
    if (total->unsuccessful == 0)
        total->worst = tally.worst;
    total->count += tally.count;
    total->unsuccessful += tally.unsuccessful;
    return 0;
}

static int count_outcomes(const struct request *request, struct job_tally *total, struct error *err)
{
    const struct vigil *vigil = request->state;
    *total = (struct job_tally){0};
    if (vigil->first) {
        struct job_range range = {{vigil->first, NO_TASK}, {vigil->last, INT_MAX}};
        return add_outcomes(request, range, request->uid, total, err);
    }
    for (guint i = 0; i < vigil->names->len; i++) {
        struct job_range range = job_range_of(g_array_index(vigil->names, struct job_name, i));
        if (add_outcomes(request, range, ANY_USER, total, err) < 0)
            return -1;
    }
    return 0;
}

static int describe_job(struct store *store, struct job_name name, json_t *result,
                        struct error *err)
{
    g_autoptr(row_t) job = queue_first_job(store, name, err);
    g_autoptr(row_t) submission = store_read_by_id(store, ROW_SUBMISSION, name.id, err);
    if (!job || !submission)
        return -1;
    json_auto_t *explanation = queue_explain_row(&job->as.task);
    json_object_set(result, "summary", json_object_get(explanation, "summary"));
    return json_object_set_new(result, "job",
                               queue_job_to_json(&submission->as.submission, &job->as.task));
}

static int reply_with_outcome(struct request *request, struct error *err)
{
    const GArray *names = ((struct vigil *)request->state)->names;
    struct job_tally tally;
    if (count_outcomes(request, &tally, err) < 0)
        return -1;
    json_auto_t *result =
        json_pack("{s:i, s:i, s:s?}", "count", tally.count, "unsuccessful", tally.unsuccessful,
                  "example", tally.unsuccessful ? job_label(tally.worst).text : NULL);
    if (names->len == 1 && tally.count == 1 &&
        describe_job(request->daemon->store, g_array_index(names, struct job_name, 0), result,
                     err) < 0)
        return -1;
    request_reply(request, json_incref(result));
    return 0;
}

static void reply_if_over(struct request *request, const struct error *failure)
{
    struct error err;
    struct queue_io *queue_io = queue_for(request, &err);
    if (!queue_io) {
        request_fail(request, &err);
    } else if (!failure && driver_is_settled(request->daemon->driver) &&
               is_over(request->state, queue_io->queue, request->uid)) {
        queue_io_scrub(queue_io);
        if (reply_with_outcome(request, &err) < 0)
            request_fail(request, &err);
    } else if (request_is_crowded(request)) {
        request_reply(request, json_pack("{s:b}", "later", true));
    }
}

static void vigil_free(struct request *request)
{
    struct vigil *vigil = request->state;
    g_array_unref(vigil->names);
    g_free(vigil);
    request->daemon->waiting_for_jobs--;
}

/* A job that has failed already counts too, or `submit; submit; wait` would be a race. */
static int find_own_jobs(const struct request *request, struct vigil *vigil,
                         const struct queue *queue, struct error *err)
{
    int64_t oldest = queue_oldest_of(queue, request->uid), failed;
    vigil->last = queue_last_id(queue);
    vigil->since_ms = clock_now().wall_ms;
    struct job_range ended = {.last = {oldest ? oldest - 1 : vigil->last, INT_MAX}};
    if (queue_settle(request, err) < 0 ||
        store_first_unreported(request->daemon->store, ended, request->uid, &failed, err) < 0)
        return -1;
    vigil->first = failed ? failed : oldest;
    return 0;
}

/* The client is told, so that it can ask the next daemon for the same jobs. */
static int choose_own_jobs(struct request *request, struct vigil *vigil, const struct queue *queue,
                           struct error *err)
{
    json_unpack(request->body, "{s:I, s:I, s?I}", "first", &vigil->first, "last", &vigil->last,
                "since_ms", &vigil->since_ms);
    bool chosen =
        vigil->first >= 1 && vigil->first <= vigil->last && vigil->last <= queue_last_id(queue);
    if (!chosen && find_own_jobs(request, vigil, queue, err) < 0)
        return -1;
    request_send_item(request, json_pack("{s:I, s:I, s:I}", "first", vigil->first, "last",
                                         vigil->last, "since_ms", vigil->since_ms));
    return 0;
}

int handle_wait(struct request *request, struct error *err)
{
    const struct queue_io *queue_io = queue_for(request, err);
    g_autoptr(GArray) names = queue_io ? queue_named_jobs(request, NULL, err) : NULL;
    if (!names)
        return -1;
    struct vigil vigil = {0};
    if (names->len == 0 && choose_own_jobs(request, &vigil, queue_io->queue, err) < 0)
        return -1;
    vigil.names = g_steal_pointer(&names);
    request->state = g_memdup2(&vigil, sizeof vigil);
    request->daemon->waiting_for_jobs++;
    request_defer(request, &(struct deferral){.turned = reply_if_over, .ended = vigil_free});
    driver_wake(request->daemon->driver);
    return 0;
}

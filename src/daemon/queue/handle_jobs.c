/* The requests that ask about the queue. While nothing can be committed, they tell what is stored.
 */
#include "contract/explanation.h"
#include "daemon/handlers.h"
#include "daemon/queue/queue_request.h"
#include "queue/slurm/backend.h"
#include "store/outcomes.h"

static json_t *explain_missing(const struct error *err)
{
    struct explanation explanation = {0};
    explanation_say(&explanation, CAUSE_NONE, ACTOR_NOBODY, "In the queue, %s.", err->text);
    json_t *answer = explanation_to_json(&explanation);
    explanation_clear(&explanation);
    json_object_set_new(answer, "found", json_false());
    return answer;
}

/* An array that has ended is told by a task that failed, or else as a whole. */
static json_t *explain_stored(struct store *store, const struct queue *queue, struct job_name name,
                              struct error *err)
{
    struct job_tally tally = {0};
    if (!queue_holds(queue, name, NULL) && store_tally_roughly(store, name, &tally, err) < 0)
        return NULL;
    g_autoptr(row_t) job = queue_first_job(
        store, tally.unsuccessful ? tally.worst : queue_most_telling(queue, name), err);
    if (!job)
        return err->kind == ERROR_NOT_FOUND ? explain_missing(err) : NULL;
    if (tally.count > 1 && !tally.unsuccessful)
        job->as.task.task = NO_TASK;
    return queue_explain_row(&job->as.task);
}

/* A start that could not be committed has not happened. */
static json_t *explain_unsettled(struct store *store, const struct queue *queue,
                                 struct job_name name, const char *failure, struct error *err)
{
    g_autoptr(row_t) job = queue_first_job(store, queue_most_telling(queue, name), NULL);
    if (queue_has_pending(queue, name) || (job && job->as.task.state == JOB_STATE_PENDING))
        return queue_explain_unrecorded(name, failure);
    return explain_stored(store, queue, name, err);
}

int handle_why_queued(struct request *request, struct error *err)
{
    const struct queue_io *queue_io = queue_for(request, err);
    struct job_name name;
    if (!queue_io || job_name_parse(protocol_get_text(request->body, "jobs"), &name, err) < 0)
        return -1;
    struct store *store = request->daemon->store;
    struct error failure;
    bool settled = queue_settle(request, &failure) == 0;
    json_t *answer = settled ? queue_explain(queue_io->queue, name, clock_now())
                             : explain_unsettled(store, queue_io->queue, name, failure.text, err);
    if (settled && !answer)
        answer = explain_stored(store, queue_io->queue, name, err);
    if (!answer)
        return -1;
    request_reply(request, with_boot_log(request, answer));
    return 0;
}

int handle_resources(struct request *request, struct error *err)
{
    const struct queue_io *queue_io = queue_for(request, err);
    if (!queue_io || queue_defer_until_open(request))
        return queue_io ? 0 : -1;
    json_t *resources = queue_io->inventory ? inventory_json(queue_io->inventory)
                                            : slurm_backend_resources(queue_io->queue, err);
    if (resources)
        request_reply(request, resources);
    return resources ? 0 : -1;
}

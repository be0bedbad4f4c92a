/* The requests that ask how things stand, and those by which an administrator steers. */
#include "base/each.h"
#include "daemon/handlers.h"
#include "daemon/instance_json.h"
#include "daemon/launch_files.h"
#include "daemon/queue/queue_request.h"
#include "daemon/status_json.h"
#include "slurm/job_json.h"

int handle_why(struct request *request, struct error *err)
{
    struct engine *engine = daemon_engine(request->daemon);
    struct slurm_job job;
    if (slurm_job_unpack(json_object_get(request->body, "job"), &job, err) < 0)
        return -1;
    /* The facts are the caller's own, and only the number leads to what we know. Without it,
     * another user's job gets the same answer as one that does not exist. */
    uint32_t owner;
    if (request_sees_only_own_jobs(request) &&
        !(engine_job_owner(engine, job.id, &owner) && owner == request->uid))
        job.id = 0;
    struct explanation explanation = {0};
    engine_explain(engine, &job, clock_now(), &explanation);
    const char *failure = driver_failure(request->daemon->driver);
    if (failure && explanation.cause == CAUSE_BOOTING)
        explanation_say(&explanation, CAUSE_OTHER, ACTOR_ADMINISTRATOR,
                        "The job gets no new nodes while freshetd cannot record anything: %s.",
                        failure);
    request_reply(request, with_boot_log(request, explanation_to_json(&explanation)));
    explanation_clear(&explanation);
    return 0;
}

/* So that a status just after a reload, or an edit of slurm.conf, tells of it. */
static bool awaits_comparison(const struct request *request)
{
    const struct engine_io *engine_io = driver_engine_io(request->daemon->driver);
    return engine_io && conf_watch_is_busy(engine_io->watch);
}

static bool awaits_gpus(const struct request *request)
{
    const struct queue_io *queue_io = queue_for(request, NULL);
    return queue_io && queue_io_awaits_look(queue_io);
}

static void reply_with_status(struct request *request, const struct error *failure G_GNUC_UNUSED)
{
    if (!awaits_comparison(request) && !awaits_gpus(request))
        request_reply(request, status_to_json(request->daemon, queue_for(request, NULL)));
}

int handle_status(struct request *request, struct error *err G_GNUC_UNUSED)
{
    const struct engine_io *engine_io = driver_engine_io(request->daemon->driver);
    if (engine_io)
        conf_watch_poll(engine_io->watch);
    struct queue_io *queue_io = queue_for(request, NULL);
    if (queue_io)
        queue_io_look(queue_io);
    if (awaits_gpus(request))
        driver_wake(request->daemon->driver);
    if (awaits_comparison(request) || awaits_gpus(request))
        request_defer(request, &(struct deferral){.turned = reply_with_status});
    else
        reply_with_status(request, NULL);
    return 0;
}

static int refuse_if_observing(const struct request *request, struct error *err)
{
    if (!request->daemon->observe)
        return 0;
    return error_set(err, ERROR_DENIED,
                     "freshetd runs with --observe and launches nothing, so there is nothing to "
                     "%s; restart it without that option first",
                     protocol_get_text(request->body, "request"));
}

static int set_paused(struct request *request, bool paused, struct error *err)
{
    if (refuse_if_observing(request, err) < 0)
        return -1;
    engine_set_paused(daemon_engine(request->daemon), paused, clock_now());
    request_reply_after_commit(request, NULL);
    return 0;
}

int handle_pause(struct request *request, struct error *err)
{
    return set_paused(request, true, err);
}

int handle_unpause(struct request *request, struct error *err)
{
    return set_paused(request, false, err);
}

int handle_retry(struct request *request, struct error *err)
{
    const char *nodeset = NULL;
    if (json_unpack(request->body, "{s?s}", "nodeset", &nodeset) < 0)
        return error_set(err, ERROR_INVALID, "`nodeset` must be a name");
    if (refuse_if_observing(request, err) < 0 ||
        engine_retry(daemon_engine(request->daemon), nodeset, clock_now(), err) < 0)
        return -1;
    request_reply_after_commit(request, NULL);
    return 0;
}

/* Or the new instances would be like the old ones, or be taken for that. */
static int refuse_if_edited(const struct engine_io *engine_io, struct error *err)
{
    const char *path = launch_files_changed(engine_io->config, engine_io->file_digests);
    if (!path)
        return 0;
    return error_set(err, ERROR_INVALID,
                     "%s has changed since freshetd read it; reload freshetd first", path);
}

int handle_roll(struct request *request, struct error *err)
{
    const char *nodeset = NULL;
    int all = 0, cancel = 0;
    if (json_unpack(request->body, "{s?s, s?b, s?b}", "nodeset", &nodeset, "all", &all, "cancel",
                    &cancel) < 0)
        return error_set(err, ERROR_INVALID, "`nodeset` must be a name, and the rest booleans");
    const struct engine_io *engine_io = driver_engine_io(request->daemon->driver);
    enum roll_scope scope = cancel ? ROLL_CANCEL : all ? ROLL_ALL : ROLL_OUTDATED;
    if (refuse_if_observing(request, err) < 0 || (!cancel && refuse_if_edited(engine_io, err) < 0))
        return -1;
    g_autoptr(GPtrArray) rows = engine_roll(engine_io->engine, nodeset, scope, clock_now(), err);
    if (!rows)
        return -1;
    EACH (const struct instance_row, instance, rows)
        request_send_item(request, instance_to_json(engine_io->engine, instance));
    request_reply_after_commit(request, NULL);
    return 0;
}

static void reply_if_adopted(struct request *request, const struct error *failure)
{
    const struct engine *engine = daemon_engine(request->daemon);
    struct error err = {ERROR_UNAVAILABLE, "a reload took Slurm out of the configuration"};
    json_t *nodes = NULL;
    if (failure)
        request_fail(request, failure);
    else if (!engine || engine_adoption(engine, &nodes, &err) < 0)
        request_fail(request, &err);
    else if (nodes)
        request_reply(request, json_pack("{s:o}", "nodes", nodes));
}

int handle_adopt(struct request *request, struct error *err)
{
    int dry_run = 0;
    if (json_unpack(request->body, "{s?b}", "dry_run", &dry_run) < 0)
        return error_set(err, ERROR_INVALID, "`dry_run` must be a boolean");
    if (engine_adopt(daemon_engine(request->daemon), dry_run, clock_now(), err) < 0)
        return -1;
    request_defer(request, &(struct deferral){.turned = reply_if_adopted});
    driver_wake(request->daemon->driver);
    return 0;
}

static void stop_once_heard(struct request *request, const struct error *failure G_GNUC_UNUSED)
{
    if (!request_is_backed_up(request))
        event_base_loopbreak(request->daemon->events);
}

static void on_heard(struct request *request)
{
    stop_once_heard(request, NULL);
}

int handle_shutdown(struct request *request, struct error *err G_GNUC_UNUSED)
{
    const struct queue_io *queue_io = driver_queue_io(request->daemon->driver);
    const struct queue *queue = queue_io ? queue_io->queue : NULL;
    request_send_item(request,
                      json_pack("{s:i, s:i}", "running",
                                queue ? queue_count(queue, JOB_STATE_RUNNING) : 0, "pending",
                                queue ? queue_count(queue, JOB_STATE_PENDING) : 0));
    request_hold_until_exit(request);
    request_defer(request, &(struct deferral){stop_once_heard, on_heard});
    return 0;
}

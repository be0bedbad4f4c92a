#include "daemon/queue/queue_request.h"

#include <unistd.h>

#include "contract/output.h"

struct queue_io *queue_for(const struct request *request, struct error *err)
{
    const struct daemon *daemon = request->daemon;
    struct queue_io *queue_io = driver_queue_io(daemon->driver);
    if (!queue_io)
        error_set(err, ERROR_INVALID, "%s",
                  daemon->observe ? "freshetd runs with --observe, and so has no queue"
                                  : "freshetd's configuration has no `queue` section");
    else if (request->access != ACCESS_ADMIN && !daemon->config->queue.multi_user)
        error_set(err, ERROR_DENIED, "this queue is uid %u's own, as `multi_user` is not set",
                  geteuid());
    else
        return queue_io;
    return NULL;
}

static void handle_again(struct request *request, const struct error *failure)
{
    const struct queue_io *queue_io = driver_queue_io(request->daemon->driver);
    struct error err;
    /* A handler would settle the driver, and so begin a turn inside this one. */
    bool ready = driver_is_settled(request->daemon->driver) &&
                 !(queue_io && queue_is_opening(queue_io->queue, clock_now()));
    if (failure)
        request_fail(request, failure);
    else if (request->daemon->reloading)
        request_keep_going(request);
    else if (ready && request->handler->handle(request, &err) < 0)
        request_fail(request, &err);
}

/* A large submit may be refused, or lose its client, while others wait for their turn. */
static void end_turn(struct request *request)
{
    const struct queue_io *queue_io = driver_queue_io(request->daemon->driver);
    if (queue_io && queue_end_turn(queue_io->queue, request))
        driver_wake(request->daemon->driver);
}

void queue_defer(struct request *request)
{
    request_defer(request, &(struct deferral){.turned = handle_again, .ended = end_turn});
}

bool queue_defer_while_reloading(struct request *request)
{
    if (request->daemon->reloading)
        queue_defer(request);
    return request->daemon->reloading;
}

bool queue_defer_until_open(struct request *request)
{
    if (queue_defer_while_reloading(request))
        return true;
    const struct queue_io *queue_io = driver_queue_io(request->daemon->driver);
    bool opening = queue_io && queue_is_opening(queue_io->queue, clock_now());
    if (opening)
        queue_defer(request);
    return opening;
}

int queue_settle(const struct request *request, struct error *err)
{
    struct driver *driver = request->daemon->driver;
    /* The first turn of a daemon finds the jobs that ended before it, and the second records that.
     */
    for (int turns = 0; turns < 2 && !driver_is_settled(driver); turns++) {
        if (driver_turn(driver, err) < 0)
            return -1;
    }
    return 0;
}

struct row *queue_first_job(struct store *store, struct job_name name, struct error *err)
{
    struct job_range range = job_range_of(name);
    g_autoptr(GPtrArray) rows = store_read_tasks(store, &range, 1, err);
    if (rows && rows->len == 0)
        error_set(err, ERROR_NOT_FOUND, "there is no job %s", job_label(name).text);
    return rows && rows->len > 0 ? g_ptr_array_steal_index(rows, 0) : NULL;
}

static int check_job(const struct request *request, struct job_name name, const char *verb,
                     struct error *err)
{
    struct store *store = request->daemon->store;
    g_autoptr(row_t) job = queue_first_job(store, name, err);
    if (!job || !verb || request->access == ACCESS_ADMIN)
        return job ? 0 : -1;
    g_autoptr(row_t) row = store_read_by_id(store, ROW_SUBMISSION, name.id, err);
    if (row && row->as.submission.uid != request->uid)
        return error_set(err, ERROR_DENIED, "%s belongs to %s, so you may not %s",
                         job_label(name).text, row->as.submission.user, verb);
    return row ? 0 : -1;
}

GArray *queue_named_jobs(const struct request *request, const char *verb, struct error *err)
{
    const char *list = NULL;
    if (json_unpack(request->body, "{s?s}", "jobs", &list) < 0) {
        error_set(err, ERROR_INVALID, "`jobs` must be names, with commas between them");
        return NULL;
    }
    g_autoptr(GArray) names = job_names_parse(list, err);
    for (guint i = 0; names && i < names->len; i++) {
        if (check_job(request, g_array_index(names, struct job_name, i), verb, err) < 0)
            return NULL;
    }
    return g_steal_pointer(&names);
}

static json_t *number_if(bool known, json_int_t number)
{
    return known ? json_integer(number) : json_null();
}

static json_t *pack_needs(const struct submission_row *row, const struct task_row *job)
{
    int64_t time_ms = job->time_ms ? MAX(job->time_ms, 0) : row->time_ms;
    return json_pack("{s:i, s:i, s:i, s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o}", "nodes", row->nodes,
                     "cpus", row->cpus, "gpus", row->gpus, "gpu_type", protocol_text(row->gpu_type),
                     "memory_mib", number_if(row->memory_mib, row->memory_mib), "scratch_mib",
                     number_if(row->scratch_mib, row->scratch_mib), "exclusive", row->exclusive,
                     "time_s", number_if(time_ms, (time_ms + SECOND_MS - 1) / SECOND_MS),
                     "gpu_memory_mib", number_if(row->gpu_memory_mib, row->gpu_memory_mib), "tasks",
                     number_if(row->tasks, row->tasks), "cpus_per_task",
                     number_if(row->cpus_per_task, row->cpus_per_task));
}

json_t *queue_job_to_json(const struct submission_row *submission, const struct task_row *job)
{
    g_autofree char *output = output_path(submission, job->task);
    g_autofree char *error = output_expand(submission, submission->error, job->task);
    json_t *item = json_object();
    json_object_set_new(item, "id",
                        json_string(job_label((struct job_name){job->id, job->task}).text));
    json_object_set_new(item, "name", protocol_text(submission->name));
    json_object_set_new(item, "user", protocol_text(submission->user));
    json_object_set_new(item, "uid", json_integer(submission->uid));
    json_object_set_new(item, "state", json_string(job_state_name(job->state)));
    json_object_set_new(item, "exit_code", number_if(job->exit_code >= 0, job->exit_code));
    json_object_set_new(item, "signal", number_if(job->signal, job->signal));
    json_object_set_new(item, "detail", protocol_text(job->detail));
    json_object_set_new(item, "output", protocol_text(output));
    json_object_set_new(item, "error", protocol_text(error));
    json_object_set_new(item, "directory", protocol_text(submission->directory));
    json_object_set_new(item, "submitted", protocol_time(submission->submitted_ms));
    json_object_set_new(item, "started", protocol_time(job->started_ms));
    json_object_set_new(item, "ended", protocol_time(job->ended_ms));
    json_object_set_new(item, "slurm_job",
                        job->slurm_id ? json_sprintf("%u", (unsigned)job->slurm_id) : json_null());
    json_object_set_new(item, "needs", pack_needs(submission, job));
    json_object_set_new(item, "priority", json_integer(job->priority));
    json_object_set_new(item, "held", json_boolean(job->held));
    json_object_set_new(item, "attempts", json_integer(job->attempts));
    json_object_set_new(item, "cpu_seconds",
                        job->cpu_micros ? json_real((double)job->cpu_micros / 1e6) : json_null());
    json_object_set_new(item, "max_rss_mib",
                        number_if(job->max_rss_kib, (job->max_rss_kib + 1023) / 1024));
    json_object_set_new(item, "max_gpu_memory_mib",
                        number_if(job->max_gpu_memory_mib, job->max_gpu_memory_mib));
    json_object_set_new(item, "allocation", queue_allocation_to_json(job->allocation));
    return item;
}

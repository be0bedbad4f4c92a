/* The request that adds to the queue. Who asks is known from the socket alone. */
#include <signal.h>
#include <unistd.h>

#include "base/json_text.h"
#include "base/words.h"
#include "contract/slurm_face.h"
#include "daemon/handlers.h"
#include "daemon/queue/queue_request.h"
#include "daemon/queue/stored_dependencies.h"

#define MAX_NAME_BYTES 256

/* The last two are empty if they were not given. A client of release 0.1.0 sends neither. */
enum { TEXT_DIRECTORY, TEXT_OUTPUT, TEXT_NAME, TEXT_ERROR, TEXT_INPUT, TEXTS };

static int check_submitter(const struct request *request, struct error *err)
{
    if (!request->daemon->config->queue.multi_user && request->uid != geteuid())
        return error_set(err, ERROR_DENIED, "only uid %u may submit, as `multi_user` is not set",
                         geteuid());
    if (request->daemon->config->queue.multi_user && request->uid == 0)
        return error_set(err, ERROR_DENIED, "a shared queue runs no job as root");
    return 0;
}

static int unpack_resources(json_t *object, struct resource_request *resources, struct error *err)
{
    G_STATIC_ASSERT(sizeof(json_int_t) == sizeof(int64_t));
    json_error_t problem;
    int exclusive = 0;
    if (object &&
        json_unpack_ex(object, &problem, JSON_STRICT,
                       "{s?I, s?I, s?I, s?I, s?I, s?I, s?I, s?I, s?I, s?I, s?s, s?b}", "nodes",
                       &resources->nodes, "cpus", &resources->cpus, "gpus", &resources->gpus,
                       "cpus_per_node", &resources->cpus_per_node, "gpus_per_node",
                       &resources->gpus_per_node, "memory_mib", &resources->memory_mib,
                       "memory_per_cpu_mib", &resources->memory_per_cpu_mib, "scratch_mib",
                       &resources->scratch_mib, "gpu_memory_mib", &resources->gpu_memory_mib,
                       "time_ms", &resources->time_ms, "gpu_type", &resources->gpu_type,
                       "exclusive", &exclusive) < 0)
        return error_set(err, ERROR_INVALID, "`wishes` is malformed: %s", problem.text);
    resources->exclusive = exclusive;
    return 0;
}

static int unpack_for_slurm(const struct request *request, struct submission_row *row,
                            struct error *err)
{
    json_t *slurm = json_object_get(request->body, "slurm");
    json_error_t problem;
    if (row->attached && request->daemon->config->queue.run_on == RUN_ON_SLURM)
        return error_set(err, ERROR_INVALID,
                         "`freshet run` is for a local queue, and this one has `run_on: slurm`; "
                         "use Slurm's srun, with --pty for a terminal");
    if (json_object_size(slurm) == 0)
        return 0;
    if (request->daemon->config->queue.run_on != RUN_ON_SLURM)
        return error_set(err, ERROR_INVALID, "--%s is for Slurm, and this queue runs jobs itself",
                         json_object_iter_key(json_object_iter(slurm)));
    if (json_unpack_ex(slurm, &problem, JSON_STRICT, "{s?s, s?s, s?s, s?s}", "partition",
                       &row->partition, "account", &row->account, "qos", &row->qos, "constraint",
                       &row->features) < 0)
        return error_set(err, ERROR_INVALID, "`slurm` is malformed: %s", problem.text);
    const char *key;
    const json_t *value;
    json_object_foreach (slurm, key, value) {
        if (json_string_length(value) == 0 || json_string_length(value) > MAX_NAME_BYTES)
            return error_set(err, ERROR_INVALID, "--%s must have 1 to %d bytes", key,
                             MAX_NAME_BYTES);
    }
    return 0;
}

static int check_range(const char *what, int value, int least, int most, struct error *err)
{
    if (value >= least && value <= most)
        return 0;
    return error_set(err, ERROR_INVALID, "%s must be from %d to %d", what, least, most);
}

/* Every list of jobs passes it on, to every user. */
static int check_sbatch(const char *text, struct error *err)
{
    json_auto_t *value = text && strlen(text) <= MAX_SBATCH_BYTES
                             ? json_text_parse(span_of(text), MAX_SBATCH_VALUES, NULL)
                             : NULL;
    if (!text || json_is_object(value))
        return 0;
    return error_set(err, ERROR_INVALID, "`sbatch` must be a JSON object of at most %d bytes",
                     MAX_SBATCH_BYTES);
}

static int unpack_conduct(json_t *object, struct order *order, struct error *err)
{
    struct submission_row *row = &order->submission;
    json_error_t problem;
    int held = 0, appends = 0, leader_only = 0, attached = 0;
    if (object && json_unpack_ex(
                      object, &problem, JSON_STRICT,
                      "{s?i, s?b, s?i, s?b, s?i, s?i, s?b, s?i, s?i, s?s, s?b}", "priority",
                      &order->priority, "hold", &held, "retries", &row->retries, "append", &appends,
                      "signal", &row->warning_signal, "signal_before_s", &row->warning_before_s,
                      "signal_leader_only", &leader_only, "tasks", &row->tasks, "cpus_per_task",
                      &row->cpus_per_task, "sbatch", &row->sbatch, "attached", &attached) < 0)
        return error_set(err, ERROR_INVALID, "`conduct` is malformed: %s", problem.text);
    order->held = held;
    row->appends = appends;
    row->attached = attached;
    row->warns_leader_only = leader_only;
    if (check_range("--priority", order->priority, -MAX_PRIORITY, MAX_PRIORITY, err) < 0 ||
        check_range("--retries", row->retries, 0, MAX_RETRIES, err) < 0 ||
        check_range("the signal", row->warning_signal, 0, NSIG - 1, err) < 0 ||
        check_range("the signal's seconds", row->warning_before_s, 0, MAX_WARNING_S, err) < 0 ||
        check_range("--ntasks", row->tasks, 0, MAX_REQUESTED_COUNT, err) < 0 ||
        check_range("--cpus-per-task", row->cpus_per_task, 0, MAX_REQUESTED_COUNT, err) < 0)
        return -1;
    return check_sbatch(row->sbatch, err);
}

/* The order borrows from `body` and `texts`. */
static int unpack_order(json_t *body, char **texts, struct order *order, struct error *err)
{
    json_error_t problem;
    json_t *resources = NULL, *conduct = NULL;
    if (json_unpack_ex(body, &problem, 0, "{s:s, s:s, s:i, s?s, s?s, s?s, s?s, s?s, s?s, s?o, s?o}",
                       "arguments", &order->command.arguments, "environment",
                       &order->command.environment, "umask", &order->command.umask, "array",
                       &order->array, "after", &order->submission.after, "after_any",
                       &order->submission.after_any, "after_not_ok",
                       &order->submission.after_not_ok, "script", &order->command.script, "lines",
                       &order->command.lines, "wishes", &resources, "conduct", &conduct) < 0)
        return error_set(err, ERROR_INVALID, "the job is malformed: %s", problem.text);
    g_auto(GStrv) arguments = words_unpack(order->command.arguments);
    g_auto(GStrv) environment = words_unpack(order->command.environment);
    guint count = texts ? g_strv_length(texts) : 0;
    if (!arguments || !*arguments || !environment || (count != TEXTS && count != TEXT_ERROR) ||
        *texts[TEXT_DIRECTORY] != '/')
        return error_set(err, ERROR_INVALID, "the job lacks a command, environment or directory");
    if (strlen(texts[TEXT_NAME]) > MAX_NAME_BYTES)
        return error_set(err, ERROR_INVALID, "the name is longer than %d bytes", MAX_NAME_BYTES);
    order->submission.directory = texts[TEXT_DIRECTORY];
    order->submission.output = texts[TEXT_OUTPUT];
    order->submission.name = texts[TEXT_NAME];
    order->submission.error = count == TEXTS && *texts[TEXT_ERROR] ? texts[TEXT_ERROR] : NULL;
    order->submission.input = count == TEXTS && *texts[TEXT_INPUT] ? texts[TEXT_INPUT] : NULL;
    if (unpack_conduct(conduct, order, err) < 0)
        return -1;
    return unpack_resources(resources, &order->request, err);
}

/* 1 if the request has been deferred, since the stored rows are behind the queue. */
static int check_dependencies(struct request *request, const struct queue *queue,
                              const struct submission_row *row, char **impossible,
                              struct error *err)
{
    if (dependencies_need_store(queue, row) && !driver_is_settled(request->daemon->driver)) {
        queue_defer(request);
        return 1;
    }
    return dependencies_find_impossible(request->daemon->store, queue, row, impossible, err);
}

static bool defer_for_memory(struct request *request, struct queue *queue,
                             const struct order *order)
{
    enum reserving reserving = queue_reserve(queue, order, request);
    if (reserving == RESERVING_DONE)
        return false;
    queue_defer(request);
    /* Only once: turns that each ask for the next would keep other clients from being heard. */
    if (reserving == RESERVING_BEGINS)
        driver_wake(request->daemon->driver);
    return true;
}

static int64_t submit_as_caller(const struct request *request, struct queue *queue,
                                struct order order, struct error *err)
{
    g_autoptr(GArray) groups = request_groups(request, err);
    if (!groups)
        return -1;
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 1; i < groups->len; i++)
        g_string_append_printf(list, i > 1 ? ",%u" : "%u", g_array_index(groups, gid_t, i));
    order.submission.uid = request->uid;
    order.outranks = order.priority && request->access == ACCESS_ADMIN;
    order.command.gid = g_array_index(groups, gid_t, 0);
    order.command.groups = list->str;
    return queue_submit(queue, &order, clock_now(), err);
}

/* A job whose name was not printed must not run later, when its owner has submitted it again. */
static void reply_with_name(struct request *request, const struct error *failure)
{
    const struct job_name *name = request->state;
    struct queue *queue = driver_queue_io(request->daemon->driver)->queue;
    if (!failure && queue_is_storing(queue, name->id)) {
        request_keep_going(request);
        return;
    }
    if (!failure) {
        request_reply(request, json_pack("{s:s}", "id", job_label(*name).text));
        return;
    }
    queue_abandon_storing(queue, name->id);
    queue_cancel(queue, *name, "it could not be recorded", clock_now());
    struct error err = *failure;
    error_wrap(&err, "the job is not queued, as freshetd cannot record it");
    request_fail(request, &err);
}

/* The client may have left, with a large array half stored. */
static void end_submit(struct request *request)
{
    const struct queue_io *queue_io = driver_queue_io(request->daemon->driver);
    if (queue_io)
        queue_abandon_storing(queue_io->queue, ((struct job_name *)request->state)->id);
    request_free_state(request);
}

int handle_submit(struct request *request, struct error *err)
{
    if (queue_defer_until_open(request))
        return 0;
    struct queue_io *queue_io = queue_for(request, err);
    g_auto(GStrv) texts = words_unpack(protocol_get_text(request->body, "texts"));
    struct order order = {0};
    if (!queue_io || check_submitter(request, err) < 0 ||
        unpack_order(request->body, texts, &order, err) < 0 ||
        unpack_for_slurm(request, &order.submission, err) < 0)
        return -1;
    if (defer_for_memory(request, queue_io->queue, &order))
        return 0;
    g_autofree char *impossible = NULL;
    int checked = check_dependencies(request, queue_io->queue, &order.submission, &impossible, err);
    if (checked != 0)
        return MIN(checked, 0);
    const char *user = NULL;
    if (users_name(request->daemon->users, request->uid, &user, err) < 0)
        return error_wrap(err, "the job is not queued");
    if (!user) {
        queue_defer(request);
        return 0;
    }
    order.submission.user = (char *)user;
    order.failed_need = impossible;
    struct job_name name = {submit_as_caller(request, queue_io->queue, order, err), NO_TASK};
    if (name.id < 0)
        return -1;
    request->state = g_memdup2(&name, sizeof name);
    request_defer(request, &(struct deferral){.turned = reply_with_name, .ended = end_submit});
    driver_wake(request->daemon->driver);
    return 0;
}

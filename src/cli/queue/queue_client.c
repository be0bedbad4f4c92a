#include "cli/queue/queue_client.h"

#include "cli/queue/self_start.h"
#include "cli/remote/place.h"

#define PATIENCE_MS (2 * MINUTE_MS) /* an array of the largest size takes seconds to record */
#define RETRY_US 100000
#define BUSY_RETRIES 100
#define RESTART_GRACE_MS (2 * SECOND_MS) /* for whoever runs the daemon to start it again */
#define ABSENCE_MS (30 * SECOND_MS)

static json_t *ask_once(const struct config *config, struct question *question, struct error *err)
{
    question->connected = question->answered = false;
    err->kind = 0;
    if (!question->timeout_ms)
        question->timeout_ms = question->later_timeout_ms = PATIENCE_MS;
    return client_ask(config, question, err);
}

static bool is_named(const json_t *request, const char *one, const char *other)
{
    const char *name = protocol_get_text(request, "request");
    return g_str_equal(name, one) || g_str_equal(name, other);
}

/* On a cluster's machine, a look at the jobs is not to leave a daemon behind, which `status` would
 * show from then on in place of the cluster. */
static json_t *answer_without_queue(const struct place *place, const json_t *request,
                                    struct error *err)
{
    g_autofree char *host = place_describe_host(place);
    error_set(
        err, ERROR_NOT_FOUND,
        "you have no queue on this machine. For Slurm's jobs, use squeue, scancel or `freshet "
        "why NUMBER`. If the cluster has a Freshet queue, %s%s",
        place->kind == PLACE_CONTROLLER ? "name its freshet.yaml with --config" : "that is on ",
        place->kind == PLACE_CONTROLLER ? "" : host);
    if (!is_named(request, "jobs", "wait") || *protocol_get_text(request, "jobs"))
        return NULL;
    command_remark("%s.", err->text);
    err->kind = 0;
    /* Both a list of all jobs and a wait for all come to this. */
    return json_pack("{s:i, s:i, s:n}", "count", 0, "unsuccessful", 0, "example");
}

static void point_to_queue(const struct config *config, struct question *question,
                           struct error *err)
{
    g_autoptr(place_t) place = place_find(config);
    g_autofree char *host = place_describe_host(place);
    question->elsewhere = place->kind == PLACE_LOGIN;
    if (question->elsewhere)
        error_set(err, ERROR_UNAVAILABLE,
                  "no answer from freshetd: it does not run on this machine; the queue's commands "
                  "work on %s%s",
                  host, config->slurm.present ? ". For Slurm's jobs, use sbatch and squeue" : "");
}

json_t *queue_client_ask(const struct config *config, struct question *question, struct error *err)
{
    json_t *result = ask_once(config, question, err);
    if (!question->connected && config->path && !self_start_is_allowed(config))
        point_to_queue(config, question, err);
    if (!question->connected && err->kind == ERROR_UNAVAILABLE && self_start_is_allowed(config)) {
        bool is_first = !config->path && !place_has_own_queue(config);
        /* Freshet's sbatch asks for the resources before it submits. */
        if (is_first && !is_named(question->request, "submit", "resources")) {
            g_autoptr(place_t) place = place_find(config);
            if (place->identity || place_has_cluster(config))
                return answer_without_queue(place, question->request, err);
        } else if (is_first && place_has_cluster(config)) {
            command_remark("This starts a queue of your own, whose jobs run on this machine. For "
                           "the Slurm cluster, use sbatch.");
        }
        if (self_start(config, err) < 0)
            return NULL;
        result = ask_once(config, question, err);
    }
    for (int i = 0; i < BUSY_RETRIES && question->answered && err->kind == ERROR_UNAVAILABLE; i++) {
        g_usleep(RETRY_US);
        result = ask_once(config, question, err);
    }
    return result;
}

/* One that was told to stop removes its socket, and is to stay stopped. */
static bool has_crashed(const struct config *config)
{
    g_autofree char *path = g_build_filename(config->state_dir, SOCKET_FILE, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

json_t *queue_client_persist(const struct config *config, struct question *question,
                             struct error *err)
{
    bool was_there = question->connected;
    json_t *result = (was_there ? ask_once : queue_client_ask)(config, question, err);
    was_there |= question->connected;
    for (int64_t seen_ms = 0; was_there && err->kind == ERROR_UNAVAILABLE;) {
        int64_t now_ms = clock_now().mono_ms;
        if (question->connected || !seen_ms)
            seen_ms = now_ms;
        if (now_ms - seen_ms > ABSENCE_MS)
            break;
        if (now_ms - seen_ms > RESTART_GRACE_MS && self_start_is_allowed(config) &&
            has_crashed(config) && self_start(config, err) < 0)
            break;
        g_usleep(RETRY_US);
        result = ask_once(config, question, err);
    }
    return result;
}

json_t *queue_client_request(const char *request, char **names, struct error *err)
{
    g_autofree char *list = g_strjoinv(",", names);
    for (char **name = names; *name; name++) {
        if (job_name_parse(*name, &(struct job_name){0}, err) < 0)
            return NULL;
    }
    return json_pack("{s:s, s:s}", "request", request, "jobs", list);
}

#include "cli/queue/queue_client.h"

#include "cli/queue/self_start.h"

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

json_t *queue_client_ask(const struct config *config, struct question *question, struct error *err)
{
    json_t *result = ask_once(config, question, err);
    if (!question->connected && err->kind == ERROR_UNAVAILABLE && self_start_is_allowed(config)) {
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

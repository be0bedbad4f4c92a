#include "cli/client.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/old_daemon.h"

static void explain_absence(const struct config *config, int cause, struct error *err)
{
    const char *reason = cause == ENOENT || cause == ECONNREFUSED ? "it is not running here"
                         : cause == EAGAIN                        ? "it took too long"
                         : cause == 0 || cause == ECONNRESET      ? "it closed the connection"
                                                                  : g_strerror(cause);
    g_autofree char *where =
        config->host ? g_strdup_printf("; it runs on %s, so try there", config->host) : NULL;
    error_set(err, cause == EACCES ? ERROR_DENIED : ERROR_UNAVAILABLE,
              "no answer from freshetd at %s/" SOCKET_FILE ": %s%s", config->state_dir, reason,
              where ? where : "");
}

/* A failure is not reported: the daemon may have refused early, and its reason is there to read. */
static void send_request(int fd, const json_t *request)
{
    json_auto_t *guarded = old_daemon_guard(request);
    char *json = json_dumps(guarded, JSON_COMPACT);
    g_autofree char *line = g_strconcat(json, "\n", NULL);
    free(json);
    for (size_t sent = 0, length = strlen(line); sent < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(send(fd, line + sent, length - sent, MSG_NOSIGNAL));
        if (count < 0)
            return;
        sent += count;
    }
}

static int64_t timeout_or_usual(int64_t timeout_ms)
{
    return timeout_ms ? timeout_ms : CLIENT_TIMEOUT_MS;
}

static void set_read_timeout(int fd, int64_t timeout_ms)
{
    struct timeval timeout =
        clock_timeval(timeout_ms == NEVER_MS ? 0 : timeout_or_usual(timeout_ms));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

/* NULL with errno set, to 0 at the end of the stream. */
static json_t *read_line(FILE *stream)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (int letter; (errno = 0, letter = getc_unlocked(stream)) != '\n';) {
        if (letter != EOF)
            g_string_append_c(line, (char)letter);
        else if (errno != EINTR) /* which Ctrl-Z and `fg` cause on a socket with a timeout */
            return NULL;
    }
    json_t *value = json_loadb(line->str, line->len, 0, NULL);
    errno = EPROTO;
    return value;
}

static json_t *read_answer(FILE *stream, const struct config *config, struct question *question,
                           struct error *err)
{
    set_read_timeout(fileno(stream), question->timeout_ms);
    for (bool first = true;; first = false) {
        json_auto_t *line = read_line(stream);
        if (!line) {
            explain_absence(config, errno, err);
            return NULL;
        }
        json_t *result = json_object_get(line, "result");
        if (result || protocol_unpack_error(line, err) < 0) {
            question->answered = true;
            if (!result)
                old_daemon_advise(config, err);
            return json_incref(result);
        }
        if (first)
            set_read_timeout(fileno(stream), question->later_timeout_ms);
        json_t *item = json_object_get(line, "item");
        if (item && question->on_item)
            question->on_item(item, question->arg);
    }
}

json_t *client_ask(const struct config *config, struct question *question, struct error *err)
{
    int fd = protocol_connect(config->state_dir,
                              MIN(timeout_or_usual(question->timeout_ms), CLIENT_TIMEOUT_MS));
    if (fd < 0) {
        explain_absence(config, errno, err);
        return NULL;
    }
    question->connected = true;
    send_request(fd, question->request);
    FILE *stream = fdopen(fd, "r");
    g_assert(stream);
    json_t *result = read_answer(stream, config, question, err);
    fclose(stream);
    return result;
}

void client_collect(json_t *item, void *items)
{
    json_array_append(items, item);
}

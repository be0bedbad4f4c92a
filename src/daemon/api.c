/* Administrators and other users have separate allowances of connections, so that no flood keeps a
 * hook out. A connection is freed only from its own callbacks, never from inside a handler. */
#include "daemon/api.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json_text.h"
#include "daemon/fair_requests.h"

#define MAX_REQUEST_BYTES ((size_t)256 * 1024)
#define MAX_ADMIN_REQUEST_BYTES ((size_t)16 * 1024 * 1024)
#define MAX_CONNECTIONS_PER_USER 32
#define REQUEST_TIMEOUT_MS (5 * SECOND_MS) /* for all of it, so that dripping does not help */
#define UNREAD_TIMEOUT_MS (5 * MINUTE_MS)  /* long enough for someone reading in a pager */
#define ACCEPTS_PER_TURN 64
#define ACCEPT_PAUSE_MS 100

struct api {
    struct daemon *daemon;
    handler_find_fn find_handler;
    char *path;
    int fd;
    struct event *listener;
    struct event *pause;
    GHashTable *connections;
    struct fair_requests *waiting;
    GHashTable *count_by_user; /* administrators are not in it */
    int count_by_access[ACCESS_ADMIN + 1];
};

enum phase { PHASE_READING, PHASE_WAITING, PHASE_HANDLING, PHASE_DEFERRED, PHASE_ANSWERED };

struct connection {
    struct request request; /* first, so that either pointer gives the other */
    struct api *api;
    enum phase phase;
    struct bufferevent *stream;
    struct event *deadline;
    size_t searched_bytes;
    struct deferral deferral;
};

static int count_of_user(const struct api *api, uid_t uid)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(api->count_by_user, GUINT_TO_POINTER(uid)));
}

static void count_connection(struct api *api, const struct request *request, int change)
{
    api->count_by_access[request->access] += change;
    if (request->access == ACCESS_ADMIN)
        return;
    int count = count_of_user(api, request->uid) + change;
    g_hash_table_insert(api->count_by_user, GUINT_TO_POINTER(request->uid), GINT_TO_POINTER(count));
}

static void connection_free(void *arg)
{
    struct connection *connection = arg;
    if (connection->phase == PHASE_WAITING)
        fair_requests_leave(connection->api->waiting, connection->request.uid, connection);
    if (connection->deferral.ended)
        connection->deferral.ended(&connection->request);
    count_connection(connection->api, &connection->request, -1);
    json_decref(connection->request.body);
    event_free(connection->deadline);
    evutil_socket_t fd = bufferevent_getfd(connection->stream);
    bufferevent_free(connection->stream);
    close(fd);
    g_free(connection);
}

static void set_deadline(struct connection *connection, int64_t timeout_ms)
{
    struct timeval timeout = clock_timeval(timeout_ms);
    evtimer_add(connection->deadline, &timeout);
}

static char *format_line(json_t *line)
{
    char *json = json_dumps(line, JSON_COMPACT);
    g_assert(json);
    char *text = g_strconcat(json, "\n", NULL);
    free(json);
    json_decref(line);
    return text;
}

static void send_line(struct connection *connection, json_t *line)
{
    g_assert(connection->phase != PHASE_ANSWERED);
    g_autofree char *text = format_line(line);
    bufferevent_write(connection->stream, text, strlen(text));
}

/* It leaves at once if it can, so that the client need not wait for the rest of this turn. */
static void send_last_line(struct connection *connection, json_t *line)
{
    g_assert(connection->phase != PHASE_ANSWERED);
    g_autofree char *text = format_line(line);
    struct bufferevent *stream = connection->stream;
    ssize_t length = (ssize_t)strlen(text), sent = 0;
    if (!request_is_backed_up(&connection->request))
        sent = send(bufferevent_getfd(stream), text, length, MSG_NOSIGNAL);
    sent = MAX(sent, 0);
    if (sent == length)
        bufferevent_trigger(stream, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
    else
        bufferevent_write(stream, text + sent, length - sent);
}

static void answer(struct request *request, json_t *line)
{
    struct connection *connection = (struct connection *)request;
    send_last_line(connection, line);
    connection->phase = PHASE_ANSWERED;
    evtimer_del(connection->deadline);
    bufferevent_disable(connection->stream, EV_READ);
}

void request_send_item(struct request *request, json_t *item)
{
    send_line((struct connection *)request, json_pack("{s:o}", "item", item));
}

void request_keep_going(struct request *request)
{
    if (!request_is_backed_up(request))
        send_line((struct connection *)request, json_object());
}

void request_reply(struct request *request, json_t *result)
{
    answer(request, json_pack("{s:o}", "result", result ? result : json_object()));
}

void request_fail(struct request *request, const struct error *err)
{
    answer(request, protocol_pack_error(err));
}

void request_defer(struct request *request, const struct deferral *deferral)
{
    struct connection *connection = (struct connection *)request;
    connection->phase = PHASE_DEFERRED;
    connection->deferral = *deferral;
    if (deferral->timeout_ms)
        set_deadline(connection, deferral->timeout_ms);
}

bool request_is_backed_up(const struct request *request)
{
    const struct connection *connection = (const struct connection *)request;
    return evbuffer_get_length(bufferevent_get_output(connection->stream)) > 0;
}

static int socket_of(const struct request *request)
{
    return bufferevent_getfd(((const struct connection *)request)->stream);
}

GArray *request_groups(const struct request *request, struct error *err)
{
    int fd = socket_of(request);
    struct ucred peer;
    socklen_t peer_size = sizeof peer, size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size); /* only says how much room they need */
    g_autoptr(GArray) groups = g_array_new(FALSE, TRUE, sizeof(gid_t));
    g_array_set_size(groups, 1 + size / sizeof(gid_t));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, &g_array_index(groups, gid_t, 1), &size) < 0) {
        error_set(err, ERROR_DENIED, "cannot tell your groups: %s", g_strerror(errno));
        return NULL;
    }
    g_array_index(groups, gid_t, 0) = peer.gid;
    return g_steal_pointer(&groups);
}

bool request_is_crowded(const struct request *request)
{
    const struct api *api = request->daemon->api;
    return api->count_by_access[request->access] > request->daemon->connection_share / 2 ||
           count_of_user(api, request->uid) > MAX_CONNECTIONS_PER_USER / 2;
}

void request_hold_until_exit(const struct request *request)
{
    fcntl(socket_of(request), F_DUPFD_CLOEXEC, 0);
}

void api_continue_deferred(struct api *api, const struct error *failure)
{
    GHashTableIter iterator;
    void *key;
    g_hash_table_iter_init(&iterator, api->connections);
    while (g_hash_table_iter_next(&iterator, &key, NULL)) {
        struct connection *connection = key;
        if (connection->phase == PHASE_DEFERRED)
            connection->deferral.turned(&connection->request, failure);
    }
}

static int dispatch(struct request *request, struct error *err)
{
    const char *name = protocol_get_text(request->body, "request");
    if (!name)
        return error_set(err, ERROR_INVALID, "the request has no name");
    g_autofree char *plain = g_strndup(
        name, strlen(name) - (g_str_has_suffix(name, SECOND_FORM) ? strlen(SECOND_FORM) : 0));
    const struct handler *handler = request->daemon->api->find_handler(plain);
    if (!handler)
        return error_set(err, ERROR_INVALID, "freshetd " FRESHET_VERSION UNKNOWN_REQUEST "'%s'",
                         name);
    if (request->access < handler->access)
        return error_set(err, ERROR_DENIED,
                         "only root, SlurmUser and freshetd's own user may send '%s', not uid %u",
                         name, request->uid);
    if (handler->needs_engine && !daemon_engine(request->daemon))
        return error_set(err, ERROR_INVALID, NO_SLURM_SECTION);
    request->handler = handler;
    return handler->handle(request, err);
}

static void serve(void *arg)
{
    struct connection *connection = arg;
    struct error err;
    connection->phase = PHASE_HANDLING;
    if (dispatch(&connection->request, &err) < 0)
        request_fail(&connection->request, &err);
    g_assert(connection->phase != PHASE_HANDLING);
}

static int take_request(struct connection *connection, struct span line, struct error *err)
{
    struct request *request = &connection->request;
    bool admin = request->access == ACCESS_ADMIN;
    request->body = json_text_parse(line, admin ? JSON_CLUSTER_VALUES : JSON_REQUEST_VALUES, err);
    if (!request->body)
        return error_wrap(err, "the request");
    evtimer_del(connection->deadline);
    connection->phase = PHASE_WAITING;
    if (admin)
        serve(connection);
    else
        fair_requests_join(connection->api->waiting, request->uid, connection);
    return 0;
}

static int read_request(struct connection *connection, struct evbuffer *input, struct error *err)
{
    struct evbuffer_ptr from;
    evbuffer_ptr_set(input, &from, connection->searched_bytes, EVBUFFER_PTR_SET);
    ev_ssize_t end = evbuffer_search(input, "\n", 1, &from).pos;
    connection->searched_bytes = end < 0 ? evbuffer_get_length(input) : (size_t)end;
    size_t limit =
        connection->request.access == ACCESS_ADMIN ? MAX_ADMIN_REQUEST_BYTES : MAX_REQUEST_BYTES;
    if (connection->searched_bytes > limit)
        return error_set(err, ERROR_INVALID, "the request is larger than %zu KiB", limit / 1024);
    if (end < 0)
        return 0;
    const char *line = (const char *)evbuffer_pullup(input, end + 1);
    return take_request(connection, (struct span){line, line + end}, err);
}

static void on_readable(struct bufferevent *stream, void *arg)
{
    struct connection *connection = arg;
    struct evbuffer *input = bufferevent_get_input(stream);
    struct error err;
    if (connection->phase == PHASE_READING && read_request(connection, input, &err) < 0)
        request_fail(&connection->request, &err);
    if (connection->phase != PHASE_READING)
        evbuffer_drain(input, evbuffer_get_length(input));
}

static void on_drained(struct bufferevent *stream G_GNUC_UNUSED, void *arg)
{
    struct connection *connection = arg;
    if (connection->phase == PHASE_ANSWERED)
        g_hash_table_remove(connection->api->connections, connection);
    else if (connection->phase == PHASE_DEFERRED && connection->deferral.drained)
        connection->deferral.drained(&connection->request);
}

static void on_broken(struct bufferevent *stream G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct connection *connection = arg;
    g_hash_table_remove(connection->api->connections, connection);
}

static void on_deadline(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct connection *connection = arg;
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE, "%s",
              connection->phase == PHASE_READING ? "no whole request came in time"
                                                 : "the wait took too long");
    request_fail(&connection->request, &err);
}

static void connection_open(struct api *api, int fd, const struct request *request)
{
    struct connection *connection = g_new0(struct connection, 1);
    connection->request = *request;
    connection->api = api;
    connection->stream = bufferevent_socket_new(api->daemon->events, fd, 0);
    connection->deadline = evtimer_new(api->daemon->events, on_deadline, connection);
    struct timeval unread = clock_timeval(UNREAD_TIMEOUT_MS);
    bufferevent_set_timeouts(connection->stream, NULL, &unread);
    bufferevent_setcb(connection->stream, on_readable, on_drained, on_broken, connection);
    bufferevent_enable(connection->stream, EV_READ);
    set_deadline(connection, REQUEST_TIMEOUT_MS);
    g_hash_table_add(api->connections, connection);
    count_connection(api, request, +1);
}

static int admit(const struct api *api, int fd, struct request *request, struct error *err)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return error_set(err, ERROR_DENIED, "cannot tell who you are: %s", g_strerror(errno));
    bool admin =
        peer.uid == 0 || peer.uid == geteuid() || peer.uid == users_slurm_uid(api->daemon->users);
    request->uid = peer.uid;
    request->access = admin ? ACCESS_ADMIN : ACCESS_ANYONE;

    /* Waiting prologs may fill one of the administrators' two shares. */
    if (api->count_by_access[request->access] >= api->daemon->connection_share * (admin ? 2 : 1))
        return error_set(err, ERROR_UNAVAILABLE, "freshetd has too many connections; try again");
    if (!admin && count_of_user(api, peer.uid) >= MAX_CONNECTIONS_PER_USER)
        return error_set(err, ERROR_UNAVAILABLE,
                         "too many connections: one user may have %d to freshetd at a time",
                         MAX_CONNECTIONS_PER_USER);
    return 0;
}

static void welcome(struct api *api, int fd)
{
    struct request request = {.daemon = api->daemon};
    struct error err;
    if (admit(api, fd, &request, &err) == 0) {
        connection_open(api, fd, &request);
        return;
    }
    g_autofree char *refusal = format_line(protocol_pack_error(&err));
    send(fd, refusal, strlen(refusal), MSG_NOSIGNAL);
    close(fd);
}

/* Not evconnlistener, which accepts for as long as a flood lasts. */
static void on_acceptable(evutil_socket_t listener, short what G_GNUC_UNUSED, void *arg)
{
    struct api *api = arg;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 && errno != EAGAIN) {
            /* Out of descriptors, most likely: the socket stays readable, and the loop would spin.
             */
            struct timeval pause = clock_timeval(ACCEPT_PAUSE_MS);
            event_del(api->listener);
            evtimer_add(api->pause, &pause);
        }
        if (fd < 0)
            return;
        welcome(api, fd);
    }
}

static void on_pause_over(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct api *api = arg;
    event_add(api->listener, NULL);
}

struct api *api_create(struct daemon *daemon, const char *state_dir, handler_find_fn find_handler,
                       struct error *err)
{
    int fd = protocol_listen(state_dir);
    if (fd < 0) {
        error_set(err, ERROR_SYSTEM, "cannot listen on %s/" SOCKET_FILE ": %s", state_dir,
                  g_strerror(errno));
        return NULL;
    }
    struct api *api = g_new0(struct api, 1);
    api->daemon = daemon;
    api->find_handler = find_handler;
    api->path = g_build_filename(state_dir, SOCKET_FILE, NULL);
    api->fd = fd;
    api->listener = event_new(daemon->events, fd, EV_READ | EV_PERSIST, on_acceptable, api);
    api->pause = evtimer_new(daemon->events, on_pause_over, api);
    api->connections = g_hash_table_new_full(NULL, NULL, connection_free, NULL);
    api->waiting = fair_requests_create(daemon->events, serve);
    api->count_by_user = g_hash_table_new(NULL, NULL);
    event_add(api->listener, NULL);
    return api;
}

void api_destroy(struct api *api)
{
    if (!api)
        return;
    /* Otherwise the socket there is the next daemon's. */
    if (!store_is_superseded(api->daemon->store))
        unlink(api->path);
    g_hash_table_unref(api->connections);
    fair_requests_destroy(api->waiting);
    g_hash_table_unref(api->count_by_user);
    event_free(api->listener);
    event_free(api->pause);
    close(api->fd);
    g_free(api->path);
    g_free(api);
}

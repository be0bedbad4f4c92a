#include "daemon/boot_endpoint.h"

#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <string.h>

#include "base/span.h"
#include "config/boot_script.h"
#include "daemon/boot_output.h"
#include "daemon/http_server.h"
#include "engine/boot_failure.h"

#define HTTP_ACCEPTED 202
#define HTTP_FORBIDDEN 403
#define HTTP_GONE 410
#define MAPPED_IPV4_PREFIX "::ffff:"

struct boot_endpoint {
    struct daemon *daemon;
    struct http_server *server;
    GQueue waiting; /* struct evhttp_request * */
    bool named;     /* someone was, since the engine was last woken for that */
    bool reported;  /* likewise, a failure */
};

static const char *header_of(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

static const char *source_address(struct evhttp_connection *connection)
{
    char *address = NULL;
    ev_uint16_t port = 0;
    evhttp_connection_get_peer(connection, &address, &port);
    return address +
           (g_str_has_prefix(address, MAPPED_IPV4_PREFIX) ? strlen(MAPPED_IPV4_PREFIX) : 0);
}

/* SOCKETS,CORES,THREADS. The header is optional, so one that makes no sense is left unread. */
static bool read_layout(struct evhttp_request *request, struct machine_layout *layout)
{
    const char *header = header_of(request, "Freshet-Layout");
    struct span text = span_of(header ? header : "");
    int *counts[] = {&layout->sockets, &layout->cores, &layout->threads};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        int64_t count;
        if ((i > 0 && !span_skip(&text, ",")) || !span_take_number(&text, &count) || count < 1 ||
            count > MAX_LAYOUT_COUNT)
            return false;
        *counts[i] = (int)count;
    }
    return span_length(text) == 0;
}

static void reply_identity(struct boot_endpoint *endpoint, struct evhttp_request *request,
                           const char *id)
{
    struct engine *engine = daemon_engine(endpoint->daemon);
    const char *address = source_address(evhttp_request_get_connection(request));
    const char *node = NULL;
    struct machine_layout layout;
    bool for_setup = g_strcmp0(header_of(request, "Freshet-Step"), "setup") == 0;
    switch ((for_setup ? engine_identify_for_setup : engine_identify)(engine, id, address, &node)) {
    case IDENTITY_NAMED:
        if (read_layout(request, &layout) && engine_note_layout(engine, node, &layout, clock_now()))
            driver_wake(endpoint->daemon->driver);
        http_server_reply(request, HTTP_OK, node);
        endpoint->named = true;
        break;
    case IDENTITY_DISCARDED:
        http_server_reply(request, HTTP_GONE, "discarded");
        break;
    case IDENTITY_NOT_YET:
        http_server_reply(request, HTTP_NOTFOUND, "not yet");
        break;
    }
}

static char *read_output(const struct config *config, struct evhttp_request *request)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    size_t length = evbuffer_get_length(body);
    const char *bytes = length ? (const char *)evbuffer_pullup(body, -1) : "";
    return boot_output_clean(config, (struct span){bytes, bytes + length},
                             length == MAX_BOOT_REPORT_BYTES);
}

static void reply_to_report(struct boot_endpoint *endpoint, struct evhttp_request *request,
                            const char *id)
{
    struct boot_report report;
    struct error err;
    if (boot_report_read(&report, header_of(request, "Freshet-Step"),
                         header_of(request, "Freshet-Status"), header_of(request, "Freshet-Proof"),
                         &err) < 0) {
        http_server_reply(request, HTTP_BADREQUEST, err.text);
        return;
    }
    struct engine *engine = daemon_engine(endpoint->daemon);
    const char *address = source_address(evhttp_request_get_connection(request));
    switch (engine_boot_report_answer(engine, id, address, &report)) {
    case REPORT_WANTED:
        report.output = read_output(endpoint->daemon->config, request);
        engine_boot_report(engine, id, address, &report, clock_now());
        g_free(report.output);
        endpoint->reported = true;
        G_GNUC_FALLTHROUGH;
    case REPORT_PENDING:
        http_server_reply(request, HTTP_ACCEPTED, "not acted on yet; send it again");
        break;
    case REPORT_DONE:
        http_server_reply(request, HTTP_GONE, "discarded");
        break;
    case REPORT_REFUSED:
        http_server_reply(request, HTTP_FORBIDDEN, "only a booting instance reports, on itself");
        break;
    }
}

static const struct route {
    const char *path;
    enum evhttp_cmd_type method;
    int not_yet; /* the status that has the caller try again */
    /* All that the engine knows is on disk by then. `id` is NULL to go by the source address. */
    void (*reply)(struct boot_endpoint *endpoint, struct evhttp_request *request, const char *id);
} routes[] = {
    {"/v1/whoami", EVHTTP_REQ_GET, HTTP_NOTFOUND, reply_identity},
    {"/v1/failed", EVHTTP_REQ_POST, HTTP_SERVUNAVAIL, reply_to_report},
};

static const char *path_of(struct evhttp_request *request)
{
    return evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
}

static const struct route *route_of(struct evhttp_request *request)
{
    const char *path = path_of(request);
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (g_strcmp0(path, routes[i].path) == 0)
            return &routes[i];
    }
    return NULL;
}

static void reply_not_yet(void *request)
{
    http_server_reply(request, route_of(request)->not_yet, "not yet");
}

static void answer(struct boot_endpoint *endpoint, struct evhttp_request *request)
{
    const struct daemon *daemon = endpoint->daemon;
    if (!daemon_engine(daemon) || !driver_is_settled(daemon->driver) ||
        !evhttp_request_get_connection(request)) {
        reply_not_yet(request);
        return;
    }
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq fields;
    if (evhttp_parse_query_str(query ? query : "", &fields) < 0) {
        http_server_reply(request, HTTP_BADREQUEST, "the query must be instance=ID");
    } else {
        const char *id = evhttp_find_header(&fields, "instance");
        route_of(request)->reply(endpoint, request, id && *id ? id : NULL);
    }
    evhttp_clear_headers(&fields);
}

/* The engine wants an early look at Slurm: for the prologs, when a slurmd is about to register, and
 * before it believes a report. Only now, since nobody is answered between that and the turn. */
static void wake_if_news(struct boot_endpoint *endpoint)
{
    if (endpoint->reported || (endpoint->named && endpoint->daemon->waiting_prologs > 0))
        driver_wake(endpoint->daemon->driver);
    endpoint->named = endpoint->reported = false;
}

/* A node's watcher has told Slurm of a notice. Only Slurm is believed. */
static void take_hint(struct boot_endpoint *endpoint, struct evhttp_request *request)
{
    struct engine *engine = daemon_engine(endpoint->daemon);
    if (engine && engine_hint(engine))
        driver_wake(endpoint->daemon->driver);
    http_server_reply(request, HTTP_OK, "thanks");
}

static void on_request(struct evhttp_request *request, void *arg)
{
    struct boot_endpoint *endpoint = arg;
    const struct daemon *daemon = endpoint->daemon;
    const struct route *route = route_of(request);
    if (g_strcmp0(path_of(request), "/v1/notice") == 0)
        take_hint(endpoint, request);
    else if (!route)
        http_server_reply(request, HTTP_NOTFOUND, "there is no such route");
    else if (evhttp_request_get_command(request) != route->method)
        http_server_reply(request, HTTP_BADMETHOD, "this route takes another method");
    else if (driver_is_settled(daemon->driver) ||
             endpoint->waiting.length >= (guint)daemon->connection_share)
        answer(endpoint, request);
    else
        g_queue_push_tail(&endpoint->waiting, request);
    wake_if_news(endpoint);
}

void boot_endpoint_answer_waiting(struct boot_endpoint *endpoint)
{
    while (endpoint->waiting.length > 0)
        answer(endpoint, g_queue_pop_head(&endpoint->waiting));
    wake_if_news(endpoint);
}

struct boot_endpoint *boot_endpoint_create(struct daemon *daemon, const char *listen,
                                           struct error *err)
{
    struct boot_endpoint *endpoint = g_new0(struct boot_endpoint, 1);
    endpoint->daemon = daemon;
    endpoint->server = http_server_create(daemon->events, listen, daemon->connection_share,
                                          on_request, endpoint, err);
    if (endpoint->server) {
        http_server_allow_post(endpoint->server, MAX_BOOT_REPORT_BYTES);
        return endpoint;
    }
    error_wrap(err, "boot.listen");
    boot_endpoint_destroy(endpoint);
    return NULL;
}

void boot_endpoint_destroy(struct boot_endpoint *endpoint)
{
    if (!endpoint)
        return;
    g_queue_clear_full(&endpoint->waiting, reply_not_yet);
    http_server_destroy(endpoint->server);
    g_free(endpoint);
}

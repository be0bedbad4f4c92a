/* An evhttp for small requests, with the limits that evhttp lacks: on the number of
 * connections, and on how long one may last however busily it drips. */
#pragma once

#include <event2/http.h>

#include "base/error.h"

struct http_server;

/* `listen` is address:port. Past `max_connections`, the oldest is dropped. A request that `handle`
 * keeps must be answered before the server is destroyed, even if its client has left. */
struct http_server *http_server_create(struct event_base *events, const char *listen,
                                       int max_connections,
                                       void (*handle)(struct evhttp_request *, void *), void *arg,
                                       struct error *err);
/* A longer body, which may be up to 8 KiB, gets 413. */
void http_server_allow_post(struct http_server *server, size_t max_body_bytes);
void http_server_destroy(struct http_server *server);

/* Answers with what is in the request's output buffer, and closes the connection. */
void http_server_send(struct evhttp_request *request, int status, const char *type);
/* The same with one line of plain text. */
void http_server_reply(struct evhttp_request *request, int status, const char *line);

/* One request on the socket, as its handler sees it. base/protocol.h describes the wire.
 * A new request is a handler, and a line in the table in handlers.c. */
#pragma once

#include "base/protocol.h"
#include "daemon/parts.h"

enum access {
    ACCESS_ANYONE,
    ACCESS_ADMIN, /* root, SlurmUser and the daemon's own user */
};

/* It lasts until the function that answered it returns, or the client leaves. So keep no pointer to
 * one: defer it. */
struct request {
    struct daemon *daemon;
    json_t *body;
    const struct handler *handler;
    uid_t uid; /* from the socket */
    enum access access;
    void *state; /* a deferred request's own */
};

struct handler {
    const char *name;
    enum access access;
    bool needs_engine; /* refused where the configuration has no Slurm */
    /* Answers or defers the request; or returns -1, and `err` is the answer. */
    int (*handle)(struct request *request, struct error *err);
};

/* Whether other users' jobs are none of the caller's business (PrivateData=jobs). */
bool request_sees_only_own_jobs(const struct request *request);

/* The caller's group, then its supplementary ones (gid_t), from the socket; or NULL with `err` set.
 */
GArray *request_groups(const struct request *request, struct error *err);
/* Whether the caller has used half of the connections that it may have. */
bool request_is_crowded(const struct request *request);
/* The client is then to see the end of the stream only when this process exits. */
void request_hold_until_exit(const struct request *request);

/* Sends one item of a stream, and takes it. */
void request_send_item(struct request *request, json_t *item);
/* For work that goes a batch at a time, and may have had nothing to send: tells the client that it
 * goes on, and has `drained` called in a later turn of the loop. */
void request_keep_going(struct request *request);
/* The answer. Takes `result`; NULL is an empty one. */
void request_reply(struct request *request, json_t *result);
void request_fail(struct request *request, const struct error *err);

struct deferral {
    /* Called after each turn of the driver, with the reason if its commit failed. */
    void (*turned)(struct request *request, const struct error *failure);
    /* Optional: called when all items have left, so that a stream goes at its reader's pace. */
    void (*drained)(struct request *request);
    /* Optional: called once at the end, however that comes, to free request->state. */
    void (*ended)(struct request *request);
    int64_t timeout_ms; /* then the request fails; 0 for never */
};

/* Keeps the request open. `deferral` is copied. */
void request_defer(struct request *request, const struct deferral *deferral);
/* An `ended` for a state that is one block. */
void request_free_state(struct request *request);
/* Whether items are still waiting for the client to read them. */
bool request_is_backed_up(const struct request *request);
/* For a handler that has fed the engine: answers once that is committed, with `refusal` if that is
 * not NULL. If the commit fails, it answers with that failure. */
void request_reply_after_commit(struct request *request, const struct error *refusal);

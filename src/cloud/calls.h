/* A provider's calls in flight. A reply is handed over from an event of its own, with nothing of
 * the provider's on the stack, so its receiver may start other calls or destroy the provider. */
#pragma once

#include "cloud/provider.h"

struct calls;

struct call {
    struct cloud_reply *reply; /* for the provider to fill in */
};

/* `free_state` frees what the provider keeps for one call. */
struct calls *calls_new(struct event_base *events, GDestroyNotify free_state);
/* Drops the calls in flight without calling back. Stop whatever could still touch them first. */
void calls_free(struct calls *calls);

/* Takes `state`. It and the call live until the reply is handed over, or until calls_free(). */
struct call *call_begin(struct calls *calls, void *state, provider_done_fn done, void *arg);
/* Hands the reply over, from the event loop. No request of the call may still be in flight. */
void call_finish(struct call *call);
/* Finishes a call for something that the provider has no way to do. */
void call_refuse_operation(struct call *call, const struct cloud_request *request);

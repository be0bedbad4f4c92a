#include "cloud/calls.h"

struct calls {
    struct event_base *events;
    GDestroyNotify free_state;
    GHashTable *flights; /* a set of struct flight * */
};

struct flight {
    struct call call;
    struct calls *calls;
    struct event *finished;
    void *state;
    provider_done_fn done;
    void *arg;
};

static void flight_free(void *data)
{
    struct flight *flight = data;
    flight->calls->free_state(flight->state);
    cloud_reply_free(flight->call.reply);
    event_free(flight->finished);
    g_free(flight);
}

struct calls *calls_new(struct event_base *events, GDestroyNotify free_state)
{
    struct calls *calls = g_new(struct calls, 1);
    *calls =
        (struct calls){events, free_state, g_hash_table_new_full(NULL, NULL, flight_free, NULL)};
    return calls;
}

void calls_free(struct calls *calls)
{
    if (calls)
        g_hash_table_unref(calls->flights);
    g_free(calls);
}

static void on_finished(evutil_socket_t socket G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct flight *flight = data;
    struct cloud_reply *reply = g_steal_pointer(&flight->call.reply);
    provider_done_fn done = flight->done;
    void *arg = flight->arg;
    g_hash_table_remove(flight->calls->flights, flight);
    done(reply, arg);
}

struct call *call_begin(struct calls *calls, void *state, provider_done_fn done, void *arg)
{
    struct flight *flight = g_new(struct flight, 1);
    *flight = (struct flight){
        .call = {cloud_reply_new()},
        .calls = calls,
        .finished = evtimer_new(calls->events, on_finished, flight),
        .state = state,
        .done = done,
        .arg = arg,
    };
    g_hash_table_add(calls->flights, flight);
    return &flight->call;
}

void call_finish(struct call *call)
{
    event_active(((struct flight *)call)->finished, EV_TIMEOUT, 0);
}

void call_refuse_operation(struct call *call, const struct cloud_request *request)
{
    g_autofree char *message =
        g_strdup_printf("the provider %s has no operation %s", request->cloud->provider->name,
                        cloud_op_name(request->op));
    cloud_reply_fail(call->reply, CAUSE_BAD_CONFIG, CODE_UNSUPPORTED, message);
    call_finish(call);
}

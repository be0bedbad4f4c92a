/* The one interface to every cloud. A call may take many requests, and ends within a deadline.
 * Whether it is made again is the engine's decision. */
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "config/descriptor.h"
#include "contract/cloud_io.h"

/* All of it outlives the provider. */
struct provider_context {
    struct event_base *events;
    const struct config *config;
    const struct cloud_config *cloud;
    const char *controller; /* slurm.conf's first SlurmctldHost as it is written, or NULL */
};

/* Called exactly once, from the event loop and never from inside provider_call(). It owns `reply`.
 */
typedef void (*provider_done_fn)(struct cloud_reply *reply, void *arg);

/* Each provider's own struct begins with this one. */
struct provider {
    void (*call)(struct provider *provider, const struct cloud_request *request,
                 provider_done_fn done, void *arg);
    void (*destroy)(struct provider *provider);
};

#define DECLARE_PROVIDER(name) \
    struct provider *name##_provider_create(const struct provider_context *context, \
                                            struct error *err);
EACH_PROVIDER(DECLARE_PROVIDER)

/* Does no network I/O: missing credentials show in the replies. */
struct provider *provider_create(const struct provider_context *context, struct error *err);
/* `request` must stay valid until `done` is called or the provider is destroyed. */
void provider_call(struct provider *provider, const struct cloud_request *request,
                   provider_done_fn done, void *arg);
/* Drops the calls in flight without calling back. Instances run on. */
void provider_destroy(struct provider *provider);

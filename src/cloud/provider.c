#include "cloud/provider.h"

#define DESCRIPTOR_AND_CREATE(name) {&name##_descriptor, name##_provider_create},

static const struct maker {
    const struct provider_descriptor *descriptor;
    struct provider *(*create)(const struct provider_context *context, struct error *err);
} makers[] = {EACH_PROVIDER(DESCRIPTOR_AND_CREATE)};

struct provider *provider_create(const struct provider_context *context, struct error *err)
{
    const struct maker *maker = makers;
    while (maker->descriptor != context->cloud->provider)
        maker++;
    struct provider *provider = maker->create(context, err);
    if (!provider)
        error_wrap(err, "cloud %s", context->cloud->name);
    return provider;
}

void provider_call(struct provider *provider, const struct cloud_request *request,
                   provider_done_fn done, void *arg)
{
    provider->call(provider, request, done, arg);
}

void provider_destroy(struct provider *provider)
{
    if (provider)
        provider->destroy(provider);
}

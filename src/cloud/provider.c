#include "cloud/provider.h"

#include "cloud/ec2/ec2.h"
#include "cloud/gce/gce.h"
#include "cloud/local.h"
#include "cloud/oci/oci.h"
#include "cloud/script/script.h"

struct provider *provider_create(const struct provider_context *context, struct error *err)
{
    struct provider *provider = NULL;
    switch (context->cloud->provider) {
    case PROVIDER_EC2:
        provider = ec2_provider_create(context, err);
        break;
    case PROVIDER_GCE:
        provider = gce_provider_create(context, err);
        break;
    case PROVIDER_OCI:
        provider = oci_provider_create(context, err);
        break;
    case PROVIDER_LOCAL:
        provider = local_provider_create(context, err);
        break;
    case PROVIDER_SCRIPT:
        provider = script_provider_create(context);
        break;
    }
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

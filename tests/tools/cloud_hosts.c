/* Prints where each cloud's services are taken to be, and calls none: cloud_hosts FRESHET_YAML
 *
 * The JSON is {CLOUD: {SERVICE: [URL, the region that is signed for]}}. A URL may be null. */
#include <stdio.h>

#include "base/each.h"
#include "cloud/ec2/endpoints.h"
#include "cloud/oci/descriptor.h"
#include "cloud/oci/endpoint.h"
#include "config/load.h"

static json_t *aws_hosts(const struct cloud_config *cloud)
{
    json_t *hosts = json_object();
    for (enum aws_service service = 0; service < AWS_SERVICES; service++) {
        struct aws_endpoint endpoint;
        if (aws_endpoint_find(cloud, service, &endpoint, NULL) < 0)
            continue;
        g_autofree char *host = endpoint.host;
        g_autofree char *url = host ? g_strconcat(endpoint.scheme, host, NULL) : NULL;
        json_object_set_new(hosts, endpoint.signing_name,
                            json_pack("[s? s]", url, endpoint.signing_region));
    }
    return hosts;
}

static json_t *oci_hosts(const struct cloud_config *cloud)
{
    g_autofree char *core = oci_endpoint(cloud, "iaas", NULL),
                    *limits = oci_endpoint(cloud, "limits", NULL);
    return json_pack("{s[s?] s[s?]}", "iaas", core, "limits", limits);
}

int main(int argc, char **argv)
{
    struct error err = {.text = "usage: cloud_hosts FRESHET_YAML"};
    struct config *config = argc == 2 ? config_load(argv[1], &err) : NULL;
    if (!config) {
        fprintf(stderr, "cloud_hosts: %s\n", err.text);
        return 1;
    }
    json_auto_t *all = json_object();
    EACH (const struct cloud_config, cloud, config->clouds) {
        if (cloud->provider == &ec2_descriptor)
            json_object_set_new(all, cloud->name, aws_hosts(cloud));
        else if (cloud->provider == &oci_descriptor)
            json_object_set_new(all, cloud->name, oci_hosts(cloud));
    }
    json_dumpf(all, stdout, 0);
    config_free(config);
    return 0;
}

/* The names are those that AWS's SDKs resolve. */
#include "cloud/ec2/endpoints.h"

#include <string.h>

#include "base/environment.h"

#define GOVERNMENT "us-gov-"

static const struct partition {
    const char *prefix; /* of its regions */
    const char *domain;
    const char *dual_stack_domain;
    const char *route53_region;
    const char *route53_dual_stack_label;
} partitions[] = {
    {"cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn", "cn-northwest-1", "global."},
    {GOVERNMENT, "amazonaws.com", "api.aws", "us-gov-west-1", "us-gov."},
    {"eusc-de-", "amazonaws.eu", "api.amazonwebservices.eu", "eusc-de-east-1", "global."},
    {"us-iso-", "c2s.ic.gov", "api.aws.ic.gov", "us-iso-east-1", ""},
    {"us-isob-", "sc2s.sgov.gov", "api.aws.scloud", "us-isob-east-1", ""},
    {"eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk", "eu-isoe-west-1", ""},
    {"us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov", "us-isof-south-1", ""},
    {"", "amazonaws.com", "api.aws", "us-east-1", "global."},
};

static const char *const signing_names[AWS_SERVICES] = {"ec2", "dynamodb", "route53", "pricing",
                                                        "servicequotas"};

static const struct partition *partition_of(const char *region)
{
    const struct partition *partition = partitions;
    while (!g_str_has_prefix(region, partition->prefix))
        partition++;
    return partition;
}

/* Prices are served from a few regions. Other partitions have none, or none that are in dollars. */
static const char *pricing_region(const char *region)
{
    if (*partition_of(region)->prefix)
        return NULL;
    return g_str_has_prefix(region, "eu-")   ? "eu-central-1"
           : g_str_has_prefix(region, "ap-") ? "ap-south-1"
                                             : "us-east-1";
}

static bool is_switched_on(const char *variable)
{
    return environment_get(variable) && g_ascii_strcasecmp(environment_get(variable), "true") == 0;
}

static char *usual_host(const struct cloud_config *cloud, enum aws_service service)
{
    const struct partition *partition = partition_of(cloud->region);
    bool government = strcmp(partition->prefix, GOVERNMENT) == 0;
    bool dual_stack = ec2_cloud(cloud)->dual_stack || is_switched_on("AWS_USE_DUALSTACK_ENDPOINT");
    /* The government's plain names are FIPS already. */
    bool fips = (ec2_cloud(cloud)->fips || is_switched_on("AWS_USE_FIPS_ENDPOINT")) &&
                !(government && (!dual_stack || service == AWS_ROUTE53));
    const char *domain = dual_stack ? partition->dual_stack_domain : partition->domain;
    const char *suffix = fips ? "-fips" : "";
    if (service == AWS_ROUTE53) {
        bool labelled = government || (dual_stack && (!fips || !*partition->prefix));
        return g_strdup_printf("route53%s.%s%s", suffix,
                               labelled ? partition->route53_dual_stack_label : "", domain);
    }
    const char *region = service == AWS_PRICING ? pricing_region(cloud->region) : cloud->region;
    if (!region)
        return NULL;
    return g_strdup_printf("%s%s%s.%s.%s", service == AWS_PRICING ? "api." : "",
                           signing_names[service], suffix, region, domain);
}

/* Such as a VPC endpoint's name. Any other is an emulator or a proxy, which serves them all. */
static bool serves_only_ec2(const char *url)
{
    return g_regex_match_simple("(?i)[/.]ec2(-fips)?\\.[a-z]+(-[a-z]+)+-\\d+\\.(vpce\\.)?"
                                "(amazonaws|api|c2s|sc2s|cloud|csp)\\.",
                                url, 0, 0);
}

static const char *configured_url(const struct cloud_config *cloud, enum aws_service service)
{
    if (ec2_cloud(cloud)->endpoints[service])
        return ec2_cloud(cloud)->endpoints[service];
    bool applies = cloud->endpoint && (service == AWS_EC2 || !serves_only_ec2(cloud->endpoint));
    return applies ? cloud->endpoint : NULL;
}

int aws_endpoint_find(const struct cloud_config *cloud, enum aws_service service,
                      struct aws_endpoint *endpoint, struct error *err)
{
    const char *url = configured_url(cloud, service);
    g_auto(GStrv) parts =
        g_regex_split_simple("^https?://([][\\w.:-]+)/?\\z", url ? url : "", 0, 0);
    if (url && g_strv_length(parts) < 2)
        return error_set(err, ERROR_INVALID,
                         "the endpoint must be http:// or https:// and a host alone");
    const char *region = service == AWS_ROUTE53   ? partition_of(cloud->region)->route53_region
                         : service == AWS_PRICING ? pricing_region(cloud->region)
                                                  : NULL;
    *endpoint = (struct aws_endpoint){
        .scheme = url && g_str_has_prefix(url, "http://") ? "http://" : "https://",
        .host = url ? g_strdup(parts[1]) : usual_host(cloud, service),
        .signing_name = signing_names[service],
        .signing_region = region ? region : cloud->region,
    };
    return 0;
}

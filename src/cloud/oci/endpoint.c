#include "cloud/oci/endpoint.h"

#include <string.h>

#include "base/environment.h"
#include "cloud/oci/descriptor.h"

/* NULL for a realm that Oracle's SDK does not list: a guessed domain may be somebody else's. */
static char *realm_domain(const char *realm)
{
    static const char *const named[][2] = {{"oc1", "oraclecloud.com"},
                                           {"oc2", "oraclegovcloud.com"},
                                           {"oc3", "oraclegovcloud.com"},
                                           {"oc4", "oraclegovcloud.uk"},
                                           {"oc19", "oraclecloud.eu"}};
    static const char *const numbered[] = {"oc8",  "oc9",  "oc10", "oc14", "oc15", "oc20",
                                           "oc21", "oc23", "oc24", "oc26", "oc29", "oc35",
                                           "oc42", "oc51", "oc52", NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(named); i++) {
        if (strcmp(realm, named[i][0]) == 0)
            return g_strdup(named[i][1]);
    }
    if (g_strv_contains(numbered, realm))
        return g_strdup_printf("oraclecloud%s.com", realm + strlen("oc"));
    return g_strdup(environment_get("OCI_DEFAULT_REALM"));
}

static char *endpoint_in(const struct cloud_config *cloud, const char *service, const char *region,
                         struct error *err)
{
    if (cloud->endpoint)
        return g_strdup(cloud->endpoint);
    g_auto(GStrv) parts = g_strsplit(oci_cloud(cloud)->compartment, ".", 4);
    if (g_strv_length(parts) != 4) {
        error_set(err, ERROR_INVALID,
                  "compartment must be an OCID, such as ocid1.compartment.oc1..aaaa, not a name");
        return NULL;
    }
    g_autofree char *domain = realm_domain(parts[2]);
    if (domain)
        return g_strdup_printf("https://%s.%s.%s%s", service, region,
                               strcmp(service, "limits") == 0 ? "oci." : "", domain);
    error_set(err, ERROR_INVALID,
              "the compartment is in the unknown realm %.20s; put its domain in OCI_DEFAULT_REALM",
              parts[2]);
    return NULL;
}

char *oci_endpoint(const struct cloud_config *cloud, const char *service, struct error *err)
{
    return endpoint_in(cloud, service, cloud->region, err);
}

char *oci_token_endpoint(const struct cloud_config *cloud, const char *region, struct error *err)
{
    /* The two oldest regions go by their keys there. */
    if (strcmp(region, "phx") == 0)
        region = "us-phoenix-1";
    else if (strcmp(region, "iad") == 0)
        region = "us-ashburn-1";
    bool is_name = g_regex_match_simple("^[a-z0-9]+(-[a-z0-9]+){1,5}\\z", region, G_REGEX_RAW, 0);
    return endpoint_in(cloud, "auth", is_name ? region : cloud->region, err);
}

/* Keeps an access token fresh, from a credentials file or else the metadata server. */
#pragma once

#include "cloud/gce/grant.h"
#include "cloud/token.h"

struct gce_credentials {
    struct token_cache *cache;
    char *token;         /* to be read when the cache says that it is usable, as is the next */
    char *quota_project; /* or NULL */

    const struct cloud_config *cloud;
    struct http_client *http;
    struct gce_grant grant; /* while it is being exchanged */
};

struct gce_credentials *gce_credentials_new(const struct cloud_config *cloud,
                                            struct http_client *http);
/* Free the HTTP client first. */
void gce_credentials_free(struct gce_credentials *credentials);

/* Keeps a cloud's AWS keys fresh: from this machine (keys.h), else from the instance's role. */
#pragma once

#include "cloud/ec2/keys.h"
#include "cloud/token.h"

struct aws_credentials {
    struct token_cache *cache;
    struct aws_keys keys; /* to be read when the cache says that they are usable */

    const struct cloud_config *cloud;
    struct http_client *http;
    bool from_role;
    char *token_header;
};

struct aws_credentials *aws_credentials_new(const struct cloud_config *cloud,
                                            struct http_client *http);
/* Free `http` first: its exchanges point here. */
void aws_credentials_free(struct aws_credentials *credentials);

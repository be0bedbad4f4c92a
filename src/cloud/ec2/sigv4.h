/* AWS Signature Version 4, for a request to any service. libcurl's own signer differs between
 * releases, and cannot be given a time. */
#pragma once

#include "cloud/ec2/keys.h"

struct sigv4_request {
    const char *service;
    const char *region;
    const char *host; /* with the port, if the URL has one */
    const char *path; /* with no query, and nothing that needs escaping */
    const char *content_type;
    const char *target; /* X-Amz-Target, or NULL */
    const char *body;   /* NULL for a GET; otherwise it is a POST */
};

/* All the headers to send, as "name: value". Free them with g_strfreev(). */
char **sigv4_sign(const struct sigv4_request *request, const struct aws_keys *keys,
                  int64_t wall_ms);

/* OCI's request signatures, version 1. */
#pragma once

#include "cloud/http.h"
#include "cloud/rsa.h"

#define OCI_TOKEN_PREFIX "ST$"

/* Who signs. `key_id` is a secret if it holds a token. */
struct oci_identity {
    char *key_id;
    EVP_PKEY *key;
    int64_t lifetime_ms; /* of a token, from when it was got; otherwise 0 */
};

void oci_identity_clear(struct oci_identity *identity);

/* Signs `request` as of now and sends it. Its own headers go along unsigned. On failure nothing is
 * sent, and `done` is not called. */
int oci_send_signed(struct http_client *http, const struct oci_identity *identity,
                    const struct http_request *request, http_done_fn done, void *arg,
                    struct error *err);

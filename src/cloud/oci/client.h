/* Sends single requests to OCI's Core Services and Limits APIs, signed and within the rate budget.
 * If the credentials are rejected and there are newer ones, a request is sent once more. */
#pragma once

#include "cloud/oci/response.h"
#include "cloud/provider.h"

struct oci_client;

/* oci_client_send() copies what it needs. */
struct oci_request {
    const char *method;
    const char *path;      /* below the API's version, escaped, with any query */
    const json_t *body;    /* or NULL */
    const char *header;    /* "Name: value", or NULL */
    guint index;           /* comes back in the response */
    const bool *withdrawn; /* optional: if true when its turn comes, it fails unsent */
    bool to_limits;
    bool wants_bytes; /* the answer is not JSON */
};

typedef void (*oci_response_fn)(const struct oci_response *response, void *arg);

struct oci_client *oci_client_new(const struct provider_context *context, struct error *err);
/* Drops the requests in flight without calling back. */
void oci_client_free(struct oci_client *client);
/* Calls `done` once, from the event loop. */
void oci_client_send(struct oci_client *client, const struct oci_request *request,
                     oci_response_fn done, void *arg);

/* One authorized request to Compute Engine, and its reply. If its token is rejected, it is sent
 * once more with a new one. */
#pragma once

#include "cloud/provider.h"

#define GCE_SERIAL_OUTPUT "compute#serialPortOutput"

struct gce_client;

/* `method` and `kind` are literals; gce_client_send() copies the rest. */
struct gce_request {
    const char *method;
    /* With its query; under our project, unless it starts with "projects/". */
    const char *path;
    const json_t *body; /* or NULL */
    const char *kind;   /* of the resource that is expected back, such as "compute#instance" */
};

/* Gets an error, or else the resource. Both are valid during the call. */
typedef void (*gce_answer_fn)(const struct cloud_error *error, json_t *resource, void *arg);

struct gce_client *gce_client_new(const struct provider_context *context, struct error *err);
/* Drops the requests in flight without calling back. Not to be called from a callback. */
void gce_client_free(struct gce_client *client);

/* Calls `answer` once: before returning, if the credentials file is bad. */
void gce_client_send(struct gce_client *client, const struct gce_request *request,
                     gce_answer_fn answer, void *arg);

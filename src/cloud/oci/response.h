/* What OCI answers, and the class of each error. */
#pragma once

#include "base/protocol.h"
#include "cloud/http.h"
#include "contract/cloud_io.h"

/* Valid only during the callback. */
struct oci_response {
    const struct cloud_error *error; /* NULL on success */
    json_t *json;                    /* NULL for an empty body */
    GHashTable *headers;             /* as in struct http_response; NULL if nothing was sent */
    guint index;                     /* the request's */
    const GString *bytes;            /* the body, if the request wanted it so and succeeded */
};

/* Returns the body, or NULL if there is none or `outcome` was given an error. `secret`, which may
 * be NULL, is blotted out of the error. */
json_t *oci_response_read(const struct http_response *http, const char *secret,
                          struct cloud_reply *outcome);
/* The error of a reply that is JSON, but not what was asked for. */
const struct cloud_error *oci_malformed(void);

/* `status` is HTTP's, or 0 for an error of a work request. */
enum cause oci_error_cause(long status, const char *code, const char *message);
bool oci_error_is(const struct cloud_error *error, const char *code);
/* Whether it is OCI's one answer to both "there is no such thing" and "you may not". */
bool oci_error_denies(const struct cloud_error *error);
/* Makes `error` that of the reply, unless the one that it has says more. */
void oci_error_keep(struct cloud_reply *reply, const struct cloud_error *error);

bool oci_text_is(const json_t *object, const char *key, const char *text);
/* Whether it has the form of an OCID, and so can stand in a path. NULL has not. */
bool oci_is_id(const char *text);

/* Turns a credentials file into a request for an access token. */
#pragma once

#include "base/error.h"
#include "config/config.h"

struct gce_grant {
    char *url;
    char *form;
    GPtrArray *secrets;  /* char *: what a refusal must not quote */
    char *quota_project; /* the project that a user's calls count against, or NULL */
};

/* Reads the first of: `credentials`, $GOOGLE_APPLICATION_CREDENTIALS and gcloud's file. Returns 1,
 * 0 if there is none, or -1. The caller clears `grant` in any case. */
int gce_grant_find(const struct cloud_config *cloud, struct gce_grant *grant, struct error *err);
void gce_grant_clear(struct gce_grant *grant);

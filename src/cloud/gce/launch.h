/* The body of a bulkInsert. */
#pragma once

#include "base/error.h"
#include "contract/cloud_io.h"

/* Refuses what could not be put into a URL or a label. */
int gce_pool_check(const struct pool_config *pool, struct error *err);
/* The path of the pool's template, for gce_request. NULL if it has none, or a malformed one. */
char *gce_template_path(const struct pool_config *pool);

/* The request's names, else names that only its token gives: an array of char *. */
GPtrArray *gce_launch_names(const struct cloud_request *request, struct error *err);

/* Whether instances end with the reservation. `future` is the future reservation that made it. Each
 * may be NULL. */
bool gce_reservation_binds(const json_t *reservation, const json_t *future);

/* What all of a pool's launches share. `template` is its template's properties, or NULL. */
json_t *gce_pool_body(const struct config *config, const struct pool_config *pool, json_t *template,
                      json_t *reservation, const json_t *future, struct error *err);
/* Adds the counts, names and our labels, over whatever is there. */
void gce_body_add_launch(json_t *body, const struct cloud_request *request, const GPtrArray *names);
/* Likewise a placement policy, and what that calls for. */
void gce_body_add_group(json_t *body, json_t *template, const char *name);

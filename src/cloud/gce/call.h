/* One provider call in progress, which may take several requests to GCE. */
#pragma once

#include "base/error.h"
#include "cloud/calls.h"
#include "cloud/fan_out.h"
#include "cloud/gce/client.h"
#include "cloud/paging.h"

#define GCE_OPERATION "compute#operation"

struct gce_call;
typedef void (*gce_step_fn)(struct gce_call *call);

enum gce_collection {
    GCE_ALL_INSTANCES,
    GCE_ALL_TYPES,
    GCE_ALL_POLICIES,
    GCE_ZONE_INSTANCES,
    GCE_ZONE_OPERATIONS
};

struct gce_listing {
    enum gce_collection collection;
    char *path;
    struct paging paging;
    json_t *items;     /* an array; what could be read, even after an error */
    char *unreachable; /* a zone that is missing from it, or NULL */
    gce_step_fn then;
};

struct gce_call {
    const struct config *config;
    struct gce_client *client;
    const struct cloud_request *request;
    struct cloud_reply *reply;
    struct call *flight;
    struct gce_listing listing;

    /* Calls about a pool */
    json_t *template; /* its properties */
    json_t *body;
    gce_step_fn with_template, with_reservation, with_body, with_group;
    int group_waits;
    json_t *reservation, *future_reservation; /* each NULL if there is none */
    json_t *machine_type;
    GPtrArray *names;
    json_t *operation;
    json_t *made;         /* an array of the instances of this token */
    const char *namesake; /* the one of `names` that another instance has */

    /* Calls about ids */
    struct gce_errand *errands; /* one for each */
    struct fan_out fan;
};

void gce_call_free(void *data);

/* Each starts the call, and ends it with call_finish(), perhaps before returning. */
void gce_call_launch(struct gce_call *call);
void gce_call_list(struct gce_call *call);
void gce_call_find(struct gce_call *call);
void gce_call_check(struct gce_call *call);
void gce_call_with_ids(struct gce_call *call);
void gce_call_types(struct gce_call *call); /* and quotas */
void gce_call_reservation(struct gce_call *call);
void gce_call_console(struct gce_call *call);
void gce_call_list_groups(struct gce_call *call);
void gce_call_delete_groups(struct gce_call *call);

/* Makes it the reply's error, unless it is NULL. Returns whether it was one. */
bool gce_call_take_error(struct gce_call *call, const struct cloud_error *error);
/* Ends the call for a mistake in its pool. */
void gce_call_reject_pool(struct gce_call *call, const struct error *err);

/* Reads every page into call->listing, then goes on, with any error in the reply. The zone is the
 * pool's. `filter` may be NULL. */
void gce_call_read_all(struct gce_call *call, enum gce_collection collection, const char *filter,
                       gce_step_fn then);
/* Ends the call, with an error if a part of call->listing could not be reached. */
void gce_call_finish_listing(struct gce_call *call);
/* Reads the pool's template, if it has one, and goes on. If that fails it ends the call. */
void gce_call_read_template(struct gce_call *call, gce_step_fn then);
/* What a launch would have for one of the instance's properties that no setting of ours but `extra`
 * replaces. NULL if nothing. */
json_t *gce_call_property(const struct gce_call *call, const char *key);
/* The name of the type that it would have, or "". */
const char *gce_call_type_name(const struct gce_call *call);
/* Reads the pool's reservation, if it has one, and goes on with any error in the reply. */
void gce_call_read_reservation(struct gce_call *call, gce_step_fn then);
/* Reads both of those, makes call->body, and goes on. If that fails it ends the call. */
void gce_call_make_body(struct gce_call *call, gce_step_fn then);
/* Makes the launch's placement group if need be, and goes on. If that fails it ends the call. */
void gce_call_make_group(struct gce_call *call, gce_step_fn then);

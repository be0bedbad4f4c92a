/* One provider call in progress: a chain of steps, each of which may take many requests. */
#pragma once

#include "cloud/calls.h"
#include "cloud/fan_out.h"
#include "cloud/oci/client.h"
#include "cloud/paging.h"

struct oci_call;

typedef void (*oci_step_fn)(struct oci_call *call);
/* `error` is NULL if the step before went well. */
typedef void (*oci_outcome_fn)(struct oci_call *call, const struct cloud_error *error);
/* Returns false if the item is malformed. */
typedef bool (*oci_take_fn)(struct oci_call *call, json_t *item);
/* Returns whether it sent a request, whose handler must then end with oci_call_item_done(). */
typedef bool (*oci_start_fn)(struct oci_call *call, guint index);

struct oci_call {
    const struct provider_context *context;
    struct oci_client *client;
    GHashTable *addresses; /* the provider's: instance id -> its primary address */
    const struct cloud_request *request;
    struct call *base;
    struct cloud_reply *reply;
    int64_t deadline_ms; /* monotonic; no item is started after it */

    struct {
        char *path;
        struct paging paging;
        oci_take_fn take;
        oci_outcome_fn then;
    } pages;
    struct fan_out items;
    oci_start_fn start_item;
    oci_step_fn after_items;

    struct cloud_reply *listing; /* the compartment's instances, from oci_call_list_instances() */
    void *state;                 /* the operation's own */
    GDestroyNotify free_state;
    struct oci_lookup *lookup; /* addresses.c's */
};

/* Each starts the call, and ends it with oci_call_finish(), perhaps before returning. */
void oci_call_launch(struct oci_call *call);
void oci_call_list(struct oci_call *call);
void oci_call_with_ids(struct oci_call *call);
void oci_call_check(struct oci_call *call);
void oci_call_types(struct oci_call *call); /* and quotas */
void oci_call_reservation(struct oci_call *call);
void oci_call_console(struct oci_call *call);

/* Hands the reply over, adding `error` if it is not NULL. */
void oci_call_finish(struct oci_call *call, const struct cloud_error *error);

/* Reads COLLECTION/ID. The caller's handler gets the call as its argument. */
void oci_call_get(struct oci_call *call, const char *collection, const char *id, guint index,
                  oci_response_fn done);
/* "COLLECTION?NAME=VALUE&...", from pairs that end with a NULL name; a NULL value is left out.
 * The caller frees it. */
char *oci_query(const char *collection, ...) G_GNUC_NULL_TERMINATED;
/* Gives `take` every item of every page. `path` has a query. */
void oci_call_pages(struct oci_call *call, const char *path, oci_take_fn take, oci_outcome_fn then);
/* Starts items 0 to count - 1, a few at a time. `then` follows when none is left in flight. */
void oci_call_items(struct oci_call *call, guint count, oci_start_fn start, oci_step_fn then);
void oci_call_item_done(struct oci_call *call);

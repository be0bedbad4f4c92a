/* What the calls that only read about a pool share: what its template adds to it, its subnets'
 * zones, and the records of its types. */
#pragma once

#include "cloud/ec2/call.h"

struct ec2_lookup {
    struct ec2_record *template; /* empty if there is none, or it was not read */
    GPtrArray *types;            /* char *: the pool's, else the template's; likewise the next */
    GPtrArray *subnets;
    GHashTable *zones;  /* subnet -> its availability zone, where that is known */
    GPtrArray *records; /* struct ec2_record *, from ec2_lookup_take() */
    guint next;         /* for a step that goes through the types */
    ec2_outcome_fn then;
};

/* Makes it the call's state. The template is read if `wants_template`, or if it has the types.
 * `then` gets the error of that, unless it leaves the types unknown: that ends the call. */
void ec2_lookup_begin(struct ec2_call *call, bool wants_template, ec2_outcome_fn then);
/* For ec2_call_pages(). */
void ec2_lookup_take(struct ec2_call *call, struct ec2_response *response);
/* Fills `zones`. */
void ec2_lookup_zones(struct ec2_call *call, ec2_outcome_fn then);
/* Fills `records` with those of the types. */
void ec2_lookup_types(struct ec2_call *call, ec2_outcome_fn then);
/* The first of `records` that is about the type, or NULL. */
const struct ec2_record *ec2_lookup_record(const struct ec2_lookup *lookup, const char *type);

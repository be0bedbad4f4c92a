/* One provider call in progress, which may take several requests to EC2, one at a time. */
#pragma once

#include "cloud/calls.h"
#include "cloud/ec2/client.h"

struct ec2_call {
    const struct provider_context *context;
    struct ec2_client *client;
    const struct cloud_request *request;
    struct cloud_reply *reply;
    struct call *flight;

    GQueue batches;    /* GPtrArray * of the request's ids; the head is being asked about */
    int extra_batches; /* those made to get round bad ids */
    int pages;
    size_t health_check; /* a listing's place among the health filters */

    void *state; /* of publishing or checking */
    GDestroyNotify free_state;
};

/* Each starts the call, and ends it with ec2_call_finish(), perhaps before returning. */
void ec2_call_launch(struct ec2_call *call);
void ec2_call_list(struct ec2_call *call);
void ec2_call_with_ids(struct ec2_call *call);
void ec2_call_publish(struct ec2_call *call);
void ec2_call_check(struct ec2_call *call);

/* The request for `launch`, with its user data. NULL with `err` set if the pool is unusable. */
GString *ec2_call_launch_form(const struct ec2_call *call, const struct cloud_request *launch,
                              struct error *err);

/* Hands the reply over, from the event loop. */
void ec2_call_finish(struct ec2_call *call);
void ec2_call_take_instances(struct ec2_call *call, struct ec2_response *response);
/* Makes the outcome's error that of the reply. Returns whether it had one. */
bool ec2_call_take_error(struct ec2_call *call, const struct cloud_reply *outcome);
/* Whether there is a next page to ask for. Fails the reply if the pages never end. */
bool ec2_call_turn_page(struct ec2_call *call, const struct ec2_response *response);

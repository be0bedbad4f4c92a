/* One call's share of a launch, for call_launch.c and work_requests.c. */
#pragma once

#include "cloud/oci/call.h"
#include "cloud/oci/progress.h"

struct oci_launch {
    struct progress progress;
    json_t *details;
    struct cloud_reply *hindrance; /* its error is one that the next call may not meet */
    bool heard;                    /* OCI told this call something of use */
};

/* Asks how the accepted instances fare, up to the first that is still on its way. */
void oci_launch_follow(struct oci_call *call, oci_step_fn then);

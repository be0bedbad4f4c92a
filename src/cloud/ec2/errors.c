/* The code decides and the HTTP status does not: stockouts and throttling both come as 5xx. */
#include "cloud/ec2/errors.h"

#include <string.h>

#include "base/each.h"

/* The first pattern that matches counts. */
static const struct {
    const char *pattern;
    enum cause cause;
} causes[] = {
    {"Insufficient*Capacity*", CAUSE_NO_CAPACITY},
    {"InsufficientFreeAddressesInSubnet", CAUSE_NO_CAPACITY},
    {"UnfulfillableCapacity", CAUSE_NO_CAPACITY},
    {"ReservationCapacityExceeded", CAUSE_NO_CAPACITY},
    {"SpotMaxPriceTooLow", CAUSE_NO_CAPACITY},
    {"Unsupported", CAUSE_NO_CAPACITY}, /* the type is not offered in that zone */

    {"Request*LimitExceeded", CAUSE_THROTTLED},
    {"*Throttl*", CAUSE_THROTTLED},
    {"RequestResourceCountExceeded", CAUSE_THROTTLED},
    {"ProvisionedThroughputExceededException", CAUSE_THROTTLED},
    {"PriorRequestNotComplete", CAUSE_THROTTLED},

    {"TagLimitExceeded", CAUSE_BAD_CONFIG},
    {"FilterLimitExceeded", CAUSE_BAD_CONFIG},
    {"*LimitExceeded", CAUSE_QUOTA},
    {"Max*CountExceeded", CAUSE_QUOTA},

    {"AuthFailure*", CAUSE_AUTH},
    {"Unauthorized*", CAUSE_AUTH},
    {"AccessDenied*", CAUSE_AUTH},
    {"InvalidClientTokenId", CAUSE_AUTH},
    {"InvalidAccessKeyId", CAUSE_AUTH},
    {"*Signature*", CAUSE_AUTH},
    {"MissingAuthenticationToken", CAUSE_AUTH},
    {"ExpiredToken*", CAUSE_AUTH},
    {"RequestExpired", CAUSE_AUTH},
    {"UnrecognizedClientException", CAUSE_AUTH},
    {"OptInRequired", CAUSE_AUTH},
    {"Blocked", CAUSE_AUTH},
    {"PendingVerification", CAUSE_AUTH},

    {"InvalidInstanceID.*", CAUSE_CLOUD_ERROR},
    {"Invalid*", CAUSE_BAD_CONFIG},
    {"Missing*", CAUSE_BAD_CONFIG},
    {"Unsupported*", CAUSE_BAD_CONFIG},
    {"UnknownParameter", CAUSE_BAD_CONFIG},
    {"Validation*", CAUSE_BAD_CONFIG},
    {"ResourceNotFoundException", CAUSE_BAD_CONFIG},
    {"NoSuchHostedZone", CAUSE_BAD_CONFIG},
    {"TagPolicyViolation", CAUSE_BAD_CONFIG},
    {"VPCIdNotSpecified", CAUSE_BAD_CONFIG},
    {"VPCResourceNotSpecified", CAUSE_BAD_CONFIG},
    {"OperationNotPermitted", CAUSE_BAD_CONFIG},
    {"DryRunOperation", CAUSE_BAD_CONFIG},
};

/* CAUSE_CLOUD_ERROR for a code that says nothing more. */
static enum cause ec2_error_cause(const char *code)
{
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        if (g_pattern_match_simple(causes[i].pattern, code))
            return causes[i].cause;
    }
    return CAUSE_CLOUD_ERROR;
}

static void fail_with(struct cloud_reply *reply, const struct ec2_error *error)
{
    cloud_reply_fail(reply, ec2_error_cause(error->code), error->code, error->message);
    /* The keys are good, and a policy or a Marketplace image may bar just this pool. */
    if (strcmp(error->code, "UnauthorizedOperation") == 0 ||
        strcmp(error->code, "OptInRequired") == 0)
        reply->error.scope = SCOPE_POOL;
}

static void fail_with_status(struct cloud_reply *reply, long status)
{
    g_autofree char *code = g_strdup_printf("Http%ld", status);
    enum cause cause = status == 429                    ? CAUSE_THROTTLED
                       : status == 401 || status == 403 ? CAUSE_AUTH
                                                        : CAUSE_CLOUD_ERROR;
    cloud_reply_fail(reply, cause, code, "the reply holds no AWS error");
}

void ec2_fail_request(struct cloud_reply *reply, long status, const struct ec2_error *error)
{
    if (error && *error->code)
        fail_with(reply, error);
    else
        fail_with_status(reply, status);
    const char *code = reply->error.code;
    bool turned_away = status >= 300 && status < 500 && status != 408;
    reply->error.outcome_unknown = (reply->error.cause == CAUSE_CLOUD_ERROR && !turned_away) ||
                                   strcmp(code, "IdempotentParameterMismatch") == 0;
    reply->token_spent = strcmp(code, "IdempotentInstanceTerminated") == 0;
}

/* A fleet gives an error for each type and subnet, in any order. What stops them all outranks a
 * stockout, and a stockout outranks one pair being invalid, since waiting still helps. */
static int rank(const struct ec2_error *error)
{
    static const enum cause rising[] = {CAUSE_CLOUD_ERROR, CAUSE_BAD_CONFIG, CAUSE_NO_CAPACITY,
                                        CAUSE_QUOTA,       CAUSE_AUTH,       CAUSE_THROTTLED};
    /* This code is filler that points at the other entries, unless it names a missed minimum. */
    if (strcmp(error->code, "UnfulfillableCapacity") == 0)
        return strstr(error->message, "MinTargetCapacity") ? 1 : 0;
    int at = 0;
    while (rising[at] != ec2_error_cause(error->code))
        at++;
    return 2 + at;
}

void ec2_fail_short_launch(struct cloud_reply *reply, const GPtrArray *errors)
{
    const struct ec2_error *best = NULL;
    EACH (const struct ec2_error, error, errors) {
        if (!best || rank(error) > rank(best))
            best = error;
    }
    if (best)
        fail_with(reply, best);
    else
        cloud_reply_fail(reply, CAUSE_NO_CAPACITY, "InsufficientInstanceCapacity",
                         "EC2 launched fewer instances than were asked for");
    reply->token_spent = true;
}

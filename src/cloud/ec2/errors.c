/* The code decides and the HTTP status does not: stockouts and throttling both come as 5xx. */
#include "cloud/ec2/errors.h"

#include <string.h>

#include "base/each.h"

struct meaning {
    const char *pattern; /* of the code */
    enum cause cause;
    enum cloud_scope scope;
    const char *words; /* if set, the message must have them */
};

/* The first that matches counts. A wide scope goes only with codes that are spelt out. */
static const struct meaning refusals[] = {
    {"Insufficient*Capacity*", CAUSE_NO_CAPACITY},
    {"InsufficientFreeAddressesInSubnet", CAUSE_NO_CAPACITY},
    {"UnfulfillableCapacity", CAUSE_NO_CAPACITY},
    {"ReservationCapacityExceeded", CAUSE_NO_CAPACITY},
    {"SpotMaxPriceTooLow", CAUSE_NO_CAPACITY},
    {"UnavailableHostRequirements", CAUSE_NO_CAPACITY},
    {"InvalidCapacityReservationState*", CAUSE_NO_CAPACITY}, /* such as a block before its start */

    {"Request*LimitExceeded", CAUSE_THROTTLED},
    {"*Throttl*", CAUSE_THROTTLED},
    {"TooManyRequestsException", CAUSE_THROTTLED},
    {"RequestResourceCountExceeded", CAUSE_THROTTLED},
    {"ProvisionedThroughputExceededException", CAUSE_THROTTLED},
    {"PriorRequestNotComplete", CAUSE_THROTTLED},

    {"TagLimitExceeded", CAUSE_BAD_CONFIG},
    {"FilterLimitExceeded", CAUSE_BAD_CONFIG},
    {"VcpuLimitExceeded", CAUSE_QUOTA, SCOPE_TYPE},
    {"InstanceLimitExceeded", CAUSE_QUOTA, SCOPE_TYPE},
    {"MaxSpotInstanceCountExceeded", CAUSE_QUOTA, SCOPE_TYPE},
    {"VolumeIOPSLimit", CAUSE_QUOTA},
    {"*LimitExceeded", CAUSE_QUOTA},
    {"Max*CountExceeded", CAUSE_QUOTA},

    {"AuthFailure", CAUSE_AUTH, .words = "Not authorized for"}, /* such as another's image */
    {"AuthFailure", CAUSE_AUTH, SCOPE_CLOUD},
    {"InvalidClientTokenId", CAUSE_AUTH, SCOPE_CLOUD},
    {"InvalidAccessKeyId", CAUSE_AUTH, SCOPE_CLOUD},
    {"SignatureDoesNotMatch", CAUSE_AUTH, SCOPE_CLOUD},
    {"InvalidSignatureException", CAUSE_AUTH, SCOPE_CLOUD},
    {"IncompleteSignature", CAUSE_AUTH, SCOPE_CLOUD},
    {"IncompleteSignatureException", CAUSE_AUTH, SCOPE_CLOUD},
    {"MissingAuthenticationToken", CAUSE_AUTH, SCOPE_CLOUD},
    {"ExpiredToken", CAUSE_AUTH, SCOPE_CLOUD},
    {"ExpiredTokenException", CAUSE_AUTH, SCOPE_CLOUD},
    {"RequestExpired", CAUSE_AUTH, SCOPE_CLOUD},
    {"UnrecognizedClientException", CAUSE_AUTH, SCOPE_CLOUD},
    {"Blocked", CAUSE_AUTH, SCOPE_CLOUD},

    /* The keys are good, and may not be used for some market, type, image, subnet or role. */
    {"AuthFailure*", CAUSE_AUTH},
    {"Unauthorized*", CAUSE_AUTH},
    {"AccessDenied*", CAUSE_AUTH},
    {"OptInRequired", CAUSE_AUTH},
    {"PendingVerification", CAUSE_AUTH},

    {"InvalidInstanceID.*", CAUSE_CLOUD_ERROR},
    {"Invalid*", CAUSE_BAD_CONFIG},
    {"Missing*", CAUSE_BAD_CONFIG},
    {"Unsupported*", CAUSE_BAD_CONFIG},
    {"UnknownParameter", CAUSE_BAD_CONFIG},
    {"Validation*", CAUSE_BAD_CONFIG},
    {"ResourceNotFoundException", CAUSE_BAD_CONFIG},
    {"NoSuchResourceException", CAUSE_BAD_CONFIG},
    {"NoSuchHostedZone", CAUSE_BAD_CONFIG},
    {"TagPolicyViolation", CAUSE_BAD_CONFIG},
    {"VPCIdNotSpecified", CAUSE_BAD_CONFIG},
    {"VPCResourceNotSpecified", CAUSE_BAD_CONFIG},
    {"OperationNotPermitted", CAUSE_BAD_CONFIG},
    {"DryRunOperation", CAUSE_BAD_CONFIG},
    {"*", CAUSE_CLOUD_ERROR},
};

/* One zone does not offer what was asked for. That counts as a lack of capacity, since the pool's
 * other zones may. */
static const struct meaning not_offered[] = {
    {"Unsupported", CAUSE_NO_CAPACITY},
    {"InvalidFleetConfiguration", CAUSE_NO_CAPACITY, .words = "Availability Zone"},
    {"VolumeTypeNotAvailableInZone", CAUSE_NO_CAPACITY},
    {"*", CAUSE_NONE},
};

static const struct meaning state_reasons[] = {
    {"Server.SpotInstance*", CAUSE_NO_CAPACITY},
    {"Server.Insufficient*", CAUSE_NO_CAPACITY},
    {"Server.InternalError", CAUSE_CLOUD_ERROR},
    {"Server.ScheduledStop", CAUSE_CLOUD_ERROR}, /* its host was retired */
    {"Client.*LimitExceeded", CAUSE_QUOTA},
    {"Client.Invalid*", CAUSE_BAD_CONFIG},
    {"Client.InternalError", CAUSE_BAD_CONFIG}, /* the client's error, often a volume's key */
    {"*", CAUSE_NONE},
};

/* Each table ends with a pattern that matches everything. */
static const struct meaning *look_up(const struct meaning *row, const char *code,
                                     const char *message)
{
    while (!g_pattern_match_simple(row->pattern, code) ||
           (row->words && !strstr(message, row->words)))
        row++;
    return row;
}

static const struct meaning *meaning_of(const struct ec2_error *error)
{
    const struct meaning *meaning = look_up(not_offered, error->code, error->message);
    return meaning->cause ? meaning : look_up(refusals, error->code, error->message);
}

enum cause ec2_end_cause(const char *state_code)
{
    return look_up(state_reasons, state_code, "")->cause;
}

static void fail_with(struct cloud_reply *reply, const struct ec2_error *error)
{
    const struct meaning *meaning = meaning_of(error);
    cloud_reply_fail(reply, meaning->cause, error->code, error->message);
    reply->error.scope = meaning->scope;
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
    /* With another status, this code is about something that the request names. */
    if (strcmp(code, "AuthFailure") == 0 && status != 401)
        reply->error.scope = SCOPE_POOL;
    bool turned_away = status >= 300 && status < 500 && status != 408;
    reply->error.outcome_unknown = (reply->error.cause == CAUSE_CLOUD_ERROR && !turned_away) ||
                                   strcmp(code, "IdempotentParameterMismatch") == 0;
    reply->token_spent = strcmp(code, "IdempotentInstanceTerminated") == 0;
}

/* A fleet gives an error for each type and subnet, in any order. The pool needs only one of those
 * pairs to work, so the error that may pass soonest speaks for it. */
enum rank {
    RANK_FILLER,
    RANK_NOT_OFFERED,
    RANK_BAD_CONFIG,
    RANK_AUTH,
    RANK_CLOUD_ERROR,
    RANK_STOCKOUT_OVER_QUOTA, /* new stock would not help that type */
    RANK_QUOTA,
    RANK_STOCKOUT,
    RANK_STOPS_ALL, /* it is about the account's roles or the image, which the pairs share */
    RANK_THROTTLED,
};

static const char *type_of(const struct ec2_error *error)
{
    return error->type ? error->type : "";
}

static enum rank rank_of(const struct ec2_error *error, bool over_quota)
{
    if (strcmp(error->code, "UnfulfillableCapacity") == 0 &&
        strstr(error->message, "review errors in the response"))
        return RANK_FILLER;
    if (look_up(not_offered, error->code, error->message)->cause)
        return RANK_NOT_OFFERED;
    switch (meaning_of(error)->cause) {
    case CAUSE_BAD_CONFIG:
        return RANK_BAD_CONFIG;
    case CAUSE_AUTH:
        return g_str_has_prefix(error->code, "AuthFailure") ? RANK_STOPS_ALL : RANK_AUTH;
    case CAUSE_QUOTA:
        return RANK_QUOTA;
    case CAUSE_NO_CAPACITY:
        return over_quota ? RANK_STOCKOUT_OVER_QUOTA : RANK_STOCKOUT;
    case CAUSE_THROTTLED:
        return RANK_THROTTLED;
    default:
        return RANK_CLOUD_ERROR;
    }
}

void ec2_fail_short_launch(struct cloud_reply *reply, const GPtrArray *errors)
{
    g_autoptr(GHashTable) types_over_quota = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct ec2_error, error, errors) {
        if (meaning_of(error)->cause == CAUSE_QUOTA)
            g_hash_table_add(types_over_quota, (char *)type_of(error));
    }
    const struct ec2_error *best = NULL;
    enum rank best_rank = RANK_FILLER;
    bool all_over_quota = true;
    EACH (const struct ec2_error, error, errors) {
        bool over_quota = g_hash_table_contains(types_over_quota, type_of(error));
        enum rank rank = rank_of(error, over_quota);
        all_over_quota &= over_quota;
        if (!best || rank > best_rank) {
            best = error;
            best_rank = rank;
        }
    }
    if (best)
        fail_with(reply, best);
    else
        cloud_reply_fail(reply, CAUSE_NO_CAPACITY, "InsufficientInstanceCapacity",
                         "EC2 launched fewer instances than were asked for");
    /* EC2 took the keys, so only a quota on each of the types says anything of other pools. */
    if (!all_over_quota)
        reply->error.scope = SCOPE_POOL;
    reply->token_spent = true;
}

/* A capacity reservation, which on OCI has neither a start nor an end. */
#include "cloud/oci/call.h"

#define MAX_COUNT 100000

static int count_at(const json_t *object, const char *key)
{
    return (int)CLAMP(protocol_get_integer(object, key), 0, MAX_COUNT);
}

static enum reservation_state state_of(const json_t *reservation)
{
    if (oci_text_is(reservation, "lifecycleState", "CREATING"))
        return RESERVATION_COMING;
    return oci_text_is(reservation, "lifecycleState", "DELETING") ||
                   oci_text_is(reservation, "lifecycleState", "DELETED")
               ? RESERVATION_OVER
               : RESERVATION_ACTIVE;
}

static void on_reservation(const struct oci_response *response, void *arg)
{
    struct oci_call *call = arg;
    const struct pool_config *pool = call->request->pool;
    if (!protocol_get_text(response->json, "lifecycleState")) {
        oci_call_finish(call, response->error ? response->error : oci_malformed());
        return;
    }
    struct cloud_reservation told = {state_of(response->json), pool->reservation};
    size_t index;
    json_t *part;
    json_array_foreach (json_object_get(response->json, "instanceReservationConfigs"), index,
                        part) {
        if (pool->types->len > 0 && !oci_text_is(part, "instanceShape", pool->types->pdata[0]))
            continue;
        int reserved = MIN(count_at(part, "reservedCount"), MAX_COUNT - told.total);
        told.total += reserved;
        told.free += MAX(0, reserved - count_at(part, "usedCount"));
    }
    cloud_reservation_copy(&call->reply->reservation, &told);
    oci_call_finish(call, NULL);
}

void oci_call_reservation(struct oci_call *call)
{
    const char *id = call->request->pool->reservation;
    if (id)
        oci_call_get(call, "/computeCapacityReservations", id, 0, on_reservation);
    else
        oci_call_finish(call, NULL);
}
